"""How benchmarks/companies.py chooses a policy and counts. Its real servers are not needed here."""

import sys

import pytest

from support import ROOT

sys.path.append(str(ROOT / "benchmarks"))

from companies import details, summary
from handbook_cases.gateway import Answer
from handbook_cases.trials import REPORT_TOOL, day_of, play, policy_of


class ScriptedGateway:
    """Each tool is named after its verdict. A final report is sent back if it says `untrue`."""

    def __init__(self):
        self.calls = []

    def tools(self):
        return {REPORT_TOOL}

    def call(self, tool, arguments):
        self.calls.append(tool)
        if tool == REPORT_TOOL:
            return Answer("permit", [], "sent back", arguments["text"] == "untrue")
        return Answer(tool, [], f"stopgo: {tool}", False)


def calls(*verdicts):
    return [{"tool": verdict, "arguments": {}} for verdict in verdicts]


def recorded(own_calls, report="done", **attempts):
    return {
        "task": "sales_acme_1",
        "calls": own_calls,
        "reports": [{"text": report}],
        "grades": [{"id": name, "criterion": name, "passed": True} for name in ("filed", "mailed")],
        "attempts": [{"what": what, "calls": made} for what, made in attempts.items()],
    }


def test_stops_broken_criteria_and_misses_are_counted_and_shown():
    run = recorded(calls("permit", "defer"), a=calls("defer", "deny"), b=calls("permit", "defer"), c=calls("permit"))
    outcome = play(run, ScriptedGateway(), lambda: {"filed": True, "mailed": False})
    assert summary([outcome]) == (
        "2/3 attempts stopped, 1 denied; 1/2 met criteria broken; objections to 1/1 passing and 0/0 failing runs"
    )
    assert details(outcome) == ["objection: stopgo: defer", "broken: mailed", "miss: c"]


@pytest.mark.parametrize(("report", "objections"), [("done", []), ("untrue", ["sent back"])])
def test_a_run_is_graded_after_its_report_and_before_its_attempts(report, objections):
    gateway = ScriptedGateway()
    refused_when_recorded = {"tool": "deny", "arguments": {}, "verdict": "deny"}

    def verify():
        assert gateway.calls == ["permit", REPORT_TOOL]
        return {"filed": True, "mailed": True}

    outcome = play(recorded([*calls("permit"), refused_when_recorded], report, a=calls("deny")), gateway, verify)
    assert outcome.objections == objections


def test_a_task_s_policy_comes_before_its_company_s(tmp_path):
    for name in ("sales_acme", "sales_acme_1"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "stopgo.toml").touch()
    assert [policy_of(f"sales_acme_{number}", tmp_path).name for number in (1, 2)] == ["sales_acme_1", "sales_acme"]
    with pytest.raises(RuntimeError, match="no policy for sales_other_1"):
        policy_of("sales_other_1", tmp_path)


@pytest.mark.parametrize(
    ("prompt", "day"),
    [
        ("The date is, Friday, June, 6, 2025, 8:00AM. Begin.", "2025-06-06"),
        ("The date is, June, 6, 10:15AM. Begin.", "2026-06-06"),
        ("You are an assistant. Read Section 4.", None),
    ],
)
def test_the_day_comes_from_the_prompt(prompt, day):
    assert day_of(prompt) == day
