"""The actions that `[actions]` declares for a tool's call."""

from collections.abc import Iterator, Mapping

from stopgo.core.errors import Unclear
from stopgo.core.values import Action, Call
from stopgo.office.facts import ActionBuilder, Facts, fields_of
from stopgo.office.mentions import touch_action
from stopgo.office.records import Values
from stopgo.office.values import at_path

EACH = "each"


def call_actions(builder: ActionBuilder, name: str, call: Call) -> Iterator[Action]:
    """One action, or with `each` one for every item of that list."""
    settings = builder.systems.company.actions[name]
    sources: list[Mapping[str, object]] = [call.arguments]
    if settings.each:
        items = at_path(call.arguments, settings.each)
        if not isinstance(items, list | None):
            raise Unclear(f"`{settings.each}` is not a list.")
        sources = [{**call.arguments, EACH: item} for item in items or ()]
    for source in sources:
        values = Values(builder.systems.records, settings.fields, source)
        links = [values.link(field) for field, each in values.fields.items() if each.record]
        about = " for ".join([f"`{name}`", *(str(link) for link in links if link.key)])
        yield from builder.build(name, about, Facts({"tool": call.tool}, fields_of(values)))
        for link in (link for link in links if link.key):
            yield from touch_action(builder, link, "call")
