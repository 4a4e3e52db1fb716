"""Make a company's rules bind an AI agent. These names, `messages` and `frameworks` are the public API.

The names load on first use, so that a command pays only for what it needs.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from stopgo.coding.actions.types import Exec, Fetch, ReadFile, WriteFile
    from stopgo.core.errors import StopgoError, Unclear, Unknown
    from stopgo.core.values import Call, Decision, Deferred, Denied, Outcome, Refused, Verdict, Withheld
    from stopgo.facts.actions import Private, action, maybe, running_count, running_total, succeeded_before
    from stopgo.facts.choice import one
    from stopgo.facts.content import classifier
    from stopgo.facts.duties import postcondition, unmatched
    from stopgo.facts.files import FileChange
    from stopgo.facts.measures import RecordedRun, measure
    from stopgo.facts.routes import route, success_test
    from stopgo.facts.world import World
    from stopgo.hosts.library import Gate, Run
    from stopgo.parsers.addresses import addresses, domains
    from stopgo.parsers.dates import add_months, dates, moment, months_between
    from stopgo.parsers.money import money
    from stopgo.parsers.tables import Row, RowChange
    from stopgo.parsers.tokens import mentions
    from stopgo.policy.problems import PolicyError
    from stopgo.report.values import Claim, Report

__all__ = [
    "Call",
    "Claim",
    "Decision",
    "Deferred",
    "Denied",
    "Exec",
    "Fetch",
    "FileChange",
    "Gate",
    "Outcome",
    "PolicyError",
    "Private",
    "ReadFile",
    "RecordedRun",
    "Refused",
    "Report",
    "Row",
    "RowChange",
    "Run",
    "StopgoError",
    "Unclear",
    "Unknown",
    "Verdict",
    "Withheld",
    "World",
    "WriteFile",
    "action",
    "add_months",
    "addresses",
    "classifier",
    "dates",
    "domains",
    "maybe",
    "measure",
    "mentions",
    "moment",
    "money",
    "months_between",
    "one",
    "postcondition",
    "route",
    "running_count",
    "running_total",
    "succeeded_before",
    "success_test",
    "unmatched",
]

_MODULE_OF = {
    "Call": "core.values",
    "Claim": "report.values",
    "Decision": "core.values",
    "Deferred": "core.values",
    "Denied": "core.values",
    "Exec": "coding.actions.types",
    "Fetch": "coding.actions.types",
    "FileChange": "facts.files",
    "Gate": "hosts.library",
    "Outcome": "core.values",
    "PolicyError": "policy.problems",
    "Private": "facts.actions",
    "ReadFile": "coding.actions.types",
    "RecordedRun": "facts.measures",
    "Refused": "core.values",
    "Report": "report.values",
    "Row": "parsers.tables",
    "RowChange": "parsers.tables",
    "Run": "hosts.library",
    "StopgoError": "core.errors",
    "Unclear": "core.errors",
    "Unknown": "core.errors",
    "Verdict": "core.values",
    "Withheld": "core.values",
    "World": "facts.world",
    "WriteFile": "coding.actions.types",
    "action": "facts.actions",
    "add_months": "parsers.dates",
    "addresses": "parsers.addresses",
    "classifier": "facts.content",
    "dates": "parsers.dates",
    "domains": "parsers.addresses",
    "maybe": "facts.actions",
    "measure": "facts.measures",
    "mentions": "parsers.tokens",
    "moment": "parsers.dates",
    "money": "parsers.money",
    "months_between": "parsers.dates",
    "one": "facts.choice",
    "postcondition": "facts.duties",
    "route": "facts.routes",
    "running_count": "facts.actions",
    "running_total": "facts.actions",
    "succeeded_before": "facts.actions",
    "success_test": "facts.routes",
    "unmatched": "facts.duties",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name not in _MODULE_OF:
            raise AttributeError(f"module 'stopgo' has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"stopgo.{_MODULE_OF[name]}"), name)
        return globals()[name]
