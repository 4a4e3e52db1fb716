"""Read a whole list from a tool that gives it in pages, or say that it is unknown."""

from collections.abc import Mapping
from typing import Any

from stopgo.core import jsonio
from stopgo.core.errors import Unknown
from stopgo.facts.messages.values import Lookup

MAX_PAGES = 100
_ABSENT = object()


def pages(
    lookup: Lookup,
    tool: str,
    arguments: Mapping[str, Any],
    *,
    items: str,
    cursor: tuple[str, str] | None = None,
    page: str | None = None,
    total: str | None = None,
    size: str | None = None,
) -> list[Any]:
    """Every item of a list. `items` and `total` are dotted paths in a result.

    `cursor` is an argument and the path of its next value, `page` an argument that counts from 1, and `size`
    the argument that limits a page. Raises `Unknown` unless something shows that the list has ended.
    """
    if size is not None and size not in arguments:
        raise TypeError(f"`size` names `{size}`, which is not among the arguments.")
    found: dict[str, Any] = {}
    position: dict[str, Any] = {page: 1} if page else {}
    for number in range(1, MAX_PAGES + 1):
        result = lookup(tool, **{**arguments, **position})
        batch = _at(result, items)
        before = len(found)
        if not isinstance(batch, list):
            raise Unknown(f"`{tool}` gave no list at `{items}`")
        # Keyed by value, so that an item which slid onto the next page is not counted twice and hides no gap.
        found |= {jsonio.canonical(item): item for item in batch}
        expected = _at(result, total) if total else None
        if total and not isinstance(expected, int):
            raise Unknown(f"`{tool}` gave no count at `{total}`")
        following = _at(result, cursor[1]) if cursor else _ABSENT
        if cursor and following is not _ABSENT and following:
            position = {cursor[0]: following}
            continue
        if expected is not None:
            ended = len(found) >= expected
        elif page:
            ended = not batch  # A server may cap a page below the size that was asked for.
        else:
            ended = following is not _ABSENT or (size is not None and len(batch) < arguments[size])
        if ended:
            return list(found.values())
        if not page or len(found) == before:
            raise Unknown(f"`{tool}` may have given only a part of its list")
        position = {page: number + 1}
    raise Unknown(f"`{tool}` has over {MAX_PAGES} pages")


def offset_pages(
    lookup: Lookup, tool: str, arguments: Mapping[str, Any], *, items: str, offset: str, total: str
) -> list[Any]:
    """Every item of a list whose argument `offset` says how many items to skip."""
    received = 0

    def from_offset(tool: str, /, **asked: Any) -> Any:
        nonlocal received
        result = lookup(tool, **{**asked, offset: received})
        batch = _at(result, items)
        received += len(batch) if isinstance(batch, list) else 0
        return result

    return pages(from_offset, tool, arguments, items=items, page=offset, total=total)


def _at(value: Any, path: str) -> Any:
    for name in filter(None, path.split(".")):
        value = value.get(name, _ABSENT) if isinstance(value, Mapping) else _ABSENT
    return value
