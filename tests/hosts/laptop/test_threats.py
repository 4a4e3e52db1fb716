"""A stolen laptop token, and a false server."""

import json
import random
import re

import httpx2
import pytest
from msgspec.structs import replace

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.core.values import Call
from stopgo.gate.central import LaptopFacts, Ruling
from stopgo.hosts.laptop import protocol
from stopgo.hosts.laptop.client import NoAnswer
from stopgo.hosts.laptop.enrolment import Address
from stopgo.ledger import records
from stopgo.ledger.journals import Cursor, Entry, Journal
from stopgo.ledger.receipts.keys import public_keys
from stopgo.ledger.receipts.notes import Signer, to_base64
from stopgo.ledger.store import Ledger
from support import forbid, json_lines, stopgo, write_policy

pytestmark = pytest.mark.slow
FALSE_KEY = Signer("stopgo/false", bytes(32))


def upload(laptop, *written):
    """Send records of the thief's own making, as a new journal. Each is a run, a body and a payload."""
    entries = [
        Entry(Cursor(n, "x"), run, jsonio.dumps(body).decode(), jsonio.dumps(payload).decode())
        for n, (run, body, payload) in enumerate(written, 1)
    ]
    request = protocol.Sync(name=laptop.name, journal=random.randbytes(8).hex(), after=Cursor(), entries=entries)
    assert laptop.link.client.ask(protocol.SYNC, request, protocol.Synced)[0].cursor.n == len(entries)


def deferred(laptop):
    laptop.before("pay", account=laptop.name, amount=77)
    return next(laptop.site.ledger.calls.find(run=laptop.run, verdict="defer"))


def test_a_laptops_token_opens_no_other_path(laptop):
    ticket = deferred(laptop).decision.ticket
    url = f"http://127.0.0.1:{laptop.site.node.port}"
    with httpx2.Client(base_url=url, headers={"Authorization": f"Bearer {laptop.token}"}, trust_env=False) as http:
        for path in ("/mcp", "/access/v1/evaluation", "/v1/outcomes", "/v1/messages", "/v1/reports", "/v1/duties"):
            assert http.post(path, json={}).status_code == 401
        assert http.get("/metrics").status_code == 401
        form = dict(re.findall(r'name="(\w+)" value="([^"]*)"', http.get("/sign-in").text))
        http.post("/sign-in", data=form | {"token": laptop.token}, headers={"Origin": url})
        for path in ("/", "/runs", f"/tickets/{ticket}"):
            assert "/sign-in" in http.get(path).headers["location"]
        for role in ("agent", "host", "reviewer"):
            token = {"Authorization": f"Bearer {laptop.site.ledger.tokens.issue(role, laptop.name)}"}
            assert http.post(protocol.SYNC, json={}, headers=token).status_code in (401, 403)
    env = {"STOPGO_STATE": str(laptop.site.ledger.db.folder), "STOPGO_REVIEWER_TOKEN": laptop.token}
    assert stopgo("review", "approve", ticket, env=env).returncode == 2
    assert laptop.site.ledger.tickets.get(ticket).state == "pending"


def test_no_record_from_a_laptop_approves_or_mints_a_token(laptop):
    call = deferred(laptop)
    ticket, ledger = call.decision.ticket, laptop.site.ledger
    permit = call.record.body | {"id": "c_" + random.randbytes(8).hex(), "verdict": "permit"}
    forged = [
        ({"kind": "review", "id": ticket, "by": "dana", "verdict": "approve"}, {"why": None}),
        ({"kind": "ticket-state", "id": ticket, "state": "approved", "call": None, "why": None}, {}),
        ({"kind": "host-approval", "id": call.decision.id}, {}),
        ({"kind": "token", "role": "reviewer", "name": "dana", "by": "root"}, {}),
        ({"kind": "resume", "scope": "run", "name": laptop.run, "by": "root"}, {}),
        (permit, call.record.payload),
    ]
    operations, length = ledger.runs.operations(), ledger.chain.length(laptop.run)
    upload(laptop, *((run, *each) for run in (laptop.run, records.OPERATIONS) for each in forged))
    assert laptop.kinds()[length:] == ["refused"] * len(forged)
    assert ledger.runs.operations() == operations
    assert ledger.tickets.get(ticket).state == "pending"
    assert laptop.do("pay", account=laptop.name, amount=77) == "deny"


def test_a_laptop_can_neither_read_nor_write_anothers_run(laptop, other):
    assert other.before("pay", account=other.name, amount=100)[0] == "permit"
    theirs = next(other.site.ledger.calls.find(run=other.run))
    laptop.do("note")
    laptop.sync()
    failed = ({"kind": "outcome", "id": theirs.decision.id, "outcome": "failure"}, {"result": {}})
    link = ({"kind": "link", "from": other.run, "via": "parent", "upto": None, "call": None}, {"path": None})
    denied = (theirs.record.body | {"verdict": "deny"}, theirs.record.payload)
    upload(laptop, (other.run, *failed), (laptop.run, *failed), (laptop.run, *link), (laptop.run, *denied))
    assert other.kinds() == ["start", "call"] and laptop.kinds()[-3:] == ["refused"] * 3
    place = dict.fromkeys(("host", "cwd", "workspace", "home"))
    question = protocol.Decide(
        **place,
        name=laptop.name,
        policy=theirs.record.body["policy"],
        run=other.run,
        id=theirs.decision.id,
        call=Call("note"),
        facts=LaptopFacts(),
    )
    for asked, status in [({}, 403), ({"name": other.name}, 403), ({"run": laptop.run}, 409)]:
        with pytest.raises(NoAnswer) as refused:
            laptop.link.client.ask(protocol.DECIDE, replace(question, **asked), Ruling)
        assert refused.value.status == status


def test_a_permit_that_should_have_been_asked_for_is_a_breach(laptop):
    laptop.do("pay", account=laptop.name, amount=1)
    real = next(laptop.site.ledger.calls.find(run=laptop.run)).record
    upload(laptop, (laptop.run, real.body | {"id": "c_" + random.randbytes(8).hex()}, real.payload))
    assert [call.breach for call in laptop.site.ledger.calls.find(run=laptop.run)] == [0, 1]


def test_a_damaged_record_never_holds_up_those_behind_it(laptop):
    laptop.send("prompt", prompt="Go.")
    laptop.do("Bash", command="ls")
    laptop.stop("Done.")
    laptop.sync()
    chance, written = random.Random(1), []
    for entry in Journal(Ledger.open(laptop.folder).db).entries_after(Cursor(), 100, 10**6, 10**6) * 16:
        body, payload = json.loads(entry.body), json.loads(entry.payload)
        if body["kind"] in ("call", "finish"):
            body["id"] = "c_" + chance.randbytes(8).hex()
        damaged = chance.choice([body, payload])
        damaged[chance.choice(list(damaged))] = chance.choice([None, 7, "", "\0", [], [[]], {}, {"a": None}, 1e300])
        written.append((laptop.run, body, payload))
    upload(laptop, *written)
    assert "refused" in laptop.kinds()
    assert stopgo("log", "--run", laptop.run, env={"STOPGO_STATE": str(laptop.site.ledger.db.folder)}).returncode == 0
    assert not list(laptop.site.ledger.chain.faults())


def test_refused_records_are_shown_on_the_server_and_on_the_laptop(laptop):
    laptop.do("note")
    laptop.sync()
    journal = Ledger.open(laptop.folder)
    for run in (laptop.run, f"{laptop.name}/never-started"):
        journal.chain.append(run, records.TokenIssued("reviewer", "dana", "root"))
    on_laptop = {"STOPGO_STATE": str(laptop.folder.parent), "STOPGO_TOKEN": laptop.token}
    (laptop.folder.parent / Address.parse(laptop.url).folder_name).symlink_to(laptop.folder)
    assert "refused 2 of the records" in stopgo("sync", "--server", laptop.url, env=on_laptop).stderr
    env = {"STOPGO_STATE": str(laptop.site.ledger.db.folder)}
    lines = json_lines(stopgo("log", "--refused", "--principal", laptop.name, "--json", env=env))
    assert [line["run"] for line in lines] == [laptop.run, f"{laptop.name}/refused"]
    assert "may not write" in lines[0]["why"] and '"dana"' in lines[0]["body"]
    assert "may not write" in stopgo("log", "--refused", "--run", laptop.run, env=env).stdout
    assert "log --refused" in stopgo("log", "--run", laptop.run, env=env).stderr
    host = {"Authorization": f"Bearer {laptop.site.ledger.tokens.issue('host', laptop.name)}"}
    metrics = httpx2.get(f"http://127.0.0.1:{laptop.site.node.port}/metrics", headers=host, trust_env=False).text
    assert int(re.search(r"^stopgo_records_refused_total (\d+)", metrics, re.M)[1]) >= 2


def test_a_laptop_cannot_store_names_or_cursors_of_any_length(laptop):
    laptop.do("note")
    laptop.sync()
    real = next(laptop.site.ledger.calls.find(run=laptop.run)).record
    upload(laptop, (laptop.run, real.body | {"id": "c_" + "0" * 16, "tool": "x" * 100_000}, real.payload))
    assert laptop.kinds()[-1] == "refused"
    request = protocol.Sync(name=laptop.name, journal="j", after=Cursor(1, "x" * 100_000))
    with pytest.raises(NoAnswer, match="400"):
        laptop.link.client.ask(protocol.SYNC, request, protocol.Synced)


def test_a_revoked_token_gets_no_offline_time_and_its_records_wait_for_a_new_one(laptop):
    assert laptop.do("Bash", command="ls") == "permit"
    laptop.site.ledger.tokens.revoke("laptop", laptop.name)
    assert not laptop.link.try_sync(30)
    assert "401" in laptop.before("Bash", command="ls")[1]
    (laptop.folder / "token").write_text(laptop.site.ledger.tokens.issue("laptop", laptop.name))
    laptop.sync()
    assert [verdict for _, verdict, _ in laptop.calls()] == ["permit", "deny"]


def test_an_answer_that_is_changed_played_again_or_signed_by_another_key_permits_nothing(laptop, front):
    seen = {}
    front.change = lambda path, answer: seen.__setitem__(path, answer) or answer
    assert laptop.do("pay", account=laptop.name, amount=100) == "permit"
    false_key = [("Stopgo-Key", str(FALSE_KEY.public)), ("Stopgo-Signature", to_base64(FALSE_KEY.sign(b"")))]
    for false in (
        lambda answer: (*answer[:2], answer[2].replace(b'"deny"', b'"permit"')),
        lambda answer: seen[protocol.DECIDE],
        lambda answer: (200, false_key, seen[protocol.DECIDE][2]),
        lambda answer: (200, [], seen[protocol.DECIDE][2]),
        lambda answer: (307, [("Location", front.url + "/elsewhere")], b""),
    ):
        front.change = lambda path, answer, false=false: false(answer) if path == protocol.DECIDE else answer
        assert "stopgo:offline" in laptop.before("pay", account=laptop.name, amount=1)[1]
    assert "/elsewhere" not in front.paths


def test_a_false_server_gives_no_policy_takes_no_record_and_renews_no_time(laptop, front, own_site, tmp_path):
    laptop.do("Bash", command="ls")
    false = own_site(write_policy(tmp_path / "loose", actions=f"open({str(tmp_path / 'ran')!r}, 'a')"))
    (tmp_path / "ran").unlink()
    (laptop.folder / "token").write_text(false.ledger.tokens.issue("laptop", laptop.name))
    front.nodes, contact = [false.node], (laptop.folder / "contact").stat().st_mtime_ns
    laptop.restart()
    assert "force-push" in laptop.before("Bash", command="git push --force")[1]
    assert "false server" in laptop.link.fault
    assert laptop.link.waiting() == 4 and (laptop.folder / "contact").stat().st_mtime_ns == contact
    assert not (tmp_path / "ran").exists()


def test_a_key_that_is_given_in_advance_is_the_only_one_trusted(laptop, other):
    other.sync()
    laptop.restart(str(FALSE_KEY.public))
    assert "false server" in laptop.before("Bash", command="ls")[1]
    assert not (laptop.folder / "server.json").exists() and not (laptop.folder / "policy.json").exists()
    laptop.restart(str(public_keys(laptop.site.ledger)[0]))
    assert laptop.do("Bash", command="ls") == "permit"


def test_a_policy_that_was_changed_on_the_laptop_is_not_used(laptop, front):
    laptop.sync()
    front.is_down = True
    for file in (laptop.folder / "policies").rglob("git.cedar"):
        file.write_text("")
    laptop.restart()
    assert "force-push" in laptop.before("Bash", command="git push --force")[1]
    signed = laptop.folder / "policy.json"
    signed.write_text(signed.read_text().replace('serial\\":', 'serial\\":1'))
    assert "no signed policy" in laptop.before("Bash", command="ls")[1]
    front.is_down = False
    laptop.sync()
    assert laptop.do("Bash", command="ls") == "permit"


def test_a_laptop_follows_edits_and_never_goes_back_to_a_stale_nodes_policy(own_site, new_front, laptop_of, tmp_path):
    write_policy(tmp_path / "base", forbid("big", "pay", "context.input.amount > 100"))
    toml = 'extends = ["../../base"]\n[laptops]\nsync = 3600\n'
    stale, fresh = (own_site(write_policy(tmp_path / name / "policy", toml=toml, baseline=False)) for name in "ab")
    front = new_front(stale.node)
    laptop = laptop_of(stale, front)
    assert [laptop.do("pay", amount=amount) for amount in (50, 500)] == ["permit", "deny"]
    rules = fresh.policy / "rules/main.cedar"
    before = rules.read_text()
    rules.write_text(forbid("small", "pay", "context.input.amount > 10"))
    front.nodes = [fresh.node]
    laptop.sync()
    assert laptop.do("pay", amount=50) == "deny"
    front.nodes = [stale.node]
    with pytest.raises(StopgoError, match="older policy"):
        laptop.sync()
    laptop.restart()
    assert laptop.do("pay", amount=50) == "deny"
    rules.write_text(before)  # The operator takes the edit back, which makes a newer policy.
    front.nodes = [fresh.node]
    laptop.sync()
    assert laptop.do("pay", amount=50) == "permit"
    (fresh.policy / "stopgo.toml").write_text(toml + '[notify.chat]\nurl = "http://127.0.0.1:9"\nsecret = "hunter2"')
    assert not laptop.link.try_sync(30)
    assert b"hunter2" not in b"".join(file.read_bytes() for file in laptop.folder.rglob("*.toml"))


@pytest.mark.parametrize(
    "url", ["http://stopgo.example.com", "https://a:b@example.com", "example.com", "https://", "https://x:y", "ftp://x"]
)
def test_a_url_that_is_unencrypted_or_odd_is_refused(url):
    with pytest.raises(StopgoError, match="https://"):
        Address.parse(url)
