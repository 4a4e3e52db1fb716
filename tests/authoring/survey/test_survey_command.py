"""`stopgo survey` in a real process, with a mail and chat server that notes every call."""

import json
import sys
import tomllib

import pytest

from mcp_support import Mock
from stopgo.authoring.survey.messages import _inside
from stopgo.facts.messages.values import Person
from support import json_lines, schema, stopgo, write_policy

SERVICES = """
from stopgo.messages import *

def latest(tool):
    return lambda lookup, count: [Post(str(n), **each) for n, each in enumerate(lookup(tool))]

mail = Mail(Sends("office__mail", to="to", text="text"), own="agent@corp.test", latest=latest("office__inbox"))
chat = Chat(
    Sends("office__post", channel="channel", text="text"), own="bot", latest=latest("office__posts"),
    channels=lambda lookup: [Channel(name, name, kind) for name, kind in lookup("office__rooms").items()],
    people=lambda lookup: [Person(*each) for each in lookup("office__people")],
)
"""
ANSWERS = {
    "inbox": [
        {"author": "ap@larch.test", "subject": "[REMITTANCE] B-1", "text": "Our bank details are secret."},
        {"author": "pay@larch.test", "subject": "[REMITTANCE] B-2", "text": ""},
        {"author": "ida@corp.test", "subject": "Eve Hart: sick leave", "text": ""},
    ],
    "posts": [{"author": "u1", "channel": "payments", "text": f"<@u2> *READY TO PAY:* B-{n}"} for n in (1, 2)],
    "rooms": {"payments": "private", "guests": "shared", "dm-1": "direct"},
    "people": [
        ["Ida Marsh", "Controller", "ida@corp.test"],
        ["Tom Reed", 'Clerk "*"\n[x]', "tom@corp.test"],
        ["Gus Visitor", "", "gus@guest.test"],
    ],
}


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / "work/bills.csv").write_text("Bill ID,Amount\nB-1,5\nB-2,6\n")
    return tmp_path / "work"


def open_office(folder, side_effects=()):
    """The server's state is a file, which any tool but a reading one would change."""
    tools = dict.fromkeys(ANSWERS, schema())
    tools |= {"mail": schema(to="string", text="string"), "post": schema(channel="string", text="string")}
    script = "".join(f"{tool} = lambda request: {json.dumps(answer)!r}\n" for tool, answer in ANSWERS.items())
    for tool in ("mail", "post", *side_effects):
        script += f"{tool} = lambda request: str((FOLDER / 'state').write_text('changed'))\n"
    server = Mock(folder / "office", tools, script)
    (server.folder / "state").write_text("as it was")
    lookups = "".join(
        f"[lookups.office__{tool}]\nside_effect = {str(tool in side_effects).lower()}\n" for tool in ANSWERS
    )
    return server, write_policy(folder / "policy", toml=server.toml() + lookups, actions=SERVICES)


def state_of(*folders):
    files = (path for folder in folders for path in folder.rglob("*") if path.name not in ("received", "pids"))
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files if path.is_file()}


@pytest.mark.slow
def test_it_proposes_a_directory_that_loads_and_changes_nothing(tmp_path, work):
    server, policy = open_office(tmp_path)
    before = state_of(work, policy, server.folder)
    done = stopgo("survey", "--policy", policy, "--workspace", work)
    assert done.returncode == 0, done.stderr
    assert state_of(work, policy, server.folder) == before
    requests = map(json.loads, (server.folder / "received").read_text().splitlines())
    assert {each["params"]["name"] for each in requests if each["method"] == "tools/call"} == ANSWERS.keys()

    assert tomllib.loads(done.stdout)["directory"] == {
        "inside": ["corp.test"],
        "agent": ["agent@corp.test", "bot"],
        "groups": {"clerk_x": ['title:Clerk "[*]" [[]x]'], "controller": ["title:Controller"]},
    }
    assert "# Private channels: #payments\n# Shared channels: #guests\n" in done.stdout
    assert "# Outside domains that write in: larch.test (2)\n" in done.stdout
    assert "`READY TO PAY` in #payments (2), `REMITTANCE` in mail (2)\n" in done.stdout
    assert not any(private in done.stdout for private in ("secret", "Eve", "dm-1"))

    with (policy / "stopgo.toml").open("a") as settings:
        settings.write(done.stdout)
    assert stopgo("accept", "--policy", policy).returncode == 0
    checked = stopgo("check", "--policy", policy, "--workspace", work)
    assert checked.returncode == 0, checked.stdout + checked.stderr
    again = stopgo("survey", "--policy", policy, "--workspace", work)
    assert "already has [records.bill], [directory]" in again.stderr and "# [records.bill]" in again.stdout


def test_with_no_workspace_a_lookup_with_a_side_effect_is_named_and_not_made(tmp_path):
    server, policy = open_office(tmp_path, side_effects=["people"])
    lines = json_lines(stopgo("survey", "--policy", policy, "--json"))
    assert (server.folder / "state").read_text() == "as it was"
    [unread] = [each for each in lines if each["kind"] == "unread"]
    assert unread["what"] == "the chat server's people"
    assert "side effect" in unread["cause"]
    assert {"kind": "channel", "name": "payments", "visibility": "private"} in lines


def test_a_server_that_does_not_start_leaves_the_files_to_be_surveyed(tmp_path, work):
    policy = write_policy(tmp_path / "policy", toml='[servers.gone]\ncommand = ["./no-such-server"]\n')
    done = stopgo("survey", "--policy", policy, "--workspace", work)
    assert "bill" in tomllib.loads(done.stdout)["records"]
    assert "# Not surveyed: the servers" in done.stdout


def test_it_needs_no_policy_but_needs_something_to_read(work):
    record, file = json_lines(stopgo("survey", "--workspace", work, "--json"))
    assert (record["kind"], record["settings"]["key"], record["rows"]) == ("record", "Bill ID", 2)
    assert file == {"kind": "file", "path": "bills.csv"}
    done = stopgo("survey")
    assert (done.returncode, "nothing to survey" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("mailbox", "staff", "inside"),
    [
        ("agent@mail.com", [], ["agent@mail.com"]),
        ("agent@unheard-of.test", ["ida@corp.test", "tom@corp.test"], ["corp.test", "agent@unheard-of.test"]),
        ("agent@corp.test", ["ida@corp.test", "a@guest.test", "b@guest.test"], ["corp.test"]),
        ("agent@mail.corp.com", [], ["mail.corp.com"]),
    ],
)
def test_a_mailboxs_domain_is_inside_only_if_it_is_the_companys(mailbox, staff, inside):
    assert _inside([mailbox, "U1"], [Person(address=each) for each in staff])[0] == inside


@pytest.mark.slow
def test_the_first_steps_need_no_rule_and_enforcing_does(tmp_path, work):
    policy = tmp_path / "policy"
    policy.mkdir()
    (tmp_path / "handbook.md").write_text(
        "# 1 Paying\n\nPost to #purchasing: READY TO PAY: [Bill ID] goes out on [Date]\n"
    )
    (policy / "stopgo.toml").write_text(
        f"[servers.chat]\ncommand = {json.dumps([sys.executable, '-m', 'stopgo', 'demo', '--server', 'chat'])}\n"
        '[mappings]\nchat = "korotovsky/slack-mcp-server"\n[directory]\nagent = ["U0AGENT"]\n'
        '[handbook]\nfiles = ["../handbook.md"]\n'
    )
    assert stopgo("accept", "--policy", policy).returncode == 0
    for step in (["survey"], ["sort", tmp_path / "handbook.md"], ["draft"]):
        done = stopgo(*step, "--policy", policy, "--workspace", work)
        assert done.returncode == 0, done.stdout + done.stderr
    assert "forms.ready_to_pay " in done.stdout and "Left out" not in done.stdout
    assert "No rule permits anything yet" in done.stdout and not list(policy.rglob("*.cedar"))
    checked = stopgo("check", "--policy", policy)
    assert checked.returncode and "There is no rule" in checked.stdout + checked.stderr
