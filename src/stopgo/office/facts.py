"""An action's facts. Each is worked out only if a rule reads it, and is unknown by itself if that fails."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

from stopgo.core.context import Wanted
from stopgo.core.errors import Unclear, Unknown
from stopgo.core.plain import plain
from stopgo.core.text import visible
from stopgo.core.values import Action
from stopgo.office.calendar import WEEKDAYS
from stopgo.office.company import Systems
from stopgo.office.evidence import cause_of_hold
from stopgo.office.records import Record, Values
from stopgo.office.signoffs import Signoff, head_count, signoff_of
from stopgo.office.steps import StepCheck
from stopgo.office.words import phrase_of

Getter = Callable[[], Any]


@dataclass(frozen=True)
class Facts:
    """A group of facts. Those that are `given` cost nothing, so the ledger gets them even if no rule reads them."""

    given: Mapping[str, Any] = field(default_factory=dict)
    on_demand: Mapping[str, Getter] = field(default_factory=dict)
    is_private: bool = False


def fields_of(values: Values) -> dict[str, Getter]:
    return {
        name: partial(values.link if each.record else values.value, name)
        for name, each in values.fields.items()
        if not each.is_running
    }


class ActionBuilder:
    """Makes the actions of one call."""

    def __init__(self, systems: Systems) -> None:
        self.systems = systems
        self._company = systems.company
        self._unknown: dict[str, str] = {}
        self._notes: dict[str, str] = {}
        self._fact = ""
        """The one that is being worked out."""
        self._signoffs: dict[tuple[str, str], Signoff] = {}

    def gives(self, *names: str) -> bool:
        return any(name in self._company.wanted for name in names)

    def build(self, name: str, about: str, facts: Facts, advice: Mapping[str, str] | None = None) -> list[Action]:
        """The action, or nothing if no rule is about it."""
        if name not in self._company.wanted:
            return []
        return [self.with_facts(name, about, facts, self._company.wanted[name], advice)]

    def with_facts(
        self, name: str, about: str, facts: Facts, wanted: Wanted, advice: Mapping[str, str] | None = None
    ) -> Action:
        self._unknown, self._notes = {}, {}
        everything = Facts(facts.given, {"today": self._today, **facts.on_demand})
        found = self._resolve(everything, wanted, ())
        about = visible(f"{about}.")[:1000]
        return Action(name, "", found, self._unknown, about=about, notes=self._notes, advice=dict(advice or {}))

    def note(self, text: str) -> None:
        """Something that a rule which reads the present fact should also say, such as the cause of a hold."""
        self._notes[self._fact] = visible(f"{self._notes.get(self._fact, '')} {text}".strip())[:1000]

    def _resolve(self, facts: Facts, wanted: Wanted, path: tuple[str, ...]) -> dict[str, Any]:
        found = {}
        for name in (*facts.given, *(each for each in facts.on_demand if wanted is None or each in wanted)):
            self._fact = ".".join((*path, name))
            try:
                value = facts.given[name] if name in facts.given else facts.on_demand[name]()
                if isinstance(value, Record):
                    value = self._of_record(value)
                if isinstance(value, Facts):
                    # A rule that reads a whole group gets its plain facts, so that links cannot go on for ever.
                    below = (wanted or {}).get(name) or {}
                    value = self._resolve(value, below, (*path, name))
                found[name] = self._spelt(name, plain(value))
            except (Unknown, Unclear) as error:
                # The cause may quote the cell.
                is_hidden = facts.is_private and isinstance(error, Unclear)
                self._unknown[".".join((*path, name))] = "it cannot be read" if is_hidden else str(error).rstrip(".")
        return {name: value for name, value in found.items() if value is not None}

    def _spelt(self, name: str, value: Any) -> Any:
        """A text in the spelling that rules use for it, so that `on hold ` does not slip past "On Hold"."""
        spellings = self._company.spellings.get(name, ())
        if isinstance(value, list) and spellings:
            return [self._spelt(name, item) for item in value]
        if not spellings or not isinstance(value, str) or value in spellings or not phrase_of(value):
            return value
        return next((each for each in spellings if _is_same(each, value)), value)

    def _of_record(self, record: Record) -> Facts:
        on_demand: dict[str, Getter] = {
            **fields_of(record),
            "exists": lambda: record.exists,
            "written_by_agent": record.written_by_agent,
            "holds": partial(self._holds, record),
            "held": lambda: bool(self._holds(record)),
        }
        for name, settings in self._company.signoffs.items():
            if settings.record == record.kind:
                on_demand[name] = partial(self._signoff, name, record)
        for name, procedure in self._company.procedures.items():
            if procedure.record == record.kind:
                check = StepCheck(self.systems, record)
                steps = {each: partial(check.is_done, step) for each, step in procedure.steps.items() if not step.state}
                on_demand[name] = partial(Facts, {}, steps)
        return Facts({"key": record.key}, on_demand, record.settings.private)

    def _holds(self, record: Record) -> list[str]:
        found = []
        for name, settings in self._company.holds.items():
            if settings.record == record.kind and (cause := cause_of_hold(self.systems, settings, record)):
                self.note(f"The hold `{name}` on {record.kind} {record.key} comes from {cause}.")
                found.append(name)
        return found

    def _signoff(self, name: str, record: Record) -> Facts:
        if (name, record.key) not in self._signoffs:
            self._signoffs[name, record.key] = signoff_of(self.systems, self._company.signoffs[name], record)
        found = self._signoffs[name, record.key]
        if found.posts:
            self.note(f"For `{name}`, see {', '.join(map(str, found.posts[-5:]))}.")
        return Facts(
            {"signed": found.signed, "refused": found.refused, "wrote": found.wrote, "evidence": found.evidence},
            {"count": lambda: head_count(found.signed), "heard": lambda: head_count({*found.signed, *found.wrote})},
        )

    def _today(self) -> Facts:
        calendar = self._company.calendar
        day = cache(lambda: self.systems.world.today)
        return Facts(
            on_demand={
                "date": day,
                "weekday": lambda: WEEKDAYS[day().weekday()],
                "is_business_day": lambda: calendar.is_business_day(day()),
                "holiday": lambda: calendar.holiday_on(day()),
            }
        )


def _is_same(spelling: str, value: str) -> bool:
    """Case, spaces and what joins words do not count. A sign does, as in `A+` and `A-`."""
    return _squeezed(spelling) == _squeezed(value)


def _squeezed(text: str) -> str:
    words = phrase_of(text)
    signs = "".join(each for each in text.strip(" .") if each in "+<>=%#@") + "-" * text.strip().endswith("-")
    return " ".join(words) + signs
