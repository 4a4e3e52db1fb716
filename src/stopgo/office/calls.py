"""The actions that `[actions]` declares for a tool's call."""

from collections.abc import Iterator, Mapping
from itertools import zip_longest
from typing import Any

from stopgo.core.errors import Unclear
from stopgo.core.values import Action, Call
from stopgo.office.facts import ActionBuilder, Facts, fields_of
from stopgo.office.mentions import touch_action
from stopgo.office.records import Values
from stopgo.office.settings import listed
from stopgo.office.values import at_path

EACH = "each"


def call_actions(builder: ActionBuilder, name: str, call: Call) -> Iterator[Action]:
    """One action, or with `each` one for every item of that list."""
    settings = builder.systems.company.actions[name]
    sources: list[Mapping[str, object]] = [call.arguments]
    if settings.each:
        lists = [_list_at(call, path) for path in listed(settings.each)]
        # Where one list is shorter, its items are empty, so the rules that read them fire.
        items = lists[0] if isinstance(settings.each, str) else map(list, zip_longest(*lists))
        sources = [{**call.arguments, EACH: item} for item in items]
    for source in sources:
        values = Values(builder.systems.records, settings.fields, source)
        # A link that goes through another one costs a lookup, so it is followed only if a rule needs it.
        direct = (field for field, each in values.fields.items() if each.record and each.own_sources == each.sources)
        links = [values.link(field) for field in direct]
        about = " for ".join([f"`{name}`", *(str(link) for link in links if link.key)])
        yield from builder.build(name, about, Facts({"tool": call.tool}, fields_of(values)))
        for link in (link for link in links if link.key):
            yield from touch_action(builder, link, "call")


def _list_at(call: Call, path: str) -> list[Any]:
    items = at_path(call.arguments, path)
    if not isinstance(items, list | None):
        raise Unclear(f"`{path}` is not a list.")
    return items or []
