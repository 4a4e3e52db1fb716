"""What a policy declares, compiled once; and the same company as one call finds it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from functools import cached_property

from stopgo.core.context import Wanted
from stopgo.core.rules import Rule
from stopgo.facts.duties import is_finish
from stopgo.facts.messages.service import Service
from stopgo.facts.world import World
from stopgo.office.calendar import Calendar
from stopgo.office.directory import Directory
from stopgo.office.records import Records
from stopgo.office.settings import (
    ActionSettings,
    DirectorySettings,
    FormSettings,
    HoldSettings,
    ProcedureSettings,
    RecipientSettings,
    RecordSettings,
    SignoffSettings,
    Start,
)
from stopgo.office.values import Converter


@dataclass(frozen=True)
class StartRule:
    """One way in which a procedure starts. Its condition is a Cedar rule, which stops nothing."""

    start: Start
    action: str
    condition: Rule
    path: str | None
    """Where the action's facts have the procedure's record. With none, its texts are searched for one."""

    @property
    def is_on_a_call(self) -> bool:
        return not is_finish(self.action)


@dataclass(frozen=True)
class Company:
    """The declarations of one policy, and what its rules read of them."""

    records: Mapping[str, RecordSettings]
    actions: Mapping[str, ActionSettings]
    forms: Mapping[str, FormSettings]
    signoffs: Mapping[str, SignoffSettings]
    holds: Mapping[str, HoldSettings]
    recipients: Mapping[str, RecipientSettings]
    procedures: Mapping[str, ProcedureSettings]
    starts: Mapping[str, Sequence[StartRule]]
    directory: DirectorySettings
    calendar: Calendar
    zone: tzinfo
    services: Sequence[Service]
    wanted: Mapping[str, Wanted]
    """The actions that are given, each with the facts that rules read. Nothing else is fetched."""
    spellings: Mapping[str, Sequence[str]]
    """By a field's name, the texts that rules compare it with."""


class Systems:
    """The company's tables, servers and people, for the length of one call."""

    def __init__(self, company: Company, world: World) -> None:
        self.company = company
        self.world = world
        self.directory = Directory(company.directory, company.services, world)
        converter = Converter(company.calendar, company.zone)
        self.records = Records(company.records, converter, world)

    @cached_property
    def records_after(self) -> Records:
        """As the staged changes would leave them."""
        return Records(self.company.records, self.records.converter, self.world, after=True)
