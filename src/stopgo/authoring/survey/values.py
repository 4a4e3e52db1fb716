"""What a survey found."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal

from stopgo.facts.messages.values import Channel, Person
from stopgo.office.settings import Contract, DirectorySettings, RecordSettings

DateOrder = Literal["dmy", "mdy"]


@dataclass(frozen=True)
class FoundContract:
    """A contract that today's data keeps."""

    contract: Contract
    evidence: str
    is_live: bool
    """Whether the evidence is strong enough to enforce it. Otherwise the data may keep it by chance."""


@dataclass(frozen=True)
class FoundRecord:
    """A table, or a family of tables, as a record. `settings.contract` holds only the live contracts."""

    name: str
    settings: RecordSettings
    files: tuple[str, ...]
    sheets: tuple[str, ...]
    rows: int
    columns: Mapping[str, str]
    """The header of each column, by its field's name."""
    values: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By field, the values of each column that has only a few, such as a status."""
    evidence: Mapping[str, str] = field(default_factory=dict)
    """By setting, such as `key` or `fields.amount`, why it is proposed."""
    contracts: tuple[FoundContract, ...] = ()
    held: Mapping[str, Collection[str]] = field(default_factory=dict, repr=False)
    """By field, each value that its column has. These may be personal, so they are never shown."""


@dataclass(frozen=True)
class Marker:
    """A label that several messages start with, such as `READY TO PAY`."""

    text: str
    places: Mapping[str, int]
    """How often it was seen in each `#channel`, in `direct` messages, or in `mail`."""


@dataclass(frozen=True)
class Unread:
    """A file, a sheet or a server that gave nothing, or only a part."""

    what: str
    cause: str


@dataclass(frozen=True)
class Survey:
    """What a company's workspace and servers hold."""

    records: tuple[FoundRecord, ...] = ()
    files: tuple[str, ...] = ()
    """Every file, from the workspace's root. Tables are included."""
    channels: tuple[Channel, ...] = ()
    people: tuple[Person, ...] = ()
    tools: tuple[str, ...] = ()
    directory: DirectorySettings = field(default_factory=DirectorySettings)
    outside: Mapping[str, int] = field(default_factory=dict)
    """How many of the latest mails came from each outside domain."""
    markers: tuple[Marker, ...] = ()
    date_order: DateOrder | None = None
    evidence: Mapping[str, str] = field(default_factory=dict)
    """By setting, such as `inside` or `date_order`, why it is proposed."""
    unread: tuple[Unread, ...] = ()
