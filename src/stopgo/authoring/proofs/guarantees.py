"""What the gate's check of types guarantees about a value. A proof may assume this, and no more."""

from collections.abc import Iterator

from msgspec.structs import replace

from stopgo.core.context import relaxed
from stopgo.core.shapes import ANY, Path, Shape
from stopgo.policy.arguments import arguments_read
from stopgo.policy.compiled import Policy
from stopgo.policy.tools import METHODS

OTHER_KEY = "unlisted"
"""In an example, stands for any key that the schema does not list."""


def checked_input(policy: Policy, tool: str) -> Shape:
    """The type that `Policy.judged_input` holds a call to. An argument that nothing reads may be anything."""
    shape = policy.input_of(tool)
    if policy.is_function(tool) or tool in METHODS:
        return shape
    return relaxed(shape, arguments_read(policy, tool, policy.routes_for(tool)))


def checked_only_by(strict: Shape, lax: Shape, path: Path) -> Iterator[Path]:
    """The places where `strict` may refuse a value that `lax` takes. It may name too many, and never too few."""
    if strict == lax or replace(strict, default=None) == ANY:
        return
    if strict.kind != "record" or lax.kind != "record" or strict.options or lax.options or strict.choices:
        yield path
        return
    if lax.nullable and not strict.nullable:
        yield path
    if strict.closed and not (lax.closed and lax.fields.keys() <= strict.fields.keys()):
        yield (*path, OTHER_KEY)
    for name, field in strict.fields.items():
        if name in strict.required and name not in lax.required:
            yield (*path, name)
        else:
            yield from checked_only_by(field, field_of(lax, name), (*path, name))


def field_of(record: Shape, name: str) -> Shape:
    """An option of a union that does not list the field takes any value for it, unless it is closed."""
    if record.options:
        possible = [each for each in record.options if name in each.fields or not each.closed]
        return _one_of([field_of(each, name) for each in possible])
    return record.fields.get(name, ANY)


def item_of(items: Shape) -> Shape:
    return _one_of([item_of(each) for each in items.options]) if items.options else items.item or ANY


def is_always_there(record: Shape, name: str) -> bool:
    """Whether the field is required or has a default, in every option of a union."""
    if record.options:
        return all(is_always_there(each, name) for each in record.options)
    return name in record.required or field_of(record, name).default is not None


def choices_of(checked: Shape, read_as: Shape) -> list[str | int]:
    """The only values that the shape allows. Empty if it does not list them."""
    if checked.options:
        listed = [choices_of(each, read_as) for each in checked.options]
        return [value for each in listed for value in each] if all(listed) else []
    values = [value for value in checked.choices or () if value is not None]
    wanted = {"string": str, "long": int}.get(read_as.kind)
    return values if all(type(value) is wanted for value in values) else []


def can_hold_a_gap(item: Shape) -> bool:
    """A list with a null in it, or an object with keys of its own, is unknown to a rule."""
    return item.nullable or has_gaps_inside(item)


def has_gaps_inside(shape: Shape) -> bool:
    if shape.options:
        return any(map(has_gaps_inside, shape.options))
    if shape.kind == "record":
        return not shape.closed or any(map(has_gaps_inside, shape.fields.values()))
    return shape.kind == "any" or (shape.kind == "set" and can_hold_a_gap(item_of(shape)))


def _one_of(options: list[Shape]) -> Shape:
    if len(options) <= 1 or ANY in options:
        return options[0] if len(options) == 1 else ANY
    return Shape("any", nullable=any(each.nullable for each in options), options=tuple(options))
