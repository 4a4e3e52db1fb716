"""What holds of every value that passes `conform`. A proof may assume this, and no more."""

from stopgo.core.shapes import ANY, Shape


def field_of(record: Shape, name: str) -> Shape:
    """An option of a union that does not list the field takes any value for it, unless it is closed."""
    if record.options:
        possible = [each for each in record.options if name in each.fields or not each.closed]
        return _one_of([field_of(each, name) for each in possible])
    return record.fields.get(name, ANY)


def item_of(items: Shape) -> Shape:
    return _one_of([item_of(each) for each in items.options]) if items.options else items.item or ANY


def is_always_there(record: Shape, name: str) -> bool:
    if record.options:
        return all(is_always_there(each, name) for each in record.options)
    return name in record.required or field_of(record, name).default is not None


def choices_of(checked: Shape, read_as: Shape) -> list[str | int]:
    """The only values that it can have. Empty if they are not listed."""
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
