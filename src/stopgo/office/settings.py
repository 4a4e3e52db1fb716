"""The tables of stopgo.toml that declare a company's things. docs/records.md and docs/forms.md explain each setting."""

from collections.abc import Sequence
from datetime import date
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from stopgo.facts.windows import Across, Period

Names = str | list[str]
Medium = Literal["mail", "chat", "ticket", "event", "document"]
FieldType = Literal[
    "text", "address", "integer", "number", "money", "boolean", "date", "time", "days", "business days", "weekday",
    "clock", "is business day", "length",
]  # fmt: skip
Operands = Annotated[list[str], Meta(min_length=2)]
OPERATIONS = ("plus", "minus", "times", "percent")
Days = Annotated[int, Meta(gt=0, le=36_600)]


def listed(names: str | Sequence[str] | None) -> list[str]:
    """A setting that takes one name or several, as a list."""
    return [names] if isinstance(names, str) else list(names or ())


class Field(Struct, frozen=True, forbid_unknown_fields=True):
    """One typed value of a record, an action or a form. A bare string stands for a text in that column or path."""

    column: Names | None = None
    path: Names | None = None
    type: FieldType = "text"
    record: str | None = None
    """The value is the key, or an alias, of such a record."""
    pattern: str | None = None
    """Only the part that this matches is the value, or its first group."""
    split: str | None = None
    """The value is a list, with this between its items."""
    empty: Any = None
    """The value of an empty cell. Without it, a rule that reads one fires."""
    collect: str | None = None
    """`RECORD.FIELD`: that field of each record whose link `by` leads here, or that an item of `each` names."""
    each: str | None = None
    plus: Operands | None = None
    minus: Operands | None = None
    times: Operands | None = None
    percent: Operands | None = None
    total: str | None = None
    count: bool = False
    after: str | None = None
    by: Names = []
    per: Period | None = None
    days: Days | None = None
    across: Across | None = None

    @property
    def sources(self) -> list[str]:
        return listed(self.column or self.path)

    @property
    def own_sources(self) -> list[str]:
        """The columns or paths that it reads itself. One in braces is another field, or a path through links."""
        return [self.each] if self.each else [each for each in self.sources if not each.startswith("{")]

    @property
    def operation(self) -> tuple[str, list[str]] | None:
        """The arithmetic that gives it, and the paths or numbers that this is done on."""
        return next(((name, getattr(self, name)) for name in OPERATIONS if getattr(self, name)), None)

    @property
    def is_running(self) -> bool:
        """Whether the gate works it out from the ledger."""
        return bool(self.total or self.count or self.after)

    @property
    def is_set(self) -> bool:
        has_many = self.split or self.collect or any("*" in path.split(".") for path in listed(self.path))
        return bool(has_many) and self.type != "length"


def number_type(field: Field) -> FieldType:
    """The type of a field that is calculated."""
    return "integer" if field.type == "integer" else "number"


def field_of(given: str | Field) -> Field:
    return Field(path=given) if isinstance(given, str) else given


class Cited(Struct, frozen=True, kw_only=True):
    """What every declaration that generates rules may say about them."""

    cite: str | None = None
    advice: str | None = None
    defer: bool | str = False
    """A breach goes to a person, of this group if one is named, and is not denied."""
    observe: bool = False


class Contract(Cited, frozen=True):
    """One line of a record's `contract`."""

    id: str | None = None
    read_only: bool = False
    append_only: bool = False
    keep_rows: bool = False
    keep_formulas: bool = False
    writable: list[str] | None = None
    frozen_when: dict[str, Names] | None = None
    but: list[str] = []
    """The fields of a frozen row that may still change."""
    unique: list[str] | None = None
    required: list[str] | None = None
    allowed: dict[str, list[str]] | None = None
    transitions: dict[str, dict[str, list[str]]] | None = None


class RecordSettings(Struct, frozen=True):
    """`[records.NAME]`: a kind of thing that lies in the rows of a table, or behind a lookup tool."""

    key: Names
    table: str | None = None
    sheet: str | None = None
    lookup: str | None = None
    arguments: dict[str, Any] | None = None
    items: str | None = None
    """Where the lookup is a search: the path of its list of hits."""
    pattern: str | None = None
    aliases: list[str] = []
    skip: Names = []
    """Patterns for the key, or else the first cell, of rows that are no records, such as totals."""
    repeats: Literal["unclear", "last"] = "unclear"
    optional: bool = False
    private: bool = False
    fields: dict[str, str | Field] = {}
    contract: list[Contract] = []

    @property
    def slot(self) -> str | None:
        """The part of the key that stands in each file's name, and in no column."""
        return next((part for part in listed(self.key) if f"{{{part}}}" in (self.table or "")), None)

    @property
    def key_columns(self) -> list[str]:
        return [part for part in listed(self.key) if part != self.slot]

    @property
    def file_pattern(self) -> str:
        table = self.table or ""
        return table.replace(f"{{{self.slot}}}", "*") if self.slot else table


class ActionSettings(Struct, frozen=True):
    """`[actions.NAME]`: what a call of some tools does, with facts from its arguments."""

    tools: Names
    each: Names | None = None
    fields: dict[str, str | Field] = {}


class FormSettings(Cited, frozen=True):
    """`[forms.NAME]`: a message, ticket or event with prescribed words."""

    text: Names | None = None
    subject: Names | None = None
    template: str | None = None
    """In place of `text`: the citation of the handbook's template."""
    starts: str | None = None
    ends: str | None = None
    placeholders: dict[str, str] = {}
    aliases: Names = []
    """What a report may call it, such as the template's number."""
    about: Names = []
    """Records that the form names anywhere, with no place of their own in it."""
    fields: dict[str, str | Field] = {}
    wording: Literal["exact", "free"] = "exact"
    medium: Medium | list[Medium] = []
    tools: Names = []
    to: Names | None = None
    copies: Names = "inside"
    once: bool | Literal["each recipient"] = False
    days: Days | None = None
    """With `once`: after this long, it may be sent again."""

    @property
    def texts(self) -> list[str]:
        """Each wording of its subject and of its body."""
        return [*listed(self.subject), *listed(self.text)]


class SignoffSettings(Cited, frozen=True, kw_only=True):
    """`[signoffs.NAME]`: who may approve a record, in which words, and where."""

    record: str
    by: Names
    approves: Names = []
    refuses: Names = []
    where: Names = field(default_factory=lambda: ["mail", "chat"])
    required_for: Names = []
    when: str | None = None
    thread: bool = False
    """Whether a reply counts for the record that its thread's first post names."""
    count: Annotated[int, Meta(ge=1, le=100)] = 1
    """How many different people must sign."""


class HoldSettings(Cited, frozen=True):
    """`[holds.NAME]`: what puts a record, or else the sender of a message, on hold."""

    record: str | None = None
    when: dict[str, Names] | None = None
    starts: Names = []
    by: Names = "*"
    ends: Names = []
    ended_by: Names = []
    where: Names = field(default_factory=lambda: ["mail", "chat"])
    stops: Names | None = None


class RecipientSettings(Cited, frozen=True):
    """`[recipients.NAME]`: a channel or a person that gets only certain forms."""

    forms: list[str] = []


class DirectorySettings(Struct, frozen=True):
    """`[directory]`: who is inside the company, who the agent is, and named groups of people and channels."""

    inside: list[str] = []
    agent: list[str] = []
    groups: dict[str, list[str]] = {}
    planned: list[str] = []
    """Channels that do not exist yet, and that `check` is not to look for."""


class CalendarSettings(Struct, frozen=True):
    """`[calendar]`: which days are business days, and how the company writes dates."""

    country: str | None = None
    subdivision: str | None = None
    holidays: list[date] = []
    weekend: list[Literal["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]] = field(
        default_factory=lambda: ["Saturday", "Sunday"]
    )
    date_order: Literal["dmy", "mdy"] | None = None


class Start(Struct, frozen=True, forbid_unknown_fields=True):
    """What starts a procedure: an `action` of the agent, a record's `state`, or else an item in `where`."""

    action: str | None = None
    state: str | None = None
    where: Names = []
    says: Names = []
    by: Names = "*"
    days: Days = 30
    """An item that is older starts nothing."""
    when: str | None = None

    @property
    def is_item(self) -> bool:
        return self.action is None and self.state is None


class StepSettings(Struct, frozen=True):
    """One step of a procedure. It is a `form` or a message `to` someone, a `row`, a `state`, a `file` or a `call`."""

    form: Names = []
    to: Names = []
    says: Names = []
    drafts: bool = False
    """A draft that this run saved is enough."""
    row: str | None = None
    state: str | None = None
    file: Names = []
    call: Names = []
    when: str | None = None
    unless: str | None = None
    after: Names = []
    within: Days | None = None
    exit: bool | str | None = None
    cite: str | None = None
    advice: str | None = None

    @property
    def kinds(self) -> list[str]:
        """Which of the kinds of step it gives. A sound one gives exactly one."""
        given = {"message": self.form or self.to, "row": self.row, "state": self.state, "file": self.file}
        return [kind for kind, value in (given | {"call": self.call}).items() if value]


class ProcedureSettings(Struct, frozen=True):
    """`[procedures.NAME]`: steps that are owed for a record, once something has started them."""

    start: Start | list[Start]
    steps: dict[str, StepSettings]
    record: str | None = None
    unless: str | None = None
    queue: str | None = None
    """The name by which a run's scope takes on its waiting work. Without one, that is its own name."""
    since: str | None = None
    """The record's date from which `within` counts, in place of the day on which the procedure started."""
    exit: bool | str = True
    """Whether the agent may hand a step over, or the reviewers to whom it does so."""
    cite: str | None = None
    observe: bool = False

    @property
    def starts(self) -> list[Start]:
        return self.start if isinstance(self.start, list) else [self.start]
