"""Reviewers decide from a Slack message, through a real `stopgo serve` and a mock of Slack."""

import hmac
import random
from contextlib import closing
from types import SimpleNamespace

import pytest

from duty_support import DUTY, FINISH, TOOLS
from review_support import review_queue, state_of
from slack_support import SECRET, TEAM, Slack, buttons_of, text_of
from stopgo import Gate, StopgoError
from stopgo.review.slack import details, is_signed
from support import forbid

RULES = forbid("large", "pay", "true", '@defer("finance")') + forbid("export", "export", "true", '@defer("privacy")')
REVIEWERS = """
[principals.agent]
on_behalf_of = "requester"
[reviewers.finance]
members = ["finance-lead", "controller", "requester"]
quorum = 2
[reviewers.privacy]
members = ["officer"]
"""
CHAT = f"""
[notify.chat]
format = "slack"
url = "${{SLACK_URL}}"
groups = ["finance"]
signing_secret = "${{SLACK_SECRET}}"
workspaces = ["{TEAM}"]
[notify.chat.users]
ULEAD = "finance-lead"
ULEAD2 = "finance-lead"
UCONTROL = "controller"
UREQUEST = "requester"
UOFFICER = "officer"
"""
TOML = f"[review]\nwait = 0\n{REVIEWERS}{CHAT}"


@pytest.fixture
def office(policy, serve, monkeypatch):
    with Slack() as slack:
        monkeypatch.setenv("SLACK_URL", slack.webhook)
        monkeypatch.setenv("SLACK_SECRET", SECRET)
        folder = policy(RULES, toml=TOML)
        with serve(folder) as server, closing(Gate(folder)) as gate:
            slack.request_url = f"{server.url}/slack/chat"
            yield SimpleNamespace(slack=slack, run=gate.run(), folder=folder)


@pytest.mark.slow
def test_a_quorum_of_distinct_reviewers_approves_and_never_the_person_behind_the_call(office):
    slack = office.slack
    arguments = {"to": "<!channel> Acme", "memo": "<" * 5000}
    ticket = office.run.decide("pay", arguments).ticket
    message = slack.message_about(ticket)
    assert "Acme" not in str(message)
    shown = slack.click(message, "Show details", "ULEAD")()
    assert shown["response_type"] == "ephemeral" and not shown["replace_original"]
    assert 'to = "&lt;!channel&gt; Acme"' in text_of(shown) and "cut short" in text_of(shown)
    assert "someone else must approve" in text_of(slack.click(message, "Approve", "UREQUEST")())

    message = slack.click(message, "Approve", "ULEAD")()
    assert message["replace_original"] and "finance-lead approved. It needs 1 more from finance." in text_of(message)
    responses = slack.click(message, "Approve", "ULEAD2")
    assert "has already approved" in text_of(responses()) + text_of(responses())
    assert not office.run.decide("pay", arguments).permitted

    assert not buttons_of(slack.click(message, "Approve", "UCONTROL")())
    assert office.run.decide("pay", arguments).permitted
    queue = review_queue()
    votes = [(vote.reviewer, vote.why) for vote in queue.tickets.votes(queue.tickets.get(ticket))]
    assert votes == [("finance-lead", "In Slack, as ULEAD."), ("controller", "In Slack, as UCONTROL.")]

    denied = slack.message_about(office.run.decide("pay", {"to": "other"}).ticket)
    assert "The ticket is denied." in text_of(slack.click(denied, "Deny", "ULEAD")())
    assert not buttons_of(slack.click(denied, "Approve", "UCONTROL")())
    assert office.run.decide("pay", {"to": "other"}).rules == ["stopgo:review-denied"]


@pytest.mark.slow
def test_only_a_fresh_signed_click_by_a_reviewer_of_the_ticket_counts(office, policy):
    slack = office.slack
    ticket = office.run.decide("pay", {"to": "Acme"}).ticket
    message = slack.message_about(ticket)
    payload = slack.payload(message, "Deny", "ULEAD")
    assert slack.send(payload, secret="another") == slack.send(payload, age=400) == 401
    assert slack.send(payload, tamper=lambda body: body.replace("ULEAD", "UCONTROL")) == 401
    assert slack.send(payload | {"actions": []}) == slack.send([]) == 400
    with Slack() as other:
        assert slack.send(payload | {"response_url": other.webhook}) == 400

    for label in ("Deny", "Show details"):
        assert "not a reviewer here" in text_of(slack.click(message, label, "USTRANGER")())
        assert "not a reviewer here" in text_of(slack.click(message, label, "ULEAD", team="T0GUEST")())
        assert "not in the group finance" in text_of(slack.click(message, label, "UOFFICER")())
    settings = office.folder / "stopgo.toml"
    settings.write_text(settings.read_text().replace('UCONTROL = "controller"', ""))
    assert "not a reviewer here" in text_of(slack.click(message, "Deny", "UCONTROL")())
    assert state_of(ticket) == "pending"

    with closing(Gate(policy(RULES, toml=f"[review]\nwait = 0\n{REVIEWERS}", name="other"))) as gate:
        of_other_policy = gate.run().decide("pay", {"to": "Other"}).ticket
    for elsewhere, user in [(office.run.decide("export", {}).ticket, "UOFFICER"), (of_other_policy, "ULEAD")]:
        buttons_of(message)["Deny"]["value"] = elsewhere
        assert "cannot be decided from this channel" in text_of(slack.click(message, "Deny", user)())
        assert state_of(elsewhere) == "pending"


@pytest.mark.slow
def test_a_duty_is_waived_from_its_message(policy, serve, monkeypatch):
    settings = '[reviewers.finance]\nmembers = ["controller"]\n' + CHAT.replace('groups = ["finance"]', "")
    folder = policy(DUTY, toml=settings, actions=FINISH, tools=TOOLS)
    with Slack() as slack:
        monkeypatch.setenv("SLACK_URL", slack.webhook)
        monkeypatch.setenv("SLACK_SECRET", SECRET)
        with serve(folder) as server, closing(Gate(folder)) as gate:
            slack.request_url = f"{server.url}/slack/chat"
            run = gate.run()
            run.finish(run.decide("pay", {"account": "A-1", "amount": 5}), "ok")
            ticket = run.report("stopgo cannot close-it: it is frozen").handed_over[0].ticket
            message = slack.message_about(ticket)
            assert list(buttons_of(message)) == ["Show details", "Waive", "Take it on", "Deny"]
            assert "it is frozen" in text_of(slack.click(message, "Show details", "UCONTROL")())
            assert "controller waived it." in text_of(slack.click(message, "Waive", "UCONTROL")())
            assert state_of(ticket) == "approved"


def test_details_leave_out_a_private_fact(policy):
    actions = """
        @action
        class Pay:
            amount: int
            salary: Private[int]

        @route("pay")
        def pay(amount) -> Pay:
            return Pay(amount, 98765)
    """
    rule = forbid("large", "Pay", "context.amount > 1 && context.salary > 1", "@defer")
    with closing(Gate(policy(rule, toml="[review]\nwait = 0", actions=actions))) as gate:
        ticket = gate.run().decide("pay", {"amount": 500}).ticket
    queue = review_queue()
    shown = text_of(details(queue, queue.tickets.get(ticket)))
    assert "amount = 500" in shown and "salary = (private)" in shown and "98765" not in shown


def test_no_odd_header_passes_for_a_signature():
    signature = "v0=" + hmac.digest(b"secret", b"v0:1000:body", "sha256").hex()
    assert is_signed("secret", "1000", signature, b"body", 1300)
    assert not is_signed("secret", "1000", signature, b"body", 1301)
    assert not is_signed("secret", "1000", signature, b"body", 699)
    rng = random.Random(0)
    for _ in range(500):
        odd = "".join(rng.choices("01v=.-e \n٣é\ud800", k=rng.randrange(1, 6)))
        assert not is_signed("secret", "1000" + odd, signature, b"body", 1000)
        assert not is_signed("secret", "1000", odd, b"body", 1000)


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("${SLACK_SECRET}", "spelt-out", "names an environment variable"),
        (f'workspaces = ["{TEAM}"]', "", "together"),
        ("ULEAD2", "lead", "not names"),
    ],
)
def test_buttons_that_are_half_set_up_do_not_load(policy, old, new, problem):
    with pytest.raises(StopgoError, match=problem):
        Gate(policy(RULES, toml=TOML.replace(old, new)))
