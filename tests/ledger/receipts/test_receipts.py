"""Receipts, good and tampered, through both verifiers."""

import base64
import copy
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from review_support import review_queue
from stopgo.core.errors import StopgoError
from stopgo.core.values import Call, Result
from stopgo.gate.host_events import HostEvents
from stopgo.gate.request import CallRequest
from stopgo.hosts.library import engine_of, run_context_of
from stopgo.ledger.receipts.format import Incomplete
from stopgo.ledger.receipts.issue import checkpoint
from stopgo.ledger.receipts.keys import public_keys
from stopgo.ledger.receipts.notes import Checkpoint, Invalid, parse_keys
from stopgo.ledger.records import UncheckedReport

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)


@pytest.fixture
def good(books):
    """Nine records, and a ticket from another run."""
    books.bank.approved()
    books.ledger.runs.record_sandbox("r", "bubblewrap", {"files": True, "network": True}, False, ["sh"])
    books.ledger.runs.record_sandbox("r", "bubblewrap", {"files": True, "network": False}, False, ["sh"])
    checkpoint(books.ledger)
    assert [books.pay(amount).permitted for amount in (500, 5, 9000)] == [True, True, False]
    books.close(tree="a" * 40)
    return books.receipt()


def places(value, path=()):
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, item in items:
        yield (*path, key)
        yield from places(item, (*path, key))


def other(value):
    if isinstance(value, str):
        middle = len(value) // 2
        return value[:middle] + ("B" if value[middle] == "A" else "A") + value[middle + 1 :]
    return not value if isinstance(value, bool) else value + 1 if isinstance(value, int) else "x"


def changed(value, path, change=other):
    result = holder = copy.deepcopy(value)
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = change(holder[path[-1]])
    return result


def test_a_good_receipt(books, good):
    receipt = books.opened(good)
    assert books.both(good) is True
    assert (len(receipt.records), receipt.summary.layers, receipt.summary.tree) == (9, ["files"], "a" * 40)
    assert {record.body["kind"] for record in receipt.related} == {"ticket", "review", "ticket-state"}
    assert books.both(books.signed(books.statement(good))) is True
    envelope = json.loads(good)
    envelope["payload"] = base64.urlsafe_b64encode(base64.b64decode(envelope["payload"])).decode()
    assert books.both(json.dumps(envelope).encode()) is True


def test_the_second_verifier_is_short_and_apart():
    text = Path(__file__).with_name("second_verifier.py").read_text()
    assert len(text.splitlines()) < 100
    assert "import stopgo" not in text and "from stopgo" not in text


def test_a_shortened_or_empty_receipt_is_incomplete(books, good):
    statement = books.statement(good)
    cuts = [("records", lambda records: records[:-2]), ("records", lambda _: []), ("end", lambda _: None)]
    resigned = [books.signed(changed(statement, ("predicate", name), cut)) for name, cut in cuts]
    for data in (b"", b" \n", good[:-3], good[: len(good) // 2], *resigned):
        assert books.both(data) is None
        with pytest.raises(Incomplete):
            books.opened(data)


@pytest.mark.slow
def test_each_field_changed_in_turn_is_caught(books, good):
    envelope, statement = json.loads(good), books.statement(good)
    forged = [changed(envelope, path) for path in places(envelope)]
    forged += [envelope | {"note": 1}, changed(envelope, ("signatures", 0), lambda each: each | {"keyid": "x"})]
    forged += [changed(envelope, ("signatures",), lambda each: each * 2)]
    for path in places(statement):
        wrong = changed(statement, path)
        forged.append(envelope | {"payload": base64.b64encode(json.dumps(wrong).encode()).decode()})
        # Not even the key's holder can change one field. Consistency proofs are read only with a checkpoint.
        if "consistency" not in path:
            assert books.both(books.signed(wrong)) is None, path
    assert len(forged) > 150
    assert {books.both(json.dumps(each).encode()) for each in forged} == {None}
    assert books.both(b'{"payload":"",' + good[1:]) is None


def test_records_cannot_be_reordered_or_taken_from_another_receipt(books, good):
    statement = books.statement(good)
    for change in (lambda each: each[::-1], lambda each: each[1:], lambda each: [*each, each[-1]]):
        assert books.both(books.signed(changed(statement, ("predicate", "records"), change))) is None
    for entry in statement["predicate"]["records"][-1], statement["predicate"]["related"][0]:
        assert books.both(books.signed(changed(statement, ("predicate", "end"), lambda _, e=entry: e))) is None


@pytest.mark.slow
def test_no_input_makes_a_parser_fail_in_another_way(books, good):
    statement, keys = books.statement(good), public_keys(books.ledger)
    note = statement["predicate"]["checkpoint"]

    @given(st.sampled_from(list(places(statement))), JSON, st.integers(0, len(good) - 3), st.text(max_size=3))
    def check(path, value, at, text):
        assert books.both(good[:at] + b"!" + text.encode() + good[at + 1 :]) is None
        try:
            assert books.opened(books.signed(changed(statement, path, lambda _: value))).records
        except Invalid as error:
            assert str(error)
        with pytest.raises(Invalid):
            Checkpoint.open(note[: at % len(note)] + "!" + text + note[at % len(note) + 1 :], keys)
        with pytest.raises(StopgoError):
            parse_keys(str(keys[0])[: at % 70] + text)

    check()


def test_a_breach_gives_no_clean_receipt(books):
    gate = books.bank.gate
    with books.run:
        setting, call = run_context_of(gate, "claude-code", None), Call("pay", {"account": "A", "amount": 9000})
    assert not engine_of(gate).authorize(setting, CallRequest(call, "k4")).decision.permitted
    assert HostEvents(engine_of(gate), setting).record_outcome(call, "k4", Result("paid"), None, unique=True)
    books.close()
    data = books.receipt()
    assert books.both(data) is False
    assert "breach" in books.opened(data).summary.unclean[0]


def test_what_is_clean(books):
    assert books.both(books.receipt()) is False
    running = books.run.decide("pay", {"account": "A", "amount": 1})
    books.close()
    assert books.both(books.receipt()) is False
    books.run.finish(running)
    assert books.both(books.receipt()) is True
    review_queue().deny(books.pay(500).ticket, "lead")
    assert books.both(books.receipt()) is False
    for state in ("clean", "sent-back", "failed"):
        books.close(state, "b" * 40)
        assert books.both(books.receipt(withhold=True)) is (state == "clean")
    books.pay()
    assert books.opened(books.receipt()).summary.tree is None


def test_a_later_stop_that_was_not_checked_is_not_clean(books):
    books.close()
    books.ledger.chain.append("r", UncheckedReport("helper"), {"text": "Done."})
    assert books.both(books.receipt()) is True
    books.ledger.chain.append("r", UncheckedReport(None), {"text": "Done."})
    assert books.both(books.receipt(withhold=True)) is False
    assert "could not be checked" in books.opened(books.receipt()).summary.unclean[0]
    books.close()
    assert books.both(books.receipt()) is True
