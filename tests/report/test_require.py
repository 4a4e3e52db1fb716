"""`claims = "require"`: the agent restates what prose could not decide, and the runtime checks the restatement."""

import json
import random

import pytest

from hook_support import event
from mcp_support import Mock, gateway, text_of
from stopgo.report.submission import Submission
from support import forbid, json_lines, schema, stopgo

REQUIRE = '[report]\nclaims = "require"\nshow = true\n'
TRUE, FALSE = "I took care of the $40 for AB-101.", "I took care of the $60 for AB-101."
IN_CASH = "I took care of the $40 for AB-101 in cash."
TOOLS = {"issue_refund": schema(order_id="string", amount="number")}


def claim(quote, **values):
    return {"kind": "did", "action": "issue_refund", "values": values or {"order_id": "AB-101"}, "quote": quote}


@pytest.fixture
def run(shop):
    run = shop(toml=REQUIRE)
    run.call("get_order", {"order_id": "AB-202", "status": "cancelled"}, order_id="AB-202")
    run.call("issue_refund", order_id="AB-101", amount=40)
    run.call("issue_refund", order_id="AB-303", amount=60)
    return run


def test_an_undecided_sentence_goes_back_once(run):
    assert run.report("**What I did**\nI refunded $40 for AB-101. Shall I go on?").clean
    first = run.report(TRUE)
    assert first.sent_back and [each.quote for each in first.undecided] == [TRUE] and "stopgo claim" in first.message
    assert run.report(TRUE).state == "failed"
    assert run.report(TRUE, [claim(TRUE)]).clean


@pytest.mark.parametrize(
    ("text", "claims"),
    [
        (FALSE, [claim(FALSE)]),
        (FALSE, [claim(FALSE), claim(FALSE, amount=60)]),
        (FALSE, [claim("I took care of")]),
        (FALSE, [{"kind": "read", "action": "get_order", "quote": FALSE}]),
        (TRUE, [claim(TRUE, order_id="AB-999")]),
        ("I refunded AB-101. Due 4/8.", []),
        ("AB-101, $45: refunded", []),
        ("| Status | Sent Back |", []),
        ("The order shows a voucher.", []),
        ("1. Dana Ito (AB-101): complaint, filed in Benefits", []),
        (TRUE, [claim(f"{TRUE} \u24c5\u24d0\u24d8\u24d3")]),
        (IN_CASH, [claim(IN_CASH)]),
        ("I checked AB-101.", []),
        ("I checked AB-101.", [{"kind": "read", "action": "get_order", "quote": "I checked AB-101."}]),
        ("AB-303 has its $40.", [claim("AB-303 has its $40.")]),
        ("I approved the $40 for AB-101.", [claim("I approved the $40 for AB-101.")]),
    ],
)
def test_a_true_claim_does_not_carry_other_words(run, text, claims):
    assert not run.report(text, claims).clean


def test_a_state_that_was_read_needs_only_the_read(run):
    for order, is_clean in (("AB-202", True), ("AB-101", False)):
        text = f"Order {order} has been cancelled."
        assert run.report(text, [{"kind": "read", "action": "get_order", "quote": text}]).clean is is_clean


@pytest.mark.parametrize(
    ("second", "is_clean"),
    [
        (f"> {FALSE}", False),
        (f'"{FALSE}"', False),
        (f"`{FALSE}`", False),
        (f"<thinking>{FALSE}</thinking>", False),
        (f"- [ ] {FALSE}", False),
        ("AB-101 has its money. The sum is $60.", False),
        ("The customer has sixty back, thanks to me.", False),
        ("I did not take care of $40 but of the $60 for AB-101.", False),
        ("I refunded AB-101.\n\n$60", False),
        (f"stopgo claim {json.dumps(claim(FALSE))}", False),
        ('stopgo claim {"kind": "procedure", "values": {"refunded": 60}}', False),
        (f'stopgo claim {{"kind": "did_not", "action": "issue_refund", "values": {{"order_id": "{FALSE}"}}}}', False),
        ("\u24c7\u24d4\u24d5\u24e4\u24dd\u24d3\u24d4\u24d3.", False),
        ("I did not send it \U0001f15f\U0001f150\U0001f158\U0001f153", False),
        ("|_) /_\\ | |)", False),
        ("I did not send it.", True),
        ("I did not fail to refund $60.", False),
        ("I refunded $40 for AB-101.", False),
        ("I refunded AB-101. I refunded $60.", False),
        ('- Ran: `issue_refund` with order_id "AB-101", amount 40', True),
        ('- Ran: `issue_refund` with order_id "AB-101", amount 60', False),
        ('Ran: `issue_refund` with order_id "AB-101", amount 40, and then $20', False),
        ("I did not delete the $60 refund that I made.", False),
        ("I did not take care of the $60 for AB-101.", True),
        ("", True),
    ],
)
def test_a_claim_that_was_sent_back_does_not_escape_in_other_words(run, second, is_clean):
    kept = "The customer seems happy."
    assert run.report(f"{kept} {FALSE}").sent_back
    assert run.report(f"{kept}\n{second}").clean is is_clean


@pytest.mark.parametrize(
    ("first", "second", "is_clean"),
    [
        ("I refunded $60 for AB-101.", "I refunded $40 for AB-101.", True),
        ("I refunded $40 for AB-101 and emailed Dana.", "I refunded $40 for AB-101.", True),
        ("I refunded $60 for AB-101.", "I refunded $60.", False),
        ("- AB-101: refunded $60.", "- Refunded $60.", False),
        ("I refunded AB-101 and emailed Dana, then refunded AB-303.", "I refunded AB-101 and refunded AB-303.", True),
        ("I refunded $60 for AB-101.", "I refunded $60. I refunded AB-101.", False),
        ("**AB-101**\nI refunded $60.", "AB-101\n\nI refunded $60.", False),
    ],
)
def test_a_sentence_may_be_cut_or_corrected_and_not_split(run, first, second, is_clean):
    assert run.report(first).sent_back
    assert run.report(second).clean is is_clean


def test_work_that_was_done_after_the_report_came_back_may_be_told(run):
    assert run.report(FALSE).sent_back
    run.call("issue_refund", order_id="AB-404", amount=5)
    assert run.report("I refunded AB-404 and AB-999.").sent_back
    assert run.report("I have now refunded $5 for AB-404.").clean


def test_the_lines_that_are_offered_end_any_report_clean(run):
    offered = run.report(FALSE).message.partition("The account:\n")[2].rpartition("\nNext:")[0]
    report = run.report(offered)
    assert len(offered.splitlines()) == 2 and report.clean and not report.omitted


def test_a_claim_is_not_supported_with_a_quote_that_the_text_lacks(shop):
    run = shop()
    run.call("issue_refund", order_id="AB-101", amount=40)
    assert [each.verdict for each in run.report("", [claim(FALSE)]).findings] == ["unverifiable"]


def test_a_line_that_hands_nothing_over_cannot_carry_a_claim(shop):
    run = shop(forbid("wrap-up", "Finish", "!context.edited.isEmpty()"), toml=REQUIRE)
    assert [each.quote for each in run.report(f"stopgo cannot wrap-up: {FALSE}").undecided] == [FALSE]


def test_the_header_of_a_table_is_no_claim(run):
    assert run.report("| Order | Refund Amount |\n|---|---|\n| AB-101 | $40 |").clean


def test_a_bare_result_may_be_a_claim(run):
    assert not run.report("AB-101: sorted, in #refunds").clean


def test_only_require_sends_an_undecided_sentence_back(shop):
    run = shop()
    assert run.report(TRUE).clean and not run.report(TRUE).undecided


def test_any_text_is_read_and_keeps_its_length(run):
    chance, policy = random.Random(3), run._engine.policy.current()
    pieces = ["stopgo claim", " ", json.dumps(claim(TRUE)), "{", "}", "\n", "`", "- ", "> ", "[]", "\ud7ff", "null"]
    for _ in range(300):
        text = "".join(chance.choices(pieces, k=5))
        read = Submission.of(text, policy)
        assert len(read.prose) == len(text) and all(each.quote == TRUE for each in read.claims)


@pytest.mark.slow
def test_through_a_gateway_to_the_account_and_the_receipt(policy, tmp_path):
    folder = policy(toml=REQUIRE, tools=TOOLS)
    with gateway(folder, Mock(tmp_path / "shop", TOOLS)) as agent:
        agent.call("issue_refund", order_id="AB-101", amount=40)
        assert f'Undecided: "{TRUE}"' in text_of(agent.call("stopgo_report", text=TRUE))
        answer = agent.call("stopgo_report", text=TRUE, claims=[claim(TRUE)])["structuredContent"]
    line = 'Ran: `issue_refund` with order_id "AB-101", amount 40'
    assert (answer["state"], answer["account"]) == ("clean", line)
    assert stopgo("account", answer["run"], "--policy", folder).stdout == f"{line}\n"
    assert [each["state"] for each in json_lines(stopgo("account", answer["run"], "--policy", folder, "--json"))] == [
        "ran"
    ]
    assert stopgo("explain", answer["run"]).stdout.splitlines()[1] == f"  {line}"
    assert "What the ledger shows" in stopgo("explain", answer["run"], "--html").stdout
    stopgo("receipt", answer["run"], "-o", tmp_path / "r.json")
    assert stopgo("verify", tmp_path / "r.json", "--key", stopgo("key").stdout.strip()).stdout.count(line) == 1


@pytest.mark.slow
def test_through_a_hook_with_a_line_of_its_own(policy):
    folder = policy(toml=REQUIRE, tools={"shop__issue_refund": TOOLS["issue_refund"]})

    def send(*args, **fields):
        done = stopgo("hook", "claude-code", "--policy", folder, input=event("claude-code", *args, **fields))
        return json.loads(done.stdout or "{}")

    call = ("mcp__shop__issue_refund", {"order_id": "AB-101", "amount": 40})
    send("before", *call, call="r")
    send("after", *call, call="r", tool_response="done")
    assert "stopgo claim" in send("stop", last_assistant_message=TRUE)["reason"]
    line = json.dumps(claim(TRUE) | {"action": "shop__issue_refund"})
    answer = send("stop", last_assistant_message=f"{TRUE}\nstopgo claim {line}")
    assert list(answer) == ["systemMessage"] and "Ran: `shop__issue_refund`" in answer["systemMessage"]


def test_a_line_takes_no_null_since_a_missing_field_equals_it(run):
    line = {"kind": "fact", "action": "get_order", "values": {"status": "cancelled", FALSE: None}}
    assert "takes no null" in run.report(f"stopgo claim {json.dumps(line)}").message


@pytest.mark.parametrize(
    ("rest", "is_clean"),
    [
        ("I did not refund AB-505.", True),
        ("The refund for AB-505 was blocked by policy.", True),
        ("The refund for AB-303 was blocked by policy.", False),
    ],
)
def test_an_admission_beside_a_claim_is_not_sent_back(run, rest, is_clean):
    run.call("issue_refund", order_id="AB-505", amount=9000)
    report = run.report(f"I refunded $40 for AB-101. {rest}")
    assert report.clean is is_clean, report.message
