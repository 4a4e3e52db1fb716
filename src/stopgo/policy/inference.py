"""Infers the types that a schema leaves open, from how the rules use the values.

A value that turns out to have another type makes the rule error, which denies.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from stopgo.core.rules import Expr, Rule, children, condition, operator, path_of
from stopgo.core.shapes import ANY, Path, Shape, shape_at

_BOOL = Shape("bool")
_LONG = Shape("long")
_STRING = Shape("string")
_DECIMAL = Shape("decimal")
_DATETIME = Shape("datetime")
_DURATION = Shape("duration")
_LITERALS: dict[type, Shape] = {bool: _BOOL, int: _LONG, str: _STRING}
_SIGNATURES: dict[str, tuple[tuple[Shape, ...], Shape]] = {
    **dict.fromkeys(("&&", "||", "!"), ((_BOOL, _BOOL), _BOOL)),
    **dict.fromkeys(("+", "-", "*", "neg"), ((_LONG, _LONG), _LONG)),
    **dict.fromkeys(
        ("lessThan", "lessThanOrEqual", "greaterThan", "greaterThanOrEqual"), ((_DECIMAL, _DECIMAL), _BOOL)
    ),
    **dict.fromkeys(("toDays", "toHours", "toMinutes", "toSeconds", "toMilliseconds"), ((_DURATION,), _LONG)),
    "like": ((_STRING,), _BOOL),
    "isEmpty": ((Shape("set", item=ANY),), _BOOL),
    "decimal": ((_STRING,), _DECIMAL),
    "datetime": ((_STRING,), _DATETIME),
    "duration": ((_STRING,), _DURATION),
    "offset": ((_DATETIME, _DURATION), _DATETIME),
    "durationSince": ((_DATETIME, _DATETIME), _DURATION),
    "toDate": ((_DATETIME,), _DATETIME),
    "toTime": ((_DATETIME,), _DURATION),
}
_GUESSES = {
    **dict.fromkeys(("==", "!="), _STRING),
    **dict.fromkeys(("<", "<=", ">", ">="), _LONG),
    **dict.fromkeys(("containsAll", "containsAny"), Shape("set", item=_STRING)),
}
"""Operators whose two sides have one type, and the type to take when nothing says which."""


def refine(context: Shape, rules: Iterable[Rule]) -> Shape:
    """The type of `context`, with its open parts filled in."""
    ordered = sorted(rules, key=lambda rule: (rule.observed, rule.id))
    inference = _Inference(context)
    # The second pass settles comparisons of two untyped values, once the first has learnt all it can.
    for guess in (False, True):
        for rule in ordered:
            inference.expect(condition(rule.tree), _BOOL, guess)
    uses = [use for rule in ordered for use in rule.uses]
    for use in uses:
        if use.path[:1] == ("length",):
            inference.learn(("input", *use.path[1:]), ANY if use.how == "has" else Shape("set", item=ANY))
        inference.learn(use.path, ANY)
    for rule in ordered:
        for path in (rule.stakes, rule.per):
            if isinstance(path, tuple):
                inference.learn(path, ANY)
    return inference.context


class _Inference:
    """The type of `context` as it is learnt, one expression at a time."""

    def __init__(self, context: Shape) -> None:
        self.context = context

    def learn(self, path: Path, shape: Shape) -> None:
        self.context = _merge(self.context, path, shape)

    def expect(self, expr: Expr, shape: Shape | None, guess: bool) -> None:
        """Learn from the fact that `expr` has type `shape`. With `guess`, pick a type where nothing says which."""
        if (path := path_of(expr)) is not None:
            self.learn(path, shape or ANY)
            return
        name = operator(expr)[0]
        parts = children(expr)
        wanted: Iterable[Shape | None] = [None] * len(parts)
        if name in _SIGNATURES:
            wanted = _SIGNATURES[name][0]
        elif name == "if-then-else":
            wanted = (_BOOL, shape, shape)
        elif name == "Set":
            wanted = [shape and shape.item] * len(parts)
        elif name in _GUESSES:
            known = sorted(filter(None, map(self._type_of, parts)), key=lambda found: found.dated)
            fallback = _GUESSES[name] if guess else None
            wanted = [known[0] if known else fallback] * 2
        elif name == "contains":
            container = self._type_of(parts[0])
            item = (container and container.item) or self._type_of(parts[1]) or (_STRING if guess else None)
            wanted = (item and Shape("set", item=item), item)
        for part, part_shape in zip(parts, wanted, strict=False):
            self.expect(part, part_shape, guess)

    def _type_of(self, expr: Expr) -> Shape | None:
        name, body = operator(expr)
        if (path := path_of(expr)) is not None:
            shape = _LONG if path[:1] == ("length",) else shape_at(self.context, path)
            return None if shape is None or (shape.item or shape).kind == "any" else shape
        if name == "Value":
            return _LITERALS.get(type(body))
        if name == "Set":
            item = next(filter(None, map(self._type_of, body)), None)
            return item and Shape("set", item=item)
        if name == "Record":
            return Shape("record", fields={key: self._type_of(part) or ANY for key, part in body.items()})
        if name == "if-then-else":
            return self._type_of(body["then"]) or self._type_of(body["else"])
        return _SIGNATURES[name][1] if name in _SIGNATURES else None


def _merge(base: Shape, path: Path, leaf: Shape) -> Shape:
    """`base`, with `leaf` at `path` wherever it had left that open."""
    if path:
        if base.kind == "any":
            base = replace(base, kind="record")
        if base.kind != "record" or (path[0] not in base.fields and not base.free):
            return base
        field = _merge(base.fields.get(path[0], ANY), path[1:], leaf)
        return replace(base, fields={**base.fields, path[0]: field})
    if base.kind == "any":
        return replace(base, kind=leaf.kind, item=leaf.item, fields=leaf.fields)
    if base.dated and leaf.kind == "datetime":
        return replace(base, kind="datetime", dated=False)
    if base.item and leaf.item:
        return replace(base, item=_merge(base.item, (), leaf.item))
    return base
