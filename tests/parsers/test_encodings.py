"""A file is read in the encoding that it was saved in, or is refused with the cause."""

import subprocess
import sys

import pytest

from stopgo.core.errors import Unclear
from stopgo.core.text import decode
from stopgo.parsers.untrusted import text_of

WESTERN = ["café", "£5", "5 €", "é", "ID;Name\n1;José", "“Fuß” – ½", "Straße 1;Köln\n" * 50, "1,2\n", ""]
MARKED = ["utf-8", "utf-8-sig", "utf-16", "utf-32"]


@pytest.mark.parametrize("encoding", [*MARKED, "cp1252"])
@pytest.mark.parametrize("text", WESTERN, ids=lambda text: ascii(text[:12]))
def test_western_text_is_read_however_short(text, encoding):
    assert text_of(text.replace("\n", "\r\n").encode(encoding), "a.csv") == text


@pytest.mark.parametrize("encoding", [*MARKED, "utf-16-le", "utf-16-be"])
def test_any_script_is_read_in_unicode(encoding):
    text = "Name,Amount\n田中,500\nПётр,70\n"
    assert text_of(text.encode(encoding), "a.csv") == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_last_line_of_a_long_file_decides_its_encoding(encoding):
    text = "a,b\n" * 100_000 + "José,1\n"
    assert text_of(text.encode(encoding), "a.csv") == text


@pytest.mark.parametrize("text", ['<meta charset="utf-16le">Pay $500.', '<meta charset="windows-1252">Pay €500.'])
@pytest.mark.parametrize("padding", ["", " "])
def test_utf_8_is_read_whatever_its_markup_declares(text, padding):
    assert text_of((text + padding).encode(), "a.html") == text + padding


@pytest.mark.parametrize(
    "data",
    [b"\xef\xbb\xbfID\nJos\xe9\n", b"ID\n\x81\x8d\n", "café".encode("utf-16")[:-1], bytes(range(256))],
    ids=["mixed", "unknown", "cut short", "binary"],
)
def test_a_file_in_no_one_encoding_is_unclear(data):
    with pytest.raises(Unclear, match="cannot be read as text"):
        text_of(data, "a.csv")


def test_a_policy_file_is_never_read_by_a_guess():
    assert decode("café\r\n".encode("utf-16")) == "café\n"
    with pytest.raises(UnicodeDecodeError):
        decode("café\r\n".encode("cp1252"))


def test_the_detector_is_loaded_only_to_read_a_document():
    script = (
        "import sys, stopgo.cli, stopgo.parsers.documents, stopgo.core.text as text;"
        "text.decode(b'x'); assert 'chardet' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
