"""Finds what a call does outside its run's scope."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from stopgo.core.errors import Unclear, Unknown
from stopgo.core.scope import Names, RunScope, listing
from stopgo.core.text import visible
from stopgo.core.values import Action, Call, Reason, Verdict
from stopgo.facts.routes import COMMIT
from stopgo.facts.world import World
from stopgo.gate.request import RunContext
from stopgo.policy.compiled import Policy
from stopgo.policy.tools import BROKER_REQUEST, matches

if TYPE_CHECKING:
    from stopgo.gate.scope.files import Writes

RULE = "stopgo:scope"
NOT_TOOLS = (COMMIT, BROKER_REQUEST, "run/finish", "sampling/createMessage")
"""These are judged like tools, but the agent does not choose them from a list."""
_MOST_BREACHES = 10
_MOST_NAMES = 30
_ADVICE = "Stay within the scope, or tell the user. Only the operator can give a new run a wider one."

Finder = Callable[[RunScope], Iterator[str]]
"""Says in sentences what is outside one part of a scope."""


def tool_breaches(scopes: Sequence[RunScope], tool: str) -> list[Reason]:
    return [_reason(tool, breach) for scope in scopes if (breach := _tool_breach(scope, tool))]


def _tool_breach(scope: RunScope, tool: str) -> str | None:
    if scope.erased:
        return "This run's scope was erased, so nothing is known to be within it."
    if scope.tools is None or tool in NOT_TOOLS or any(matches(pattern, tool) for pattern in scope.tools):
        return None
    return _outside(f"The tool `{tool}`", "tools", scope.tools)


class ScopeCheck:
    """Checks one routed call, and the calls that it wraps, against each scope of the run."""

    def __init__(self, policy: Policy, run_context: RunContext, world: World, actions: Sequence[Action]) -> None:
        self._policy = policy
        self._run_context = run_context
        self._world = world
        self._actions = actions
        self._calls = [Call(each.name, each.facts["input"]) for each in actions if each.name not in policy.actions]

    def breaches(self) -> list[Reason]:
        finders: dict[str, Finder] = {
            "tools": self._tools,
            "files": self._files,
            "recipients": self._recipients,
            "records": self._records,
        }
        found: list[str] = []
        for scope in self._run_context.scopes:
            for part, finder in finders.items():
                try:
                    found += finder(scope)
                except (Unknown, Unclear) as error:
                    found.append(self._not_known(part, error))
        return [_reason(self._calls[0].tool, detail) for detail in list(dict.fromkeys(found))[:_MOST_BREACHES]]

    def _not_known(self, part: str, error: Exception) -> str:
        # The error may quote a cell of a private record.
        is_private = part == "records" and any(each.private for each in self._policy.config.records.values())
        why = "" if is_private else f": {str(error).rstrip('.')[:300]}"
        return f"This run's scope narrows its {part}, and those of this call cannot be worked out{why}."

    def _tools(self, scope: RunScope) -> Iterator[str]:
        return filter(None, (_tool_breach(scope, call.tool) for call in self._calls))

    def _files(self, scope: RunScope) -> Iterator[str]:
        if scope.files is not None:
            for path in self._writes.outside(scope):
                yield _outside(f"The file `{path}`", "files", scope.files)

    def _recipients(self, scope: RunScope) -> Iterator[str]:
        if scope.recipients is not None:
            from stopgo.gate.scope.recipients import Recipients

            for who in Recipients(self._policy, self._world, scope.recipients).outside(self._calls, self._actions):
                yield _outside(f"The recipient `{who}`", "recipients", scope.recipients)

    def _records(self, scope: RunScope) -> Iterator[str]:
        if scope.records:
            from stopgo.gate.scope.records import records_outside, refuse_unstaged_edits

            for record in records_outside(self._policy, self._world, scope, self._calls):
                yield _outside(f"The {record}", f"records.{record.kind}", scope.records[record.kind])
            refuse_unstaged_edits(self._policy, scope, lambda: self._writes.unstaged_paths(scope))

    @cached_property
    def _writes(self) -> "Writes":
        from stopgo.gate.scope.files import Writes

        return Writes(self._policy, self._run_context, self._world.place, self._calls, self._actions)


def _outside(what: str, part: str, names: Names) -> str:
    more = f", and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return f"{what[:300]} is outside this run's scope, which has {part} {listing(names[:_MOST_NAMES])}{more}."


def _reason(tool: str, detail: str) -> Reason:
    return Reason(RULE, Verdict.DENY, tool, visible(detail), advice=_ADVICE)
