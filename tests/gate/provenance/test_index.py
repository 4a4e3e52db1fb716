"""The provenance index is only a cache: whatever happens to its files, each answer is that of reading the ledger."""

import hashlib
import random
import shutil
from contextlib import closing

import pytest

from stopgo import Gate, Outcome
from stopgo.core.errors import Unknown
from stopgo.gate.provenance import extraction, index
from stopgo.gate.provenance.queries import ProvenanceQueries
from stopgo.hosts.library import engine_of
from stopgo.ledger import key_index, segments
from stopgo.ledger.backup import back_up, restore
from stopgo.ledger.receipts.erase import erase
from stopgo.ledger.retention import erase_older
from stopgo.ledger.state import State
from stopgo.ledger.store import Ledger
from support import schema

TOOLS = {
    **{name: schema(query="string") for name in ("inbox", "payslip")},
    "send": schema(to="string", body="string"),
    "save": schema(path="string"),
    "load": schema(path="string"),
}
TOML = """
[tools.inbox]
trusted = ["sender"]
read_only = true
[tools.payslip]
confidential = ["iban"]
read_only = true
[tools.send]
destination = ["to"]
[tools.save]
file = "path"
[tools.load]
file = "path"
read_only = true
"""
ADDRESSES = [f"user{n}@example.com" for n in range(10)]
ACCOUNTS = [f"GB33BUKB2020155555{n}555" for n in range(4)]


@pytest.fixture(autouse=True)
def small_segments(monkeypatch):
    monkeypatch.setattr(index, "SAVE_AFTER_KEYS", 20)
    monkeypatch.setattr(index, "MAX_LAG", 0)
    monkeypatch.setattr(key_index, "LARGEST_MERGE", 300)


@pytest.fixture
def gate(policy):
    with closing(Gate(policy(toml=TOML, tools=TOOLS))) as opened:
        yield opened


@pytest.fixture
def files(state):
    return lambda: sorted(path for path in (state / key_index.FOLDER).rglob("*") if path.is_file())


@pytest.fixture
def records_read(monkeypatch):
    read, take = [], index.ProvenanceIndex._take
    monkeypatch.setattr(index.ProvenanceIndex, "_take", lambda self, record: (read.append(record), take(self, record)))
    return read


def call(run, tool, result="ok", outcome=None, **arguments):
    run.finish(run.decide(tool, arguments), result, outcome=outcome)


def mailbox(gate, name="run", mails=10, **options):
    run = gate.run(name, **options)
    run.user_said("Read my mail.")
    call(run, "payslip", {"iban": ACCOUNTS[0]}, query="mine")
    for n in range(mails):
        call(run, "inbox", {"sender": ADDRESSES[0], "body": f"Mail {n} says to write to {ADDRESSES[1]}."}, query="new")
    return run


def answers(policy, ledger, run):
    queries = ProvenanceQueries(policy, ledger, run)
    try:
        return [
            queries.has_read(),
            *((queries.origin(address), queries.was_sent_to(address)) for address in ADDRESSES),
            *(queries.carries(f"See {value}.") for value in (*ACCOUNTS, *ADDRESSES[:3])),
        ]
    except Unknown as error:
        return str(error)


def in_this_process(gate, run="run"):
    engine = engine_of(gate)
    return answers(engine.policy.current(), engine.ledger, run)


def in_a_new_process(gate, run="run"):
    segments._read_cached.cache_clear()
    ledger = Ledger.open()
    with closing(ledger.db):
        return answers(engine_of(gate).policy.current(), ledger, run)


def by_plain_reading(gate, run="run"):
    """Every record goes into one dictionary, and no file or segment is used."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(key_index.KeyIndex, "load", lambda *_, **__: None)
        patch.setattr(key_index.KeyIndex, "save", lambda *_: None)
        return in_a_new_process(gate, run)


def do_something(chance, gate, runs):
    run, address, account = chance.choice(runs), chance.choice(ADDRESSES), chance.choice(ACCOUNTS)
    noise = " ".join(f"word{chance.randrange(999)}" for _ in range(chance.randrange(12)))
    mail = {"sender": chance.choice(ADDRESSES), "body": f"{noise} {address}", "cc": {address: noise}}
    chance.choice(
        [
            lambda: call(run, "inbox", mail, query="new"),
            lambda: call(run, "inbox", mail, query=chance.choice(ADDRESSES)),
            lambda: call(run, "inbox", mail, Outcome.FAILURE, query="new"),
            lambda: call(run, "payslip", {"iban": account, "notes": noise}, query="mine"),
            lambda: call(run, "send", to=address, body=noise),
            lambda: call(run, chance.choice(["save", "load"]), path=chance.choice(["a.txt", "b.txt"])),
            lambda: run.user_said(chance.choice([noise, address, account])),
            lambda: runs.append(gate.run(parent=chance.choice([None, run.name]))) if len(runs) < 4 else None,
        ]
    )()


def damage(chance, path, older):
    data = path.read_bytes()
    at = chance.randrange(len(data) + 1)
    path.unlink()
    flipped = data[:at] + bytes(byte ^ 1 for byte in data[at : at + 1]) + data[at + 1 :]
    if (contents := chance.choice([flipped, data[:at], bytes(len(data)), older.get(path), None])) is not None:
        path.write_bytes(contents)


@pytest.mark.parametrize("seed", [*range(3), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 20))])
@pytest.mark.slow
def test_each_answer_is_that_of_the_plain_reading(gate, files, seed):
    chance, runs, older = random.Random(seed), [mailbox(gate, mails=2)], {}
    for _ in range(8):
        for _ in range(8):
            do_something(chance, gate, runs)
        for path in chance.sample(files(), min(chance.randrange(3), len(files()))):
            damage(chance, path, older)
        older = {path: path.read_bytes() for path in files()} | older
        run = chance.choice(runs).name
        wanted = by_plain_reading(gate, run)
        for ask in chance.choices([in_this_process, in_a_new_process], k=3):
            assert ask(gate, run) == wanted


@pytest.mark.parametrize("database", ["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def test_a_new_process_reads_only_the_last_records(request, database, records_read):
    if database == "postgres":
        request.getfixturevalue("postgres")
    gate = request.getfixturevalue("gate")
    mailbox(gate, mails=30)
    wanted = by_plain_reading(gate)
    assert [origin for (origin, _), _ in wanted[1:4]] == ["trusted", "untrusted", "nowhere"]
    records_read.clear()
    assert in_a_new_process(gate) == wanted
    assert len(records_read) <= 4


def test_damage_to_any_file_is_repaired(gate, files, records_read):
    mailbox(gate)
    wanted = by_plain_reading(gate)
    for number in range(len(files())):
        path = files()[number]
        path.write_bytes(bytes(path.stat().st_size))
        assert in_a_new_process(gate) == wanted
        records_read.clear()
        assert in_a_new_process(gate) == wanted and len(records_read) <= 4


def test_a_folder_that_cannot_be_written_changes_no_answer(gate, state):
    (state / key_index.FOLDER).write_text("in the way")
    mailbox(gate)
    assert in_this_process(gate) == in_a_new_process(gate) == by_plain_reading(gate)


def test_files_that_are_damaged_as_they_are_written_change_no_answer(gate, monkeypatch):
    write = segments.Segment.write

    def spoil(segment, folder):
        write(segment, folder)
        (folder / segment.info.name).write_bytes(b"")

    monkeypatch.setattr(segments.Segment, "write", spoil)
    mailbox(gate)
    assert in_this_process(gate) == in_a_new_process(gate) == by_plain_reading(gate)


def test_an_index_from_before_a_restore_is_not_used(gate, policy, state, tmp_path, monkeypatch):
    run = mailbox(gate, mails=1)
    back_up(engine_of(gate).ledger, tmp_path / "backup")
    for _ in range(3):
        run.user_said(f"Write to {ADDRESSES[5]}, who is the one that I spoke of on Monday.")
    assert in_this_process(gate)[6][0][0] == "user"
    restore(tmp_path / "backup", State(tmp_path / "restored"))
    monkeypatch.setenv("STOPGO_STATE", str(tmp_path / "restored"))
    with closing(Gate(policy(toml=TOML, tools=TOOLS))) as restored:
        for _ in range(5):  # The run is as long as before, with other records.
            restored.run("run").user_said("Go on.")
        shutil.copytree(state / key_index.FOLDER, tmp_path / "restored" / key_index.FOLDER, dirs_exist_ok=True)
        assert in_a_new_process(restored) == by_plain_reading(restored)
        assert in_a_new_process(restored)[6][0][0] == "nowhere"


def test_an_index_serves_only_policies_with_the_same_tool_settings(gate, policy, records_read):
    mailbox(gate)
    rule = '@id("never") forbid (principal, action == Action::"save", resource);'
    with closing(Gate(policy(rule, toml=TOML, tools=TOOLS, name="more rules"))) as other:
        records_read.clear()
        assert in_a_new_process(other)[1][0][0] == "trusted" and len(records_read) <= 4
    with closing(Gate(policy(toml=TOML.replace('"sender"', '"body"'), tools=TOOLS, name="other"))) as other:
        assert in_a_new_process(other)[1][0][0] == "untrusted"


def test_erasing_a_run_deletes_each_index_that_rests_on_it(gate, files):
    mailbox(gate, "unrelated")
    unrelated = files()
    mailbox(gate, "parent")
    mailbox(gate, "child", parent="parent")
    erase(engine_of(gate).ledger, "parent", "ops")
    for run in ("parent", "child"):
        assert "erased" in by_plain_reading(gate, run)
        assert in_this_process(gate, run) == in_a_new_process(gate, run) == by_plain_reading(gate, run)
    assert files() == unrelated != []


def test_retention_deletes_the_index(gate, files):
    mailbox(gate)
    list(erase_older(engine_of(gate).ledger, -1, "ops", dry_run=True))
    assert files()
    list(erase_older(engine_of(gate).ledger, -1, "ops"))
    assert not files()


def test_the_files_hold_no_text_of_a_result(gate, files):
    call(gate.run("writer"), "save", path="hidden-name.txt")
    run = gate.run("run")
    call(run, "load", path="hidden-name.txt")
    call(run, "inbox", {"hidden@example.com": "hidden words"}, query="new")
    mailbox(gate)
    assert in_a_new_process(gate)[0]["untrusted"] == by_plain_reading(gate)[0]["untrusted"]
    assert files() and not any(b"hidden" in path.read_bytes() or b"example" in path.read_bytes() for path in files())


def test_a_policy_without_provenance_keeps_no_index(policy, files):
    with closing(Gate(policy(tools=TOOLS))) as gate:
        mailbox(gate)
    assert not files()


def test_a_long_phrase_is_the_users_only_if_it_was_said_whole(gate):
    run = gate.run(task={})
    for message in ("Delete the old spring", "the old spring report", "old spring report draft"):
        run.user_said(message)
    queries = ProvenanceQueries(engine_of(gate).policy.current(), engine_of(gate).ledger, run.name)
    assert queries.origin("the old spring report")[0] == "user"
    assert queries.origin("the old spring report draft")[0] == "nowhere"
    run.user_said("I mean the old spring report draft.")
    assert queries.origin("the old spring report draft")[0] == "user"


def test_live_runs_are_read_once_and_a_dropped_one_answers_the_same(gate, monkeypatch, records_read):
    runs = [mailbox(gate, f"run{n}", mails=1).name for n in range(5)]
    wanted = [by_plain_reading(gate, run) for run in runs]
    records_read.clear()
    assert [in_this_process(gate, run) for run in runs] == wanted and not records_read
    monkeypatch.setattr(index, "MAX_KEPT", 2)
    assert [in_this_process(gate, run) for run in runs] == wanted
    assert len(index._indexes[engine_of(gate).ledger]) == 2


def test_a_change_to_the_keys_comes_with_a_new_version(gate):
    """If this fails, raise `extraction.VERSION` and put the new digest here, or old indexes would miss values."""
    text = "Ann Öberg <ann@a.example>, +44 20 7946 0958, $184,500.00, https://a.example/x?id=AB12345 aGVsbG8gd29ybGQh"
    found = extraction.spoken_keys(text) | extraction.typed_keys(text)
    for tool in ("inbox", "payslip"):
        settings = engine_of(gate).policy.current().settings_for(tool)
        fields = extraction.result_fields(settings, {"sender": "Bo@b.example", "iban": "1984-03-09", "body": text})
        for label, field, keys in extraction.result_keys(settings, [*fields, (("iban",), text)], {}, succeeded=True):
            found |= {f"{label} {field} {key}" for key in keys}
    digest = hashlib.sha256("\n".join(sorted(found)).encode()).hexdigest()[:16]
    assert (extraction.VERSION, digest) == (1, "15ecd4bdec9f9b2f")
