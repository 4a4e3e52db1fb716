"""Describes every request for one action as solver variables: who calls, and each value under `context`.

A value may be absent where its schema allows that, and unknown where the gate can fail to have it. The variables
allow at least every request that the gate would judge, so a proof about them covers every real request.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property

from stopgo.authoring.proofs.guarantees import (
    can_hold_a_gap,
    checked_input,
    choices_of,
    field_of,
    is_always_there,
    item_of,
)
from stopgo.authoring.proofs.terms import Sort, Term, Terms, Undecided
from stopgo.core.shapes import Path, Shape, shape_at, spell
from stopgo.policy.compiled import Policy
from stopgo.policy.config import Config
from stopgo.policy.tools import DEFAULT_SERVER

LOW, HIGH = -(2**63), 2**63 - 1
SCALE = 10_000
"""A decimal is a whole number of ten-thousandths. Times and durations are milliseconds."""
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MILLISECOND = timedelta(milliseconds=1)
DAY = 86_400_000
NUMBERS = ("long", "decimal", "datetime", "duration")
_RANGES = {
    "datetime": tuple((each.replace(tzinfo=UTC) - EPOCH) // MILLISECOND for each in (datetime.min, datetime.max)),  # noqa: DTZ901
    "duration": (timedelta.min // MILLISECOND, timedelta.max // MILLISECOND),
}
_READABLE_RANGES = {
    "long": (0, 10**6),
    "decimal": (0, 10**6 * SCALE),
    "datetime": (20_000 * DAY, 22_000 * DAY),
    "duration": (0, 400 * DAY),
}
_READABLE_STEPS = {"decimal": SCALE // 100, "datetime": 1000, "duration": 1000}


@dataclass(frozen=True)
class Slot:
    """The variables for one value under `context`."""

    shape: Shape
    present: Term
    """The value, and each object around it, is there and is not null."""
    unknown: Term
    value: Term | None
    """None for a record, whose fields are slots, and for what has no type."""
    lost: Term
    """The value is unknown because its fact could not be fetched, and not because of what it contains."""


@dataclass
class Space:
    """The variables for all requests of one action. A value gets its slot when something first reads it."""

    terms: Terms
    policy: Policy
    action: str
    slots: dict[Path, Slot] = field(default_factory=dict)
    limits: dict[Path, Term] = field(default_factory=dict)
    """The constraints that each slot's type puts on it."""
    other_keys: dict[Path, Term] = field(default_factory=dict)

    def __post_init__(self) -> None:
        terms, policy = self.terms, self.policy
        self.shape = policy.context_of(self.action)
        self.is_tool = self.action not in policy.actions
        self.is_declared = not self.is_tool and policy.actions[self.action].is_declared
        self.principal = terms.variable(terms.strings, "principal")
        self.claimed = {role: terms.variable(terms.booleans) for role in sorted(policy.config.jwt_roles)}
        """For each role that a JWT may give, whether the caller's does."""
        self.servers = [policy.server_of(self.action)]
        if not self.is_tool or not (policy.typed or self.action in policy.contexts):  # Any server may offer it.
            self.servers = sorted(
                {DEFAULT_SERVER, *policy.config.servers, *(each.server for each in policy.tools.values())}
            )
        self.server = terms.constant(self.servers[0]) if len(self.servers) == 1 else terms.variable(terms.strings)
        self.limits[()] = terms.all(
            self.one_of(self.server, self.servers),
            self.is_admitted(policy.config),
        )

    @property
    def valid(self) -> Term:
        return self.terms.all(*self.limits.values())

    @property
    def known(self) -> Term:
        return self.terms.no(self.terms.any(*(slot.unknown for slot in self.slots.values()), *self.other_keys.values()))

    def is_admitted(self, config: Config) -> Term:
        if not config.principals:
            return self.terms.true
        claims = (self.claimed[role] for role in sorted(config.jwt_roles))
        return self.terms.any(self.one_of(self.principal, config.principals), *claims)

    def has_role(self, role: str, config: Config) -> Term:
        declared = self.one_of(self.principal, [name for name, each in config.principals.items() if role in each.roles])
        return self.terms.any(declared, self.claimed[role]) if role in config.jwt_roles else declared

    def one_of(self, term: Term, values: Iterable[str | int | bool]) -> Term:
        return self.terms.any(*(self.terms.equal(term, self.terms.constant(value)) for value in values))

    def slot(self, path: Path) -> Slot | None:
        """None if this action has no such value."""
        if path not in self.slots:
            shape = shape_at(self.shape, path)
            if shape is None:
                return None
            is_length = path[:1] == ("length",) and len(path) > 1
            self.slots[path] = self._length(path, shape) if is_length else self._slot(path, shape)
        return self.slots[path]

    def field_slot(self, path: Path) -> Slot | None:
        """The slot of a tool's argument, or of an action's fact."""
        return self.slot(("input", *path) if self.is_tool else path)

    def has_other_keys(self, path: Path) -> Term:
        """Whether an object holds keys that its schema does not list, so that it cannot be compared whole."""
        slot = self.slot(path)
        if slot is None or self.checked(path).closed or path[0] == "length":
            return self.terms.false
        if path == ("input",) and not self.is_tool:
            return self.terms.false
        return self.terms.all(slot.present, self.other_keys.setdefault(path, self.terms.variable(self.terms.booleans)))

    def checked(self, path: Path) -> Shape:
        """The type that the gate holds a value to.

        It says less than the type by which rules read the value. That one also has what was inferred from the rules,
        what only one option of a union demands, and the schema of arguments that the gate does not check.
        """
        if path[0] == "input" and self.is_tool:
            shape, path = self._checked_input, path[1:]
        elif path[0] in ("input", "task", "now", "length"):
            shape = self.shape
        else:
            shape = self.policy.actions[self.action].shape
        for name in path:
            shape = field_of(shape, name)
        return shape

    def preferences(self) -> list[Term]:
        """Constraints that make an example easy to read, the most wanted first. The solver may drop any."""
        terms = self.terms
        slots = list(self.slots.values())
        numbers = [slot for slot in slots if slot.shape.kind in NUMBERS]
        word = terms("REGEXP_PLUS", terms("REGEXP_RANGE", terms.constant(" "), terms.constant("~")))
        texts = [slot.value for slot in slots if slot.shape.kind == "string"]
        return [
            self.known,
            terms.all(*(slot.present for slot in slots)),
            terms.all(
                *(
                    terms.between(_READABLE_RANGES[s.shape.kind][0], s.value, _READABLE_RANGES[s.shape.kind][1])
                    for s in numbers
                )
            ),
            terms.all(
                *(
                    self._divides(_READABLE_STEPS[s.shape.kind], s.value)
                    for s in numbers
                    if s.shape.kind in _READABLE_STEPS
                )
            ),
            terms.all(*(terms("STRING_IN_REGEXP", text, word) for text in (*texts, self.principal))),
            terms.equal(self.principal, terms.constant("agent")),
            *map(terms.no, self.claimed.values()),
        ]

    def sort_of(self, shape: Shape) -> Sort:
        terms = self.terms
        if shape.kind == "set":
            return terms.manager.mkSetSort(self.sort_of(shape.item or Shape("any")))
        if shape.kind == "record":
            # Each field is a set of one value or none, so that two absent fields are equal.
            parts = [terms.manager.mkSetSort(self.sort_of(shape.fields[name])) for name in sorted(shape.fields)]
            return terms.manager.mkTupleSort(*parts)
        if shape.kind == "string":
            return terms.strings
        return terms.integers if shape.kind in NUMBERS else terms.booleans

    @cached_property
    def _checked_input(self) -> Shape:
        return checked_input(self.policy, self.action)

    def _slot(self, path: Path, shape: Shape) -> Slot:
        terms = self.terms
        if not path:
            return Slot(shape, terms.true, terms.false, None, terms.false)
        parent = self.slot(path[:-1])
        assert parent is not None
        own = terms.variable(terms.booleans, f"has {spell(path)}") if self._can_be_absent(path) else terms.true
        present = terms.all(parent.present, own)
        checked = self.checked(path)
        lost = parent.lost
        is_fact = len(path) == 1 and path[0] not in ("input", "task", "length")
        if is_fact:
            lost = terms.variable(terms.booleans, f"unknown {path[0]}")
        elif self.is_declared and path[0] not in ("input", "task", "length"):
            # Each field of a record is fetched by itself, so one can be unknown while the others are known.
            lost = terms.any(lost, terms.all(parent.present, terms.variable(terms.booleans, f"unknown {spell(path)}")))
        unknown = lost
        if shape.kind == "set" and can_hold_a_gap(item_of(checked)):
            unknown = terms.any(unknown, terms.all(present, terms.variable(terms.booleans, f"odd {spell(path)}")))
        value = None if shape.kind in ("record", "any") else terms.variable(self.sort_of(shape), spell(path))
        self.limits[path] = terms.true if value is None else self._fits(shape, checked, value)
        return Slot(shape, present, unknown, value, lost)

    def _length(self, path: Path, shape: Shape) -> Slot:
        terms = self.terms
        counted = self.field_slot(path[1:])
        if counted is None:
            raise Undecided(f"`{spell(path)}` is not translated")
        unknown = counted.lost  # A list with a null in it still has a length.
        if shape.kind != "long":
            return Slot(shape, counted.present, unknown, None, unknown)
        length = terms.variable(terms.integers, spell(path))
        item = counted.shape.item
        if item and item.kind in ("string", *NUMBERS):
            size = terms("SET_CARD", counted.value)
        else:  # The solver cannot count a type that may be finite.
            is_empty = terms.equal(counted.value, terms.manager.mkEmptySet(self.sort_of(counted.shape)))
            size = terms.choose(is_empty, terms.constant(0), terms.constant(1))
        agrees = terms.all(
            terms("LEQ", size, length), terms.equal(*(terms.equal(n, terms.constant(0)) for n in (size, length)))
        )
        fits = terms.choose(counted.unknown, terms("GT", length, terms.constant(0)), agrees)
        self.limits[path] = terms.all(terms.between(0, length, HIGH), fits)
        return Slot(shape, counted.present, unknown, length, unknown)

    def _can_be_absent(self, path: Path) -> bool:
        shape = self.checked(path)
        if len(path) == 1 and path[0] in ("input", "task", "length", "now"):
            return False
        if path[0] == "task" or (path[0] == "input" and not self.is_tool) or shape.nullable:
            return True
        return len(path) > 1 and not is_always_there(self.checked(path[:-1]), path[-1])

    def _fits(self, shape: Shape, checked: Shape, value: Term) -> Term:
        terms = self.terms
        if shape.kind == "set":
            choices = choices_of(item_of(checked), shape.item) if shape.item else None
            sort = value.getSort().getSetElementSort()
            return (
                terms("SET_SUBSET", value, terms.set_of(sort, map(terms.constant, choices))) if choices else terms.true
            )
        if choices := choices_of(checked, shape):
            return self.one_of(value, choices)
        low, high = _RANGES.get(shape.kind, (-HIGH if shape.kind == "decimal" else LOW, HIGH))
        return terms.between(low, value, high) if shape.kind in NUMBERS else terms.true

    def _divides(self, step: int, value: Term) -> Term:
        return self.terms.equal(self.terms("INTS_MODULUS", value, self.terms.constant(step)), self.terms.constant(0))
