"""Make a company's rules bind an AI agent. These names, `messages` and `frameworks` are the public API.

The names load on first use, so that a command pays only for what it needs.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from stopgo.core.errors import StopgoError, Unclear, Unknown
    from stopgo.core.values import Call, Decision, Deferred, Denied, Outcome, Refused, Verdict, Withheld
    from stopgo.facts.actions import Private, action, maybe, running_count, running_total, succeeded_before
    from stopgo.facts.addresses import addresses, domains
    from stopgo.facts.choice import one
    from stopgo.facts.content import classifier
    from stopgo.facts.dates import add_months, dates, moment, months_between
    from stopgo.facts.duties import postcondition, unmatched
    from stopgo.facts.files import FileChange
    from stopgo.facts.measures import RecordedRun, measure
    from stopgo.facts.money import money
    from stopgo.facts.routes import route, success_test
    from stopgo.facts.system.actions import Exec, Fetch, ReadFile, WriteFile
    from stopgo.facts.tables import Row, RowChange
    from stopgo.facts.tokens import mentions
    from stopgo.facts.world import World
    from stopgo.gate.library import Gate, Run
    from stopgo.policy.problems import PolicyError
    from stopgo.report.values import Claim, Report

__all__ = [
    "Call", "Claim", "Decision", "Deferred", "Denied", "Exec", "Fetch", "FileChange", "Gate", "Outcome", "PolicyError",
    "Private", "ReadFile", "RecordedRun", "Refused", "Report", "Row", "RowChange", "Run", "StopgoError", "Unclear",
    "Unknown", "Verdict", "Withheld", "World", "WriteFile", "action", "add_months", "addresses", "classifier", "dates",
    "domains", "maybe", "measure", "mentions", "moment", "money", "months_between", "one", "postcondition", "route",
    "running_count", "running_total", "succeeded_before", "success_test", "unmatched",
]  # fmt: skip

_MODULES = (
    "core.errors", "core.values", "facts.actions", "facts.routes", "facts.world", "facts.choice",
    "facts.tokens", "facts.dates", "facts.money", "facts.addresses", "policy.problems", "facts.files",
    "facts.system.actions", "facts.tables", "facts.duties", "facts.content", "report.values", "gate.library",
    "facts.measures",
)  # fmt: skip

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        for module in _MODULES if name in __all__ else ():
            if found := vars(import_module(f"stopgo.{module}")).get(name):
                globals()[name] = found
                return found
        raise AttributeError(f"module 'stopgo' has no attribute {name!r}")
