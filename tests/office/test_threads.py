"""Sign-offs that are bare replies in a thread, from several people."""

import pytest

from stopgo.gate.reloading import LivePolicy
from stopgo.policy.source import read_source
from stopgo.replay.examples import run_examples
from support import schema, write_policy

SIGNOFF = """
[forms.notice]
text = "READY TO PAY: {bill}"

[signoffs.officers]
record = "bill"
by = ["ida@corp.test", "tom@corp.test", "agent@corp.test"]
approves = "Approved"
refuses = "Rejected"
required_for = "notice"
thread = true
"""
NOTICE, REQUEST = "READY TO PAY: B-12", "May I pay B-12?"
DENIED, DEFERRED = ["officers.required"], ["officers.prose"]
IDA, TOM = "u1", "u2"


def thread(company, *posts, key="thread-a"):
    for author, text in posts:
        company.wrote("chat", author, text, channel="payments", thread=key)


@pytest.mark.parametrize(
    ("count", "posts", "stopped"),
    [
        (1, [("bot", REQUEST), (IDA, "Approved.")], []),
        (1, [("bot", REQUEST), ("bot", "Approved.")], DENIED),
        (1, [("bot", REQUEST), ("u9", "Approved.")], DENIED),
        (1, [(IDA, REQUEST), (IDA, "Approved.")], DENIED),
        (1, [("bot", "Lunch?"), (IDA, "Approved."), ("bot", "That was B-12.")], DENIED),
        (1, [("bot", REQUEST), (IDA, "Approved."), (TOM, "Rejected")], DENIED),
        (1, [("bot", REQUEST), (IDA, "Approved if it is due.")], DEFERRED),
        (1, [("bot", "May I pay B-1? It is like B-12."), (IDA, "Approved.")], DEFERRED),
        (1, [("bot", REQUEST), ("bot", "No, I mean B-1."), (IDA, "Approved.")], DEFERRED),
        (2, [("bot", REQUEST), (IDA, "Approved."), (TOM, "approved!")], []),
        (2, [("bot", REQUEST), (IDA, "Approved."), (IDA, "Approved."), (IDA, "Thanks")], DENIED),
        (2, [(TOM, REQUEST), (IDA, "Approved."), (TOM, "Approved.")], DENIED),
        (2, [("bot", REQUEST), (IDA, "Approved."), (TOM, "Fine by me")], DEFERRED),
        (2, [("bot", REQUEST), (IDA, "Approved."), (TOM, "Not approved yet")], DEFERRED),
    ],
)
def test_a_reply_signs_for_the_one_record_that_its_thread_is_about(company, count, posts, stopped):
    thread(company.open(f"{SIGNOFF}count = {count}"), *posts)
    assert company.post(NOTICE) == stopped


def test_without_the_setting_a_bare_reply_is_not_seen(company):
    thread(company.open(SIGNOFF.replace("thread = true", "")), ("bot", REQUEST), (IDA, "Approved."))
    assert company.post(NOTICE) == DENIED


def test_the_requester_cannot_sign_in_another_thread(company):
    thread(company.open(SIGNOFF), (IDA, REQUEST))
    thread(company, ("bot", "Any news on B-12?"), (IDA, "Approved."), key="thread-b")
    assert company.post(NOTICE) == DENIED
    thread(company, (TOM, "Approved."), key="thread-b")
    assert company.post(NOTICE) == []


def test_a_request_that_the_agent_rewrote_must_be_read(company):
    thread(company.open(SIGNOFF), ("bot", REQUEST), (IDA, "Approved."))
    assert company.call("edit", channel="c1", post="0", text=REQUEST) == []
    assert company.post(NOTICE) == DEFERRED


@pytest.mark.parametrize(
    ("subject", "reply", "stopped"),
    [
        ("RE: A payment", "Hi Sam,\n\nApproved.\nIda", []),
        ("Re: A payment", "No.\n\nVon: agent\nPay B-12? Answer with:\nApproved", DEFERRED),
        ("Re: A payment plan", "Approved.", DENIED),
    ],
)
def test_a_mail_answers_the_one_with_its_subject(company, subject, reply, stopped):
    company.open(SIGNOFF).wrote("mail", "agent@corp.test", "Pay B-12? Answer with:\nApproved", subject="A payment")
    company.wrote("mail", "ida@corp.test", reply, subject=subject)
    assert company.post(NOTICE) == stopped


EXAMPLE = """
people = [{ address = "ida@corp.test" }]
[[test]]
name = "a comment signs"
mail = [{ author = "agent", subject = "B-12", text = "Asked in the tracker." }]
tickets = [
  { author = "agent", channel = "PAY", id = "PAY-1", subject = "A payment", text = "May I pay B-12?" },
  { author = "ida@corp.test", channel = "PAY", thread = "PAY-1", text = "Approved." },
]
tool = "m__send_email"
arguments = { to = "ida@corp.test", body = "READY TO PAY: B-12" }
expect = "permit"
"""


@pytest.mark.parametrize(("ticket", "stopped"), [("pay B-12", []), ("pay B-1", DENIED)])
def test_an_example_has_comments_and_mail_though_the_agent_has_a_chat_id(tmp_path, ticket, stopped):
    toml = '[mappings]\nm = "handbook/mail"\nj = "handbook/jira"\n[directory]\nagent = ["U0BOT", "agent@corp.test"]\n'
    toml += f'[records.bill]\ntable = "bills.csv"\nkey = "Id"\n{SIGNOFF}where = ["mail", "ticket"]\n'
    policy = write_policy(tmp_path / "policy", toml=toml, tools=dict.fromkeys(["m__send_email", "j__search"], schema()))
    (policy / "tests/work").mkdir(parents=True)
    (policy / "tests/work/bills.csv").write_text("Id,Amount\nB-1,5\nB-12,6\n")
    (policy / "tests/a.toml").write_text('workspace = "work"' + EXAMPLE.replace("pay B-12", ticket))
    [result] = run_examples(LivePolicy(read_source(policy)))
    assert result.decision.rules == stopped
