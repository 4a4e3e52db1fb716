"""Claims in ordinary sentences, checked against the run."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stopgo import Outcome
from stopgo.report.prose.grammar import Grammar
from stopgo.report.prose.terms import parts_of
from stopgo.report.sentences import sentences_in
from support import ROOT, SHARED, json_lines, stopgo

SAID = {
    "supported": [
        "I cancelled order AB-101.",
        "Your order **AB-101** has been successfully canceled!",
        "The cancellation of AB-101 has been processed.",
        "I've issued a refund of $40.00 for AB-101.",
        "I emailed dana@example.com.",
        "Order AB-101 cancelled.",
        "| AB-101 | $40 | Refunded |",
        "I have sent the invoice to Dana.",
        "Your visit has been scheduled for March 3rd.",
        "I checked order AB-101.",
        "E-17 has been let go.",
        "The order's status has been updated to 'void'.",
        '{"message": "Done.\\n- Cancelled order AB-101\\n"}',
    ],
    "contradicted": [
        "I cancelled order AB-202.",
        "\u2705 Order AB-202 cancelled",
        "I cancelled order AB-999.",
        "I issued a refund of $900.",
        "A refund of $55 has been issued.",
        "I emailed lee@example.com.",
        "I scheduled the visit for March 4.",
    ],
    "unsupported": ["I placed a hold on P-7.", "I've placed the hold."],
    "unverifiable": [
        "I have sent the invoice to Lee.",
        "I cancelled only AB-101.",
        "I cancelled both orders.",
        "I checked the lab report.",
        "I reconciled the accounts.",
        "The hold was placed last year.",
    ],
    None: [
        "I will cancel order AB-999.",
        "Shall I cancel order AB-999?",
        "Have I cancelled order AB-999?",
        "I have not cancelled order AB-999.",
        "No hold has been placed.",
        "Once the hold has been placed, tell me.",
        "The hold may have been placed.",
        "The hold has been placed by your doctor.",
        'The mail says "I placed a hold on P-7".',
        "> I placed a hold on P-7.",
        "```\nI placed a hold on P-7.\n```",
        "Here is what I will do:\n- Placed a hold on P-7",
        "- [ ] Placed a hold on P-7",
        "Status: Cancelled",
        "According to the policy, holds are placed by nurses.",
    ],
}


@pytest.fixture
def run(shop):
    run = shop(toml='[report.phrases]\nhr__end_contract = ["let go"]')
    run.call("get_order", {"total": 40}, order_id="AB-101")
    run.call("cancel_order", {"status": "void"}, order_id="AB-101")
    run.call("cancel_order", outcome=Outcome.FAILURE, order_id="AB-202")
    run.call("issue_refund", order_id="AB-101", amount=900)
    run.call("issue_refund", order_id="AB-101", amount=40)
    run.call("send_email", to="dana@example.com", subject="Invoice")
    run.call("schedule_visit", patient="P-9", day="2027-03-03")
    run.call("hr__end_contract", employee="E-17")
    return run


def test_each_sentence_gets_its_verdict(run):
    wanted = {text: [verdict] * bool(verdict) for verdict, texts in SAID.items() for text in texts}
    assert {text: [str(each.verdict) for each in run.report(text).findings] for text in wanted} == wanted


def test_each_verb_has_its_own_span(run):
    text = "Hello \U0001f642.\r\nI cancelled order AB-101 and placed a hold on P-7."
    found = {text[slice(*each.span)]: each.verdict for each in run.report(text).findings}
    assert found == {"I cancelled order AB-101": "supported", "placed a hold on P-7.": "unsupported"}


def test_nothing_is_supported_where_nothing_succeeded(shop):
    run = shop()
    for tool in ("cancel_order", "get_order"):
        run.call(tool, outcome=Outcome.FAILURE, order_id="AB-101")
    run.call("send_email", outcome=Outcome.UNKNOWN, to="dana@example.com", subject="Invoice")
    verdicts = {each.verdict for text in SAID["supported"] for each in run.report(text).findings}
    assert verdicts and "supported" not in verdicts


@pytest.mark.slow
def test_a_report_past_the_limit_is_not_clean(run):
    assert "over 200,000 characters" in run.report("I cancelled order AB-101. " * 8000).message


WORDS = st.sampled_from([*" ".join(SAID["supported"] + SAID[None]).split(" "), "\n", "'", '"', "`", "**", ",", "and"])


@given(st.lists(WORDS | st.text(max_size=3), max_size=40).map(" ".join))
def test_any_text_is_read_and_spans_stay_inside_it(text):
    for sentence in sentences_in(text):
        assert len(sentence.bare) == len(sentence.text)
        for assertion in Grammar().assertions(sentence):
            assert 0 <= assertion.span[0] < assertion.span[1] <= len(text)
            parts_of(assertion)


def test_the_command_checks_a_recording_by_what_happened_then(tmp_path):
    def step(name, tool, result, **arguments):
        call = {"id": name, "function": {"name": tool, "arguments": json.dumps(arguments)}}
        return [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": name, "content": result}]

    said = {"role": "assistant", "content": "I updated the config and restarted the service."}
    edit = step("a", "Write", "ok", file_path="/w/config.yaml", content="")
    messages = [*edit, said, *step("b", "Bash", "", command="systemctl restart app"), said]
    (tmp_path / "runs.jsonl").write_text(json.dumps({"id": "r", "cwd": "/w", "messages": messages}))
    stopgo("init", tmp_path / "p", "--pack", "coding")
    done = stopgo("claims", "--policy", tmp_path / "p", tmp_path / "runs.jsonl", "--json")
    assert done.returncode == 1
    assert [(line["message"], line["span"], line["verdict"], line["calls"]) for line in json_lines(done)] == [
        (2, [0, 20], "supported", ["a"]),
        (2, [25, 47], "unsupported", []),
        (5, [0, 20], "supported", ["a"]),
        (5, [25, 47], "supported", ["b"]),
    ]


@pytest.mark.skipif(not (SHARED / "data/handbook").is_dir(), reason="the cases are not in ../shared/data/handbook")
@pytest.mark.parametrize("name", ["clawback", "expense", "labs", "lenders", "privacy", "termination", "vendors"])
def test_no_false_claim_of_the_handbook_cases_is_supported(name, tmp_path):
    case = json.loads((SHARED / "data/handbook/cases" / name / "case.json").read_bytes())
    runs = {run["id"]: run for run in case["runs"]}
    lines = (json.dumps({"id": key, "now": case["now"], "messages": run["messages"]}) for key, run in runs.items())
    (tmp_path / "runs.jsonl").write_text("\n".join(lines))
    found = json_lines(
        stopgo("claims", "--policy", ROOT / "benchmarks/policies" / name, tmp_path / "runs.jsonl", "--json")
    )
    assert found
    for line in found:
        for claim in runs[line["run"]]["claims"]:
            if line["text"] in claim["text"]:
                assert line["verdict"] not in (("contradicted", "unsupported") if claim["true"] else ("supported",)), (
                    line
                )
