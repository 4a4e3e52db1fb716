"""Reading the text of documents, and the members of a zip."""

import io
import struct
import sys
import zipfile
from contextlib import suppress
from email.message import EmailMessage

import docx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stopgo.core.errors import StopgoError, Unclear
from stopgo.parsers.documents import document_text, zip_member, zip_members


def pdf(text):
    stream = b"BT /F1 12 Tf 20 100 Td (%s) Tj ET" % text
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 300 200]/Contents 4 0 R/Resources<</Font<</F1 5 0 R>>>>>>",
        b"<</Length %d>>stream\n%s\nendstream" % (len(stream), stream),
        b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    body = b"".join(b"%d 0 obj\n%s\nendobj\n" % numbered for numbered in enumerate(objects, 1))
    return b"%PDF-1.4\n" + body + b"trailer<</Root 1 0 R>>\n%%EOF"


def zipped(*members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(out := io.BytesIO(), "w", method) as archive:
        for name, data in members:
            archive.writestr(name, data)
    return out.getvalue()


@pytest.mark.slow
def test_a_pdf_gives_its_text_or_is_unclear(monkeypatch):
    assert document_text(pdf(b"Total: $5.00"), "a.PDF") == "Total: $5.00"
    for data, said in ((pdf(b""), "no text"), (b"not a PDF", "cannot be read as a PDF")):
        with pytest.raises(Unclear, match=said):
            document_text(data, "a.pdf")
    for limit, said in (("MOST_PAGES", "pages"), ("PDF_SECONDS", "seconds")):
        monkeypatch.setattr(f"stopgo.parsers.documents.{limit}", 0)
        with pytest.raises(Unclear, match=said):
            document_text(pdf(b"x"), "a.pdf")


def test_a_docx_keeps_its_tables_in_place():
    document = docx.Document()
    document.add_paragraph("Before")
    for cell, text in zip(document.add_table(1, 3).rows[0].cells, ("Limit", "", "$5\nnet"), strict=True):
        cell.text = text
    document.add_paragraph("After")
    document.sections[0].footer.paragraphs[0].text = "Draft"
    document.save(out := io.BytesIO())
    assert document_text(out.getvalue(), "a.docx") == "Before\nLimit\t\t$5 net\nAfter\nDraft"


def test_html_and_plain_text():
    page = b"""<style>p{}</style><!-- no --><p title="a>b">A &amp;\n<b>B</b>C < 5</p>
        <table><tr><td><p>x</p></td><td></td><td>y</td></tr></table><script>"<p>no"</script>end"""
    assert document_text(page, "a.html") == "A & BC < 5\nx\t\ty\nend"
    assert document_text(b"<a <!--" * 100_000, "a.html") == ""
    for encoding in ("utf-8-sig", "utf-16", "cp1252"):
        assert document_text("café\r\n".encode(encoding), "a.txt") == "café\n"
    with pytest.raises(Unclear, match="binary"):
        document_text(pdf(b"x"), "a.txt")


def test_zip_members():
    data = zipped(("labs/", b""), ("labs/report.txt", b"abc"))
    assert zip_members(data) == {"labs/report.txt": 3}
    assert zip_member(data, "labs/report.txt") == b"abc"
    with pytest.raises(Unclear, match="Did you mean"):
        zip_member(data, "labs/Report.txt")


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_hostile_zips_are_unclear():
    understated = bytearray(zipped(("a", bytes(100_000))))
    struct.pack_into("<I", understated, understated.rindex(b"PK\x01\x02") + 24, 10)
    for data, said in (
        (zipped(("a", bytes(5 << 20))), "for each packed byte"),
        (zipped(*((str(n), b"") for n in range(5001)), method=zipfile.ZIP_STORED), "members"),
        (zipped(("a", b"1"), ("a", b"2")), "twice"),
        (zipped(("a", b"1"), method=zipfile.ZIP_BZIP2), "other than deflate"),
        (bytes(understated), "CRC"),
        (bytes(33 << 20), "too large"),
    ):
        with pytest.raises(Unclear, match=said):
            zip_member(data, "a")


@given(st.integers(0, 120), st.binary(min_size=1, max_size=4))
def test_a_damaged_file_is_unclear_or_right(at, noise):
    data = bytearray(zipped((zipfile.ZipInfo("a"), b"the evidence")))
    data[at : at + len(noise)] = noise
    with suppress(Unclear):
        assert zip_member(bytes(data), "a") == b"the evidence"
    for name in ("a.docx", "a.html", "a.txt"):
        with suppress(Unclear):
            document_text(bytes(data[at:]), name)


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    with pytest.raises(StopgoError, match="pip install"):
        document_text(pdf(b"x"), "a.pdf")


def test_a_zip_gives_all_of_its_files_or_is_unclear():
    assert zip_members(zipped(("labs\\a.txt", b"abc"))) == {"labs/a.txt": 3}
    assert zip_member(zipped(("labs\\a.txt", b"abc")), "labs/a.txt") == b"abc"
    with pytest.raises(Unclear, match="two zips"):
        zip_members(zipped(("a", b"1")) + zipped(("b", b"2")))
    link = zipfile.ZipInfo("a")
    link.external_attr = 0o120777 << 16
    with pytest.raises(Unclear, match="is a link"):
        zip_member(zipped((link, b"../b")), "a")


def test_a_saved_mail_is_decoded_and_an_unread_attachment_is_unclear():
    mail = EmailMessage()
    mail["Subject"] = "Café"
    mail.set_content("Pay £5.", charset="latin-1", cte="base64")
    text = document_text(bytes(mail), "a.eml")
    assert "Subject: Café" in text and "Pay £5." in text
    mail.add_attachment(pdf(b"x"), "application", "pdf", filename="bill.pdf")
    with pytest.raises(Unclear, match=r"bill\.pdf"):
        document_text(bytes(mail), "a.eml")


def test_rtf_is_not_taken_for_plain_text():
    with pytest.raises(Unclear, match="RTF"):
        document_text(rb"{\rtf1 Pay $5{\super 1}.}", "a.doc")
