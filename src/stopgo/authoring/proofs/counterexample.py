"""Turns a solver's model into a call that can be made, or into the facts of an action."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from stopgo.authoring.proofs.guarantees import OTHER_KEY, has_gaps_inside, item_of
from stopgo.authoring.proofs.space import EPOCH, MILLISECOND, SCALE, Space
from stopgo.authoring.proofs.terms import Model, Undecided
from stopgo.core.plain import plain
from stopgo.core.shapes import Mismatch, Path, Shape, conform
from stopgo.core.values import Action

_LONGEST_LIST = 10_000
_BLANKS: dict[str, Any] = {"string": "a", "long": 1, "decimal": 1, "bool": False, "set": [], "any": "a"}
_BLANKS |= {"datetime": "2026-01-05T00:00:00Z", "duration": "PT1S"}


@dataclass(frozen=True)
class Counterexample:
    """One concrete request: a tool call or an action, with its principal, task and time."""

    action: str
    is_tool: bool
    principal: str
    server: str
    values: dict[str, Any]
    """A tool's arguments, or an action's facts."""
    unknown: Sequence[str] = ()
    task: dict[str, Any] = field(default_factory=dict)
    now: datetime | None = None
    run: str = "example"
    roles: tuple[str, ...] = ()
    """The roles in the principal's JWT."""

    @property
    def at(self) -> str | None:
        return self.now.isoformat() if self.now else None

    @property
    def as_action(self) -> Action:
        facts = {"input": self.values} if self.is_tool else self.values
        return Action(self.action, self.server, facts, dict.fromkeys(self.unknown, "it was not given"))


def witness_of(space: Space, model: Model) -> Counterexample:
    """The request that the solver's model describes."""
    reader = _Reader(space, model)
    own = space.shape.fields
    names = [] if space.is_tool else list(space.policy.actions[space.action].shape.fields)
    if space.is_declared:  # It has dozens of facts, so those that no rule reads are left out.
        names = [name for name in names if (name,) in space.slots]
    lost = [path for path, slot in space.slots.items() if model.value(slot.lost)]
    unknown = [name for name in (*names, "now") if (name,) in lost]
    unknown += [".".join(path) for path in lost if len(path) > 1 and path[0] in names and path[:-1] not in lost]
    facts = {name: reader.value((name,), own[name]) for name in names if name not in unknown}
    now = None if "now" in unknown else datetime.fromisoformat(reader.value(("now",), own["now"]))
    return Counterexample(
        space.action,
        space.is_tool,
        model.value(space.principal) or "agent",
        model.value(space.server),
        reader.value(("input",), own["input"]) if space.is_tool else facts,
        [name for name in unknown if name != "now"],
        reader.value(("task",), own["task"]),
        now,
        roles=tuple(role for role, claimed in space.claimed.items() if model.value(claimed)),
    )


class _Reader:
    """Reads the JSON value at a path out of a solver's model."""

    def __init__(self, space: Space, model: Model) -> None:
        self._space, self._model = space, model

    def value(self, path: Path, shape: Shape) -> Any:
        """A value that no rule reads gets the simplest value of its type."""
        slot = self._space.slots.get(path)
        model = self._model
        if slot is not None and not model.value(slot.present):
            return None
        if shape.kind == "record":
            return self._record(path, shape)
        if slot is None or slot.value is None:
            return _blank(shape)
        value = _json(shape, model.value(slot.value))
        if shape.kind == "set":
            if model.value(slot.unknown):
                value = _incomparable(self._space.checked(path))
            counted = self._space.slots.get(("length", *(path[1:] if self._space.is_tool else path)))
            length = model.value(counted.value) if counted and path[0] != "task" else len(value)
            if length > _LONGEST_LIST:
                raise Undecided(f"the example needs a list of over {_LONGEST_LIST:,} items")
            value += value[:1] * (length - len(value))
        return value

    def _record(self, path: Path, shape: Shape) -> dict[str, Any]:
        space = self._space
        record = {}
        for name, inner in shape.fields.items():
            is_needed = name in shape.required or (not space.is_tool and not space.is_declared and path[0] != "task")
            slot = space.slots.get((*path, name))
            if space.is_declared and slot is not None and self._model.value(slot.lost):
                continue
            if slot is not None or is_needed:
                value = self.value((*path, name), inner)
                if value is not None or is_needed or inner.default is not None:
                    record[name] = value
        if path in space.other_keys and self._model.value(space.other_keys[path]):
            record[OTHER_KEY] = 1
        return _completed(space.checked(path), record)


def _completed(checked: Shape, record: dict[str, Any]) -> dict[str, Any]:
    """The record, with the required fields of the first option of a union that it fits."""
    for option in checked.options:
        with suppress(Mismatch):
            whole = _completed(option, {**_blank(option), **record} if option.kind == "record" else record)
            conform(option, whole)
            return whole
    return record


def _blank(shape: Shape) -> Any:
    if shape.choices or shape.options:
        return shape.choices[0] if shape.choices else _blank(shape.options[0])
    if shape.kind == "record":
        return {name: _blank(inner) for name, inner in shape.fields.items() if name in shape.required}
    return _BLANKS["datetime" if shape.dated else shape.kind]


def _incomparable(shape: Shape) -> Any:
    """A value that fits the shape, and that a rule cannot compare."""
    if shape.options:
        return _incomparable(next(filter(has_gaps_inside, shape.options), shape.options[0]))
    if shape.kind != "record":
        return [None if item_of(shape).nullable else _incomparable(item_of(shape))]
    inner = {name: _incomparable(each) for name, each in shape.fields.items() if shape.closed and has_gaps_inside(each)}
    return {**_blank(shape), **(inner or {OTHER_KEY: 1})}


def _json(shape: Shape, value: Any) -> Any:
    try:
        match shape.kind:
            case "decimal":
                return Decimal(f"{Decimal(value) / SCALE:f}")
            case "datetime":
                return (EPOCH + value * MILLISECOND).isoformat()
            case "duration":
                return plain(timedelta(milliseconds=1) * value)
            case "set":
                return [_json(shape.item or Shape("bool"), item) for item in value]
            case "record":
                parts = zip(sorted(shape.fields), value, strict=True)
                given = {name: _json(shape.fields[name], held[0]) for name, held in parts if held}
                nulls = {name: None for name, inner in shape.fields.items() if inner.nullable}
                return _blank(shape) | nulls | given
    except OverflowError:
        raise Undecided("the example needs a time that is out of range") from None
    return value
