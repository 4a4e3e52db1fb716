"""A recorded call, sorted by who each part came from: the policy, the guard or the agent."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import msgspec
from msgspec import Struct

from stopgo.console.escaping import hidden_count
from stopgo.console.wording import figure
from stopgo.core import jsonio
from stopgo.core.shapes import spell
from stopgo.core.values import Action, Read, Reason
from stopgo.facts.origin.trail import trails_of
from stopgo.facts.routes import COMMIT
from stopgo.ledger.calls import CallRecord


@dataclass(frozen=True)
class Fact:
    """One argument or fact, as a page shows it."""

    name: str
    value: Any
    used: bool
    """Whether a rule that fired read it."""
    repeats: str | None = None
    """The agent's argument that has the same value."""
    unknown: str | None = None
    is_total: bool = False
    """Whether it adds this call to earlier ones."""

    @property
    def figure(self) -> str | None:
        """For an amount that stopgo worked out. An argument is shown exactly as it was written."""
        return figure(self.value) if isinstance(self.value, Decimal) else None


@dataclass(frozen=True)
class ActionFacts:
    """What the guard worked out about one action."""

    action: Action
    facts: list[Fact]

    @property
    def reads(self) -> list[Read]:
        return [read for read in self.action.reads if read.kind not in ("clock", "origin")]

    @property
    def is_traced(self) -> bool:
        return any(read.kind == "origin" for read in self.action.reads)


class CallView:
    """What the pages show of one recorded call."""

    def __init__(self, call: CallRecord, totals: Mapping[str, Sequence[str]]) -> None:
        self.erased = call.record.payload is None
        self.decision = call.decision
        self.hidden = hidden_count(call.arguments)
        actions = call.actions
        reasons = (*self.decision.reasons, *self.decision.observed)
        given = dict(call.arguments)
        self.changes = given.pop("changes", []) if is_staged(call) else []
        """What a staged command did to files, as the guard found it."""
        self.arguments = [Fact(name, value, _is_used(("input", name), 0, reasons)) for name, value in given.items()]
        self.wrapped = [action for action in actions[1:] if "input" in action.facts]
        """The calls that a wrapper tool would make. Their arguments are the agent's too."""
        self.given = {
            name: value
            for reason in reasons
            for name, value in reason.facts.items()
            if name == "now" or name.startswith(("task.", "task["))
        }
        """What rules read of the operator's task and of the clock."""
        self.trails = trails_of(actions)
        echoes = _Echoes([action.facts["input"] for action in actions if "input" in action.facts])
        found = (
            _action_facts(action, position, reasons, echoes, totals.get(action.name, ()))
            for position, action in enumerate(actions)
        )
        self.findings = [each for each in found if each.facts or each.reads]


def is_staged(call: CallRecord) -> bool:
    """An agent can call a tool of that name itself, with any arguments. Those are then shown as its own."""
    if call.record.body["tool"] != COMMIT:
        return False
    try:
        msgspec.convert(call.arguments.get("changes"), list[_Change])
    except msgspec.ValidationError:
        return False
    return True


class _Cell(Struct):
    """A changed cell, as a commit lists it."""

    column: str
    before: Any
    after: Any


class _Row(Struct):
    """A changed row, as a commit lists it."""

    sheet: str | None
    row: int | None
    key: Any
    change: str
    cells: list[_Cell]
    unchanged: dict[str, Any] = {}


class _Change(Struct):
    """A changed file, as a commit lists it."""

    path: str
    kind: str
    change: str
    rows: list[_Row] = []
    lines: list[str] = []


class _Echoes:
    """Finds facts that repeat an argument. The ledger does not say how a route made a fact, so values are compared."""

    def __init__(self, inputs: list[dict[str, Any]]) -> None:
        self._inputs = inputs
        self._names: dict[str, str] | None = None

    def source_of(self, name: str, value: Any) -> str | None:
        if value is None or isinstance(value, bool):
            # These agree by chance too often, so the name must agree as well.
            return name if any(name in given and given[name] is value for given in self._inputs) else None
        if self._names is None:
            pairs = (pair for given in reversed(self._inputs) for pair in given.items())
            self._names = {key: argument for argument, item in pairs for key in _keys(item)}
        sources = [self._names.get(key) for key in _keys(value)]
        return sources[0] if sources and None not in sources else None


def _keys(value: Any) -> Iterator[str]:
    """The texts and numbers in a value, in a form that survives a route's tidying of case, space and type."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _keys(item)
    elif isinstance(value, str):
        number = jsonio.numeral(value.strip())
        yield jsonio.canonical(value.strip().casefold() if number is None else number)
    elif jsonio.is_number(value):
        yield jsonio.canonical(value)


def _action_facts(
    action: Action, position: int, reasons: Sequence[Reason], echoes: _Echoes, totals: Sequence[str]
) -> ActionFacts:
    facts = [
        Fact(name, value, _is_used((name,), position, reasons), is_total=True)
        if name in totals
        else Fact(name, value, _is_used((name,), position, reasons), echoes.source_of(name, value))
        for name, value in action.facts.items()
        if name != "input"
    ]
    facts += [Fact(name, None, False, unknown=why) for name, why in action.unknown.items()]
    return ActionFacts(action, sorted(facts, key=lambda fact: (fact.repeats is not None, not fact.used)))


def _is_used(path: tuple[str, ...], position: int, reasons: Sequence[Reason]) -> bool:
    names = (spell(path), spell(("length", path[-1])))
    prefixes = tuple(name + sign for name in names for sign in ".[")
    reads = (read for reason in reasons if reason.position == position for read in reason.facts)
    return any(read in names or read.startswith(prefixes) for read in reads)
