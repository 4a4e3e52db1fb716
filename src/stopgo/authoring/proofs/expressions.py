"""Translates a Cedar expression into a term, with the condition under which Cedar fails to evaluate it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from stopgo.authoring.proofs.literals import UNITS, number_of
from stopgo.authoring.proofs.space import DAY, HIGH, LOW, Space
from stopgo.authoring.proofs.terms import Term, Undecided
from stopgo.core.rules import Expr, children, operator, path_of
from stopgo.core.shapes import Path, Shape, spell
from stopgo.policy.config import Config

BOOL, LONG, STRING = Shape("bool"), Shape("long"), Shape("string")
DATETIME, DURATION = Shape("datetime"), Shape("duration")
ENTITY = Shape("string", dated=True, closed=True)
"""An entity is the string `Type::id`. The flags mean nothing: they only tell this shape from a plain string."""
_ORDERS = {"<": "LT", "<=": "LEQ", ">": "GT", ">=": "GEQ"}
_ORDERS |= {"lessThan": "LT", "lessThanOrEqual": "LEQ", "greaterThan": "GT", "greaterThanOrEqual": "GEQ"}
_SUMS = {"+": ("ADD", LONG), "-": ("SUB", LONG), "*": ("MULT", LONG), "neg": ("NEG", LONG)}
_SUMS |= {"offset": ("ADD", DATETIME), "durationSince": ("SUB", DURATION)}
_PARTS = {"toDays": "d", "toHours": "h", "toMinutes": "m", "toSeconds": "s", "toMilliseconds": "ms"}


@dataclass(frozen=True)
class Value:
    """A translated expression: its type, its term, and when it fails to evaluate."""

    shape: Shape | None
    """None if it always fails."""
    term: Term
    fails: Term
    absent: Term
    """If it fails, whether the first failure is an attribute that is not there."""
    items: "Sequence[Value] | None" = None
    """The items of a set literal. Equalities are far cheaper for the solver than sets."""


class Expressions:
    """Translates Cedar expressions into terms over the variables of one `Space`."""

    def __init__(self, space: Space, config: Config) -> None:
        self.space = space
        self.terms = space.terms
        self._config = config

    def value(self, expr: Expr) -> Value:
        terms = self.terms
        name, body = operator(expr)
        if (path := path_of(expr)) is not None:
            return self._read(path)
        if name == "has":
            return self._has(body)
        if name in ("Value", "Var"):
            return self._constant(body) if name == "Value" else self._variable(body)
        if name in ("decimal", "datetime", "duration") and isinstance(body[0].get("Value"), str):
            return self._total(Shape(name), terms.constant(number_of(name, body[0]["Value"])))  # type: ignore[arg-type]
        if name in ("&&", "||", "if-then-else"):
            test, *rest = map(self.value, children(expr))
            if name == "&&":
                return self._choose(test, rest[0], self._total(BOOL, terms.false))
            if name == "||":
                return self._choose(test, self._total(BOOL, terms.true), rest[0])
            return self._choose(test, *rest)
        if name == "." and "Record" in body["left"]:
            fields = {key: self.value(part) for key, part in sorted(body["left"]["Record"].items())}
            return self._in_order(list(fields.values()), fields[body["attr"]])
        parts = [self.value(part) for part in (children(expr) if name != "Record" else [body[k] for k in sorted(body)])]
        if any(part.shape is None for part in parts):
            return self._in_order(parts, Value(None, terms.false, terms.true, terms.false))
        return self._in_order(parts, self._apply(name, body, parts))

    def is_in(self, entity: Term, group: Term) -> Term:
        terms = self.terms
        through_a_role = (
            terms.all(terms.equal(group, terms.constant(f"Role::{role}")), self.space.has_role(role, self._config))
            for role in sorted(self._config.roles)
        )
        is_principal = terms.equal(entity, self._variable("principal").term)
        return terms.any(terms.equal(entity, group), terms.all(is_principal, terms.any(*through_a_role)))

    def _apply(self, name: str, body: Expr, parts: list[Value]) -> Value:
        terms = self.terms
        given = [part.term for part in parts]
        if name in _SUMS:
            return self._bounded(_SUMS[name][1], terms(_SUMS[name][0], *given))
        if name in ("toDate", "toTime"):
            time = terms("INTS_MODULUS", given[0], terms.constant(DAY))
            if name == "toTime":
                return self._total(DURATION, time)
            return self._bounded(DATETIME, terms("SUB", given[0], time))
        if name in _PARTS:  # Cedar rounds toward zero.
            whole = terms("INTS_DIVISION", terms("ABS", given[0]), terms.constant(UNITS[_PARTS[name]]))
            return self._total(LONG, terms.choose(terms("LT", given[0], terms.constant(0)), terms("NEG", whole), whole))
        if name == "Set" and parts:
            _require_same_type(*(part.shape for part in parts))
            whole = terms.set_of(given[0].getSort(), given)
            return replace(self._total(Shape("set", item=parts[0].shape), whole), items=parts)
        if name == "Record":
            shape = Shape(
                "record", fields={key: part.shape or BOOL for key, part in zip(sorted(body), parts, strict=True)}
            )
            return self._total(shape, terms.manager.mkTuple([terms("SET_SINGLETON", each) for each in given]))
        return self._total(BOOL, self._test(name, body, parts))

    def _test(self, name: str, body: Expr, parts: list[Value]) -> Term:
        if not parts:
            raise Undecided(f"`{name}` is not translated")
        terms = self.terms
        first, last = parts[0], parts[-1]
        if first.shape is None or last.shape is None:
            raise Undecided(f"`{name}` is not translated")
        match name:
            case "!":
                return terms.no(first.term)
            case "==" | "!=":
                _require_same_type(first.shape, last.shape)
                same = terms.equal(first.term, last.term)
                return same if name == "==" else terms.no(same)
            case _ if name in _ORDERS:
                _require_same_type(first.shape, last.shape)
                return terms(_ORDERS[name], first.term, last.term)
            case "like":
                return self._like(first.term, body["pattern"])
            case "isEmpty":
                return terms.equal(first.term, terms.manager.mkEmptySet(first.term.getSort()))
            case "contains":
                _require_same_type(first.shape.item, last.shape)
                return self._contains(first, last.term)
            case "containsAll" | "containsAny":
                _require_same_type(first.shape, last.shape)
                return self._overlap(name, first, last)
            case "in" | "is" if first.shape is ENTITY:
                is_kind = terms("STRING_PREFIX", terms.constant(f"{body.get('entity_type')}::"), first.term)
                groups = [last] if last.shape is ENTITY else last.items
                if groups is None:
                    raise Undecided("`in` is translated only for entities that are written out")
                within = terms.any(*(self.is_in(first.term, group.term) for group in groups))
                return terms.all(is_kind if name == "is" else terms.true, within if len(parts) > 1 else terms.true)
        raise Undecided(f"`{name}` is not translated here")

    def _contains(self, whole: Value, item: Term) -> Term:
        if whole.items is None:
            return self.terms("SET_MEMBER", item, whole.term)
        return self.terms.any(*(self.terms.equal(item, each.term) for each in whole.items))

    def _overlap(self, name: str, one: Value, other: Value) -> Term:
        terms = self.terms
        if name == "containsAll":
            if other.items is None:
                return terms("SET_SUBSET", other.term, one.term)
            return terms.all(*(self._contains(one, each.term) for each in other.items))
        one, other = (one, other) if other.items is not None else (other, one)
        if other.items is not None:
            return terms.any(*(self._contains(one, each.term) for each in other.items))
        return terms.no(
            terms.equal(terms("SET_INTER", one.term, other.term), terms.manager.mkEmptySet(one.term.getSort()))
        )

    def _like(self, text: Term, pattern: Sequence[Expr | str]) -> Term:
        terms = self.terms
        pieces = [""]  # The literal text between the wildcards.
        for part in pattern:
            if isinstance(part, str):
                pieces.append("")
            else:
                pieces[-1] += part["Literal"]
        if len(pieces) == 1:
            return terms.equal(text, terms.constant(pieces[0]))
        literal = [terms("STRING_TO_REGEXP", terms.constant(piece)) for piece in pieces]
        joined = [each for piece in literal for each in (terms.manager.mkRegexpAll(), piece)][1:]
        return terms("STRING_IN_REGEXP", text, terms("REGEXP_CONCAT", *joined))

    def _read(self, path: Path) -> Value:
        terms = self.terms
        slot = self.space.slot(path)
        if slot is None or slot.shape.kind == "any":  # An `any` that is there is unknown, and is never evaluated.
            return Value(None, terms.false, terms.true, terms.true)
        if not path:
            raise Undecided("`context` as a whole is not translated")
        term = slot.value
        if term is None:
            fields = [self._read((*path, name)) for name in sorted(slot.shape.fields)]
            if any(field.shape is None for field in fields):
                raise Undecided(f"`{spell(path)}` has a field with no type")
            parts = [
                terms.choose(f.fails, terms.set_of(f.term.getSort()), terms("SET_SINGLETON", f.term)) for f in fields
            ]
            term = terms.manager.mkTuple(parts)
        return Value(slot.shape, term, terms.no(slot.present), terms.true)

    def _has(self, body: Expr) -> Value:
        terms = self.terms
        path = path_of(body["left"])
        if path is None:
            raise Undecided("`has` is translated only for `context` and its fields")
        names = body["attr"] if isinstance(body["attr"], list) else [body["attr"]]
        holder, slot = self.space.slot(path), self.space.slot((*path, *names))
        return Value(
            BOOL, slot.present if slot else terms.false, terms.no(holder.present) if holder else terms.true, terms.true
        )

    def _constant(self, value: object) -> Value:
        if isinstance(value, dict) and "__entity" in value:
            return self._total(ENTITY, self.terms.constant("{type}::{id}".format(**value["__entity"])))
        if not isinstance(value, bool | int | str):
            raise Undecided("a literal is not translated")
        return self._total({bool: BOOL, int: LONG, str: STRING}[type(value)], self.terms.constant(value))

    def _variable(self, name: str) -> Value:
        terms, space = self.terms, self.space
        kind, term = {
            "principal": ("Principal", space.principal),
            "action": ("Action", terms.constant(space.action)),
            "resource": ("Server", space.server),
        }[name]
        if term.isStringValue():
            return self._total(ENTITY, terms.constant(f"{kind}::{term.getStringValue()}"))
        return self._total(ENTITY, terms("STRING_CONCAT", terms.constant(f"{kind}::"), term))

    def _choose(self, test: Value, *branches: Value) -> Value:
        terms = self.terms
        then, otherwise = branches
        live = [each for each in branches if each.shape is not None]
        _require_same_type(*(each.shape for each in live))
        term = terms.choose(test.term, then.term, otherwise.term) if len(live) == 2 else (live or branches)[0].term
        fails = terms.choose(test.term, then.fails, otherwise.fails)
        absent = terms.choose(test.term, then.absent, otherwise.absent)
        return self._in_order([test], Value(live[0].shape if live else None, term, fails, absent))

    def _in_order(self, parts: Sequence[Value], result: Value) -> Value:
        """Cedar evaluates from the left, and stops at the first failure."""
        fails, absent = result.fails, result.absent
        for part in reversed(parts):
            fails = self.terms.any(part.fails, fails)
            absent = self.terms.choose(part.fails, part.absent, absent)
        return replace(result, fails=fails, absent=absent)

    def _total(self, shape: Shape, term: Term) -> Value:
        """A value that never fails to evaluate."""
        return Value(shape, term, self.terms.false, self.terms.false)

    def _bounded(self, shape: Shape, term: Term) -> Value:
        """A number that fails to evaluate if it overflows 64 bits."""
        return Value(shape, term, self.terms.no(self.terms.between(LOW, term, HIGH)), self.terms.false)


def type_of(shape: Shape | None) -> object:
    if shape is None or shape is ENTITY:
        return shape and "entity"
    return shape.kind, type_of(shape.item), sorted((name, type_of(field)) for name, field in shape.fields.items())


def _require_same_type(*shapes: Shape | None) -> None:
    if any(type_of(shape) != type_of(shapes[0]) for shape in shapes):
        raise Undecided("it compares values of different types")
