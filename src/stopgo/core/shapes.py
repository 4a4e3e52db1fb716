"""The type of a value, and the check of a call's arguments against it."""

from typing import Any, Literal

from msgspec import Struct

from stopgo.core.jsonio import canonical, has_surrogate, is_number
from stopgo.core.text import brief

Kind = Literal["string", "long", "decimal", "bool", "datetime", "duration", "set", "record", "any"]
Path = tuple[str, ...]

RESERVED_WORDS = ("true", "false", "if", "then", "else", "in", "is", "like", "has", "__cedar")
KIND_NAMES: dict[Kind, str] = {
    "string": "a string",
    "long": "an integer",
    "decimal": "a number",
    "bool": "true or false",
    "datetime": "a date or time",
    "duration": "a duration",
    "set": "a list",
    "record": "an object",
    "any": "any value",
}
PLAIN_TYPES: dict[Kind, type] = {"string": str, "long": int, "bool": bool}
"""Most values have exactly one of these types, and take a fast path."""


class Shape(Struct, frozen=True):
    """The type of a value. It is read from a JSON Schema or a Python annotation, and gives the Cedar type."""

    kind: Kind
    nullable: bool = False
    item: "Shape | None" = None
    fields: "dict[str, Shape]" = {}
    required: frozenset[str] = frozenset()
    closed: bool = False
    """No key is allowed beyond `fields`."""
    free: bool = False
    """The schema leaves the type or the keys open, so they are taken from how rules use them."""
    dated: bool = False
    """A string that the schema says holds a date or time."""
    choices: tuple[Any, ...] | None = None
    default: Any = None
    options: "tuple[Shape, ...]" = ()
    """For a union: a value must fit one of these. The other fields describe what they share."""


ANY = Shape("any", nullable=True, free=True)


class Mismatch(ValueError):
    """An argument does not fit its tool's schema, or could be read in two ways."""


def spell(path: Path) -> str:
    """A path as Cedar spells it."""
    parts = (f".{name}" if is_plain_name(name) else f"[{brief(name, 80)}]" for name in path)
    return "".join(parts).removeprefix(".")


def is_plain_name(name: str) -> bool:
    """Whether Cedar takes the name after a dot."""
    return name.isascii() and name.isidentifier() and name not in RESERVED_WORDS


def shape_at(shape: Shape, path: Path) -> Shape | None:
    for name in path:
        if name not in shape.fields:
            return None
        shape = shape.fields[name]
    return shape


def conform(shape: Shape, value: Any, where: str = "") -> Any:
    """The value with defaults filled in. Raises Mismatch, naming the field."""
    if shape.kind == "record" and type(value) is dict and not shape.options and shape.choices is None:
        return _conform_record(shape, value, where)
    label = f"`{where}`" if where else "the arguments"
    if value is None:
        if not shape.nullable:
            raise Mismatch(f"{label} must be {KIND_NAMES[shape.kind]}, not null")
        return None
    if shape.options:
        problems = []
        for option in shape.options:
            try:
                return conform(option, value, where)
            except Mismatch as problem:
                problems.append(str(problem))
        raise Mismatch(", or ".join(list(dict.fromkeys(problems))[:3]))
    if not _fits(shape.kind, value):
        raise Mismatch(f"{label} must be {KIND_NAMES[shape.kind]}, not {brief(value, 60)}")
    if shape.choices is not None and canonical(value) not in map(canonical, shape.choices):
        raise Mismatch(f"{label} must be one of {brief(shape.choices)}, not {brief(value, 60)}")
    if isinstance(value, dict):
        return _conform_record(shape, value, where)
    if isinstance(value, list):
        return [conform(shape.item or ANY, item, f"{where}[{index}]") for index, item in enumerate(value)]
    if isinstance(value, str) and has_surrogate(value):
        raise Mismatch(f"{label} holds half of a surrogate pair, which is not text")
    return value


def _fits(kind: Kind, value: Any) -> bool:
    match kind:
        case "string" | "datetime" | "duration":
            return isinstance(value, str)
        case "long":
            return is_number(value) and value == int(value)
        case "decimal":
            return is_number(value)
        case "bool":
            return isinstance(value, bool)
        case "set":
            return isinstance(value, list)
        case "record":
            return isinstance(value, dict)
        case "any":
            return True


def _conform_record(shape: Shape, value: dict[str, Any], where: str) -> dict[str, Any]:
    def at(name: str) -> str:
        step = spell((name[:80],))
        return f"{where}.{step}" if where and not step.startswith("[") else where + step

    fields = shape.fields
    if not value.keys() <= fields.keys():
        # Some servers match keys whatever their case, and would read another value than we judged.
        seen = {fold(name): name for name in shape.fields}
        for name in (name for name in value if name not in fields):
            twin = seen.setdefault(fold(name), name)
            if twin != name:
                raise Mismatch(f"`{at(name)}` differs from `{at(twin)}` only in case")
            if shape.closed or has_surrogate(name):
                raise Mismatch(f"`{at(name)}` is not a known field")
    result = dict(value)
    for name, item in value.items():
        field = fields.get(name, ANY)
        kind = type(item)
        is_plain = kind is PLAIN_TYPES.get(field.kind) and not field.options and field.choices is None
        if not is_plain or (kind is str and not item.isascii()):
            result[name] = conform(field, item, at(name))
    for name, field in shape.fields.items():
        if name in result:
            continue
        if field.default is not None:
            result[name] = conform(field, field.default, at(name))
        elif name in shape.required:
            raise Mismatch(f"`{at(name)}` is missing")
    return result


def fold(name: str) -> str:
    """The name without case. Upper case comes first, since some servers compare that way."""
    return name.upper().casefold()
