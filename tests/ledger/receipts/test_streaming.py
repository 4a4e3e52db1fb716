"""A receipt is written and read in pieces. That changes neither its bytes nor what a verifier refuses."""

import base64
import json
import tracemalloc
from pathlib import Path

import msgspec
import pytest

from stopgo.cli import main
from stopgo.ledger.receipts import envelope, format, issue
from stopgo.ledger.receipts.envelope import seal, unseal
from stopgo.ledger.receipts.format import ReceiptEntry, TooLarge, read_statement, write_statement
from stopgo.ledger.receipts.keys import keyring_of
from stopgo.ledger.receipts.notes import Invalid, Signer
from stopgo.ledger.records import UserMessage

STORED = Path(__file__).parent.parent / "format1"
SIGNER = Signer("stopgo/test", bytes(32))


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(envelope, "CHUNK_BYTES", 1200)
    monkeypatch.setattr(format, "_SCAN_BYTES", 1000)
    monkeypatch.setattr(issue, "PAGE", 2)


def test_a_released_receipt_is_written_again_byte_for_byte():
    key = json.loads((STORED / "state/signing-key.json").read_text())
    signer, released = Signer(key["origin"], base64.b64decode(key["seed"])), (STORED / "receipt.json").read_bytes()
    statement, records = read_statement(unseal(released, [signer.public])[0])
    text = write_statement(statement, (msgspec.json.decode(each, type=ReceiptEntry) for each in records))
    assert seal(text, signer) == released


@pytest.mark.parametrize("size", [0, 1, 899, 900, 901, 1199, 1200, 1201, 3600])
def test_any_length_survives_the_chunks(size):
    payload = b"\xfb\xff\xfe" * (size // 3) + b"x" * (size % 3)
    signed = envelope.Envelope.sign(bytearray(payload), SIGNER)
    data = b"".join(signed.chunks())
    assert signed.size == len(data)
    assert base64.b64decode(json.loads(data)["payload"]) == payload
    assert unseal(data, [SIGNER.public])[0] == payload


def test_padding_at_the_end_of_a_chunk_is_not_base64():
    fields = json.loads(seal(b"x" * 1000, SIGNER))
    fields["payload"] = (base64.b64encode(b"x" * 899) + base64.b64encode(b"x" * 101)).decode()
    with pytest.raises(Invalid, match="not base64"):
        unseal(json.dumps(fields).encode(), [SIGNER.public])


def test_another_spelling_of_the_same_json_verifies(books):
    books.ledger.runs.record_user("r", '"records":[ ??????')
    data = books.receipt()
    assert books.both(data.replace(b"/", b"\\/")) is False
    assert books.both(json.dumps(json.loads(data), indent=2, sort_keys=True).encode()) is False
    text = json.dumps(books.statement(data), indent=2, sort_keys=True).replace('"records": [', '"r\\u0065cords": [')
    with keyring_of(books.ledger) as keyring:
        signed = seal(text.encode(), keyring.signer)
    assert books.both(signed) is False


@pytest.mark.parametrize("key", ["_type", "predicate", "sha256", "clean", "records", "end", "index", "salt"])
@pytest.mark.parametrize("spelling", ["plain", "escaped"])
def test_a_repeated_key_is_refused_at_any_depth(books, key, spelling):
    books.pay()
    text = json.dumps(books.statement(books.receipt()))
    first = key if spelling == "plain" else f"\\u{ord(key[0]):04x}{key[1:]}"
    with keyring_of(books.ledger) as keyring:
        signed = seal(text.replace(f'"{key}":', f'"{first}": 0, "{key}":', 1).encode(), keyring.signer)
    assert books.both(signed) is None
    with pytest.raises(Invalid, match="twice"):
        books.opened(signed)


@pytest.mark.parametrize("module", [format, issue])
def test_a_receipt_over_the_limit_is_not_issued(books, monkeypatch, module):
    books.ledger.runs.record_user("r", "x" * 20_000)
    monkeypatch.setattr(module, "MAX_BYTES", 20_000)
    with pytest.raises(TooLarge, match="--withhold"):
        books.receipt()
    assert books.both(books.receipt(withhold=True)) is False


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.slow
def test_issuing_and_verifying_hold_the_statement_once(books, tmp_path):
    with books.ledger.transaction():
        for _ in range(200):
            books.ledger.chain.append("r", UserMessage(), {"text": "word " * 4000})
    data = books.receipt()
    # The statement is three quarters of the file, so a second copy would pass this limit.
    limit = 1.2 * len(data)
    assert peak_bytes(lambda: main(["receipt", "r", "-o", str(tmp_path / "receipt.json")])) < limit
    assert books.both((tmp_path / "receipt.json").read_bytes()) is False
    assert peak_bytes(lambda: books.opened(data)) < limit
