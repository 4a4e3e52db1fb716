"""The action `Finish.NAME`, which stands for one case of a procedure as the run ends."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from datetime import date, datetime
from typing import Any, TypeVar

import msgspec

from stopgo.core.context import Wanted
from stopgo.core.errors import Unclear, Unknown
from stopgo.core.plain import plain
from stopgo.core.values import Action
from stopgo.facts.duties import finish_of
from stopgo.ledger.duties import Case
from stopgo.office.company import Systems
from stopgo.office.evidence import Said
from stopgo.office.facts import ActionBuilder, Facts, Getter
from stopgo.office.records import Record
from stopgo.office.settings import listed
from stopgo.policy.tools import DEFAULT_SERVER

T = TypeVar("T")
_UNDATED = "the item has no date"


class CaseFacts:
    """The record and the item of a case, as the systems now have them."""

    def __init__(self, systems: Systems, case: Case, record: Record | None = None) -> None:
        self.case = case
        self.settings = systems.company.procedures[case.procedure]
        self.item = msgspec.convert(case.item, Said) if case.item else None
        self.record = record
        self._systems = systems
        kind = self.settings.record
        if record is None and kind and case.key is not None:
            has_parts = len(listed(systems.company.records[kind].key)) > 1
            self.record = systems.records.find(kind, case.key.split(" / ") if has_parts else [case.key])

    def action(self, given: Mapping[str, Any], wanted: Wanted = None) -> Action:
        """With `wanted`, only those facts are fetched, and not all that the steps' rules read."""
        own = {self.record.kind: self.record} if self.record else {}
        facts = Facts({**own, **given}, {"post": self._post})
        name = finish_of(self.case.procedure)
        wanted = self._systems.company.wanted[name] if wanted is None else wanted
        action = ActionBuilder(self._systems).with_facts(name, f"It is for {self.case.subject}", facts, wanted)
        return msgspec.structs.replace(action, server=DEFAULT_SERVER)

    def deadline(self, step: str) -> date | None:
        """The last day for a step that may outlive the run. Where the start is not known, the step is due at once."""
        within = self.settings.steps[step].within
        start = self.case.started
        if self.settings.since and self.record:
            start = None
            with suppress(Unclear, Unknown):
                start = self.record.at(self.settings.since.split("."))
        if isinstance(start, datetime):
            start = start.date()
        return self._systems.company.calendar.after(start, within) if within and start else None

    def _post(self) -> Facts:
        if self.item is None:
            raise Unknown("no item started this procedure")
        post = self.item.post
        given = {"author": self.item.author, "medium": self.item.medium, "channel": post.channel}
        calendar, world = self._systems.company.calendar, self._systems.world
        on_demand: dict[str, Getter] = {
            "subject": lambda: post.subject,
            "text": lambda: post.text or "",
            "folder": lambda: _known(post.folder, "the server does not say where it is filed"),
            "age": lambda: calendar.business_days(_known(self.case.started, _UNDATED), world.today),
            "days": lambda: (world.today - _known(self.case.started, _UNDATED)).days,
        }
        return Facts(given, on_demand)


def _known(value: T | None, why: str) -> T:
    if value is None:
        raise Unknown(why)
    return value


def stored(item: Said) -> dict[str, Any]:
    found: dict[str, Any] = plain(asdict(item))
    return found
