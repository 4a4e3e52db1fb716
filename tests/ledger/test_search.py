"""A search finds every call that named a value, on both databases, and finds nothing of what was erased."""

import json
import random
import time
from contextlib import closing
from datetime import datetime
from itertools import islice
from pathlib import Path

import pytest

from stopgo import Gate, StopgoError
from stopgo.ledger import backup
from stopgo.ledger.receipts.erase import erase
from stopgo.ledger.search import blocks, contents, upkeep
from stopgo.ledger.search.finder import Search
from stopgo.ledger.search.postings import Posting
from stopgo.ledger.search.words import holds, pairs_in, phrase_of, phrases_in, readings_of
from stopgo.ledger.state import State
from stopgo.ledger.store import Ledger
from support import forbid, stopgo

RULES = """
@id("no-wire") forbid (principal, action == Action::"wire", resource);
"""


@pytest.fixture
def gate(store, policy):
    with closing(Gate(policy(RULES))) as gate:
        yield gate


@pytest.fixture
def ledger(gate):
    ledger = Ledger.open()
    with closing(ledger.db):
        yield ledger


def ids(ledger, **search):
    return [hit.call.record.body["id"] for hit in ledger.search.find(Search(**search))]


def words_kept(ledger):
    (listed,) = ledger.db.row("SELECT count(*) FROM terms WHERE term >= 0")
    assert bool(listed) == bool(ledger.db.rows("SELECT 1 FROM postings WHERE length(words) > 0"))
    return listed


@pytest.mark.parametrize(
    ("text", "query", "is_found"),
    [
        ("see inv_12.pdf", "INV-12", True),
        ("INV12", "inv-12", True),
        ("INV-120", "INV-12", False),
        ("12 INV", "INV-12", False),
        ("Zoë MÜLLER", "zoe muller", True),
        ("Doe, Jane", "Jane Doe", True),
        ("Doe, Jane", '"Jane Doe"', False),
        ("IN\u200bV-１２", "INV-12", True),
        ("3400.0000", "$3,400.00", True),
        ("pay 3,400.50 now", "3400.5", True),
        ("100,200", "200", True),
        ("host 10.0.0.1.", "10.0.0.1", True),
        ("付款给东京银行", "东京", True),
        ("Bob <bob@acme.example>", "acme.example", True),
    ],
)
def test_a_value_is_found_as_whole_words_however_it_is_spelt(text, query, is_found):
    assert all(holds(text, phrase) for phrase in phrases_in(query)) == is_found


def test_the_index_has_every_term_that_a_search_for_the_same_text_needs():
    rng = random.Random(1)
    for _ in range(2000):
        text = "".join(rng.choices('aB10,. -"é東\x00\ud800ß', k=rng.randrange(12)))
        around = f"x {text} y"
        indexed = {term for reading in readings_of(around) for term in (*reading, *pairs_in(reading))}
        if phrase := phrase_of(text):
            assert holds(around, phrase) and indexed.issuperset(pairs_in(phrase) or phrase), text


@pytest.mark.slow
def test_a_search_agrees_with_reading_every_call_and_pages_through_them(gate, ledger):
    rng = random.Random(2)
    made = []
    for number in range(100):
        run = gate.run(f"run-{number % 3}", principal=f"agent-{number % 3}")
        invoice = f"INV-{rng.randrange(4)}"
        decision = run.decide(rng.choice(["pay", "wire"]), {"lines": [{"for": invoice}], "memo": "rent"})
        made.insert(0, (decision.id, invoice, f"agent-{number % 3}", decision.verdict.value))
        if number == 50:
            ledger.search.index.update()
    for invoice, agent, verdict in {each[1:] for each in made}:
        expected = [each[0] for each in made if each[1:] == (invoice, agent, verdict)]
        assert ids(ledger, record=invoice, text="rent", principal=agent, verdict=verdict) == expected
    assert ids(ledger, rule="no-wire") == [each[0] for each in made if each[3] == "deny"]
    hits = []
    while page := list(islice(ledger.search.find(Search(text="rent"), before=hits[-1].position if hits else None), 70)):
        hits += page
    assert [hit.call.record.body["id"] for hit in hits] == [each[0] for each in made]
    assert hits[0].found == [("input.memo", "rent")]
    times = {hit.call.record.body["id"]: datetime.fromisoformat(hit.call.record.body["at"]) for hit in hits}
    since, until = times[made[60][0]], times[made[20][0]]
    assert ids(ledger, since=since, until=until) == [call for call, at in times.items() if since <= at < until]


@pytest.mark.slow
def test_a_short_result_a_key_and_the_end_of_a_long_argument_are_found(gate, ledger):
    run = gate.run()
    decision = run.decide("pay", {"amounts": {"INV-7": 1}, "note": " ".join(f"w{n}" for n in range(15_000))})
    assert ids(ledger, text="R-9") == []
    run.finish(decision, {"refund": "R-9"})
    assert ids(ledger, text="R-9 INV-7 w14999") == [decision.id]
    erase(ledger, decision.run, "officer")
    assert words_kept(ledger) == 0


def test_erasure_clears_the_words_and_leaves_the_call_under_its_date_and_agent(gate, ledger):
    gone = gate.run("gone").decide("pay", {"to": "Jane Doe"})
    assert ids(ledger, text="jane") == [gone.id]
    erase(ledger, "gone", "officer")
    assert words_kept(ledger) == 0
    kept = gate.run("kept").decide("pay", {"to": "Jane Roe"})
    assert ids(ledger, text="jane") == [kept.id]
    assert ids(ledger, principal="agent") == [kept.id, gone.id]


def test_words_that_were_read_before_an_erasure_are_not_written_after_it(gate, ledger, monkeypatch):
    gate.run("gone").decide("pay", {"to": "Jane Doe"})
    values_of_call = contents.values_of_call

    def erasing(payload):
        erase(ledger, "gone", "officer")
        return values_of_call(payload)

    monkeypatch.setattr(contents, "values_of_call", erasing)
    ledger.search.index.update()
    assert words_kept(ledger) == 0


@pytest.mark.parametrize("size", [5, 128, 129, 5000])
def test_a_stored_set_agrees_with_a_python_set_as_a_list_and_as_a_bitmap(size):
    rng = random.Random(size)
    first, second = (set(rng.sample(range(blocks.SIZE), count)) | {0, blocks.SIZE - 1} for count in (size - 2, 9000))
    stored = blocks.with_members(blocks.with_members(b"", [*first][:3]), first)
    everything = range(blocks.SIZE)
    for offsets in (everything, range(1, 20_000)):
        common = blocks.in_all([blocks.with_members(b"", second), stored, stored], offsets)
        assert list(common) == sorted(first & second & set(offsets), reverse=True)
    assert set(blocks.in_all([blocks.without_members(stored, second)], everything)) == first - second
    assert blocks.without_members(stored, first) == b""


def test_records_come_newest_first_across_blocks_although_clocks_differ(ledger):
    rng = random.Random(3)
    numbers = sorted([*range(32_500, 33_100), *rng.sample(range(40_000, 5_000_000), 200)])
    made = [Posting(n, 0, n, n + rng.randrange(-400, 400), rng.sample(range(4), 3), ()) for n in numbers]
    made[5] = made[5]._replace(at=10**9)
    postings = ledger.search.index.postings
    with ledger.transaction():
        postings.add(made[:500])
        postings.add(made[300:])
    for terms in ([0], [1, 2], [0, 1, 2, 3]):
        listed = sorted(((each.at, each.call) for each in made if set(terms) <= set(each.words)), reverse=True)
        for since, before in [(0, (2**62, 0)), (32_700, (32_900, 32_800)), (10**6, (2**62, 0)), (1, (2, 0))]:
            expected = [place for place in listed if since <= place[0] and place < before]
            assert list(postings.under_all(terms, since, before)) == expected


def test_words_that_never_meet_are_compared_without_reading_a_row_for_each_call(monkeypatch):
    ledger = Ledger.in_memory()
    words = [ledger.search.index.word_term(word) for word in ("rent", "travel")]
    with ledger.transaction():
        ledger.search.index.postings.add([Posting(n, 0, n, n, [words[n % 2]], ()) for n in range(1, 5000)])
    read = []
    rows = ledger.db.rows
    monkeypatch.setattr(ledger.db, "rows", lambda *query: read.extend(rows(*query)) or rows(*query))
    assert ids(ledger, text="rent travel") == []
    assert len(read) < 10


def test_an_upgraded_ledger_is_searched_and_its_backup_keeps_the_index(store, tmp_path):
    backup.restore(Path(__file__).with_name("format1") / "backup.gz", State.named())
    ledger = Ledger.open()
    with closing(ledger.db):
        call = next(call for call in ledger.calls.find() if call.arguments)
        value = str(next(iter(call.arguments.values())))
        found = ids(ledger, record=value)
        assert call.record.body["id"] in found
        assert len(ids(ledger)) == len(list(ledger.calls.find()))
        backup.back_up(ledger, tmp_path / "backup")
    backup.restore(tmp_path / "backup", State.named(tmp_path / "copy"))
    copy = Ledger.open(tmp_path / "copy")
    with closing(copy.db):
        assert copy.search.index.backlog() == 0 and ids(copy, record=value) == found


def test_the_index_that_format_2_stored_is_still_understood(store):
    """If this fails, the words or their hashes have changed. Add a migration that empties the index."""
    backup.restore(Path(__file__).with_name("format2") / "backup.gz", State.named())
    ledger = Ledger.open()
    with closing(ledger.db):
        assert len(ids(ledger, text='INV-12 "zoe muller" 东京 3400.5 R-9', principal="agent", verdict="permit")) == 1


def test_the_background_thread_fills_the_index(gate, ledger, monkeypatch):
    monkeypatch.setattr(upkeep, "EVERY_SECONDS", 0.01)
    gate.run().decide("pay", {"to": "Jane"})
    assert words_kept(ledger) == 0
    deadline = time.monotonic() + 30
    with upkeep.kept_up_to_date(ledger.search.index):
        while ledger.search.index.backlog() and time.monotonic() < deadline:
            time.sleep(0.01)
    assert words_kept(ledger) == 1


@pytest.mark.slow
def test_a_record_is_found_by_its_key_when_the_call_gave_an_alias(policy, tmp_path, monkeypatch):
    (tmp_path / "suppliers.csv").write_text("Id,Name,State\nS-77,Acme,Blocked\n")
    monkeypatch.chdir(tmp_path)
    settings = """
        [records.supplier]
        table = "suppliers.csv"
        key = "Id"
        aliases = ["name"]
        fields = { name = "Name", state = "State" }
        [actions.Pay]
        tools = ["pay"]
        fields.payee = { path = "to", record = "supplier" }
    """
    rule = forbid("blocked", "supplier", 'context.supplier.state == "Blocked"')
    with closing(Gate(policy(rule, toml=settings))) as gate:
        assert gate.run().decide("pay", {"to": "Acme"}).rules == ["blocked"]
    (hit,) = Ledger.open().search.find(Search(record="S-77"))
    assert hit.records == [("supplier", "S-77")]


def test_a_bad_search_or_position_is_refused():
    finder = Ledger.in_memory().search
    for search, before in [(Search(text="--"), None), (Search(record="x" * 1001), None), (Search(), "1 OR 1")]:
        with pytest.raises(StopgoError):
            finder.find(search, before=before)


@pytest.mark.slow
def test_log_searches_within_a_period(gate):
    run = gate.run()
    first, _, last = (run.decide("pay", {"invoice": invoice}).id for invoice in ("INV-1", "INV-10", "inv1"))

    def log(*flags):
        return [json.loads(line) for line in stopgo("log", "--json", *flags).stdout.splitlines()]

    lines = log("--search", "INV-1", "--since", "1h")
    assert [line["id"] for line in lines] == [first, last]
    assert [line["id"] for line in log("--until", lines[1]["at"][:10], "--last", "1")] == [last]
    assert log("--search", "INV-1", "--until", "2020-01-01") == []
    assert "such as 2026-03-31" in stopgo("log", "--since", "yesterday").stderr
