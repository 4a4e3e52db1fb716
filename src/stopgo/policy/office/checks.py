"""Mistakes in the declarations, each with its line and its fix."""

import re
from collections.abc import Collection, Iterator, Mapping

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError, did_you_mean
from stopgo.core.shapes import is_plain_name
from stopgo.office.calendar import Calendar
from stopgo.office.directory import NOT, is_literal
from stopgo.office.forms import fields_of_form
from stopgo.office.settings import (
    Contract,
    Field,
    FormSettings,
    Names,
    ProcedureSettings,
    RecordSettings,
    field_of,
    listed,
)
from stopgo.office.steps import SENDER
from stopgo.office.tables import SLOT, fields_of_alias
from stopgo.office.templates import template_of
from stopgo.office.words import expression
from stopgo.policy.config import Config
from stopgo.policy.office.procedure_checks import Mistake, procedure_mistakes
from stopgo.policy.office.shapes import ACTION_FACTS, RECORD_FACTS, action_names
from stopgo.policy.problems import Problem
from stopgo.policy.toml import Keys, TomlFile

CONTRACT_KINDS = (
    "read_only", "append_only", "keep_rows", "keep_formulas", "writable", "frozen_when", "unique", "required",
    "allowed", "transitions",
)  # fmt: skip
_PLACES = ("mail", "chat", "ticket", "direct")


def check_declarations(config: Config, toml: TomlFile) -> list[Problem]:
    checker = _Checker(config)
    # Later checks rely on what the first ones hold.
    for stage in (checker.names, checker.records, checker.the_rest):
        if mistakes := list(stage()):
            return [toml.problem(keys, message) for keys, message in mistakes]
    return []


class _Checker:
    """Finds the mistakes in one policy's declarations."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._records = config.records

    def names(self) -> Iterator[Mistake]:
        config = self._config
        seen: set[str] = set()
        for table in ("records", "actions", "forms", "signoffs", "holds", "procedures"):
            for name in getattr(config, table):
                if not is_plain_name(name) or name in (*ACTION_FACTS, *RECORD_FACTS):
                    yield (table, name), f"A rule could not write `context.{name}` for this. Choose another name."
                elif name in seen:
                    yield (table, name), f"Two declarations are named `{name}`. Rename one."
                seen.add(name)
        for name, form in config.forms.items():
            if not form.text and not form.subject:
                yield ("forms", name), "A form needs a `text` or a `template`, a `subject`, or both."
            if not form.template and (form.starts or form.ends or form.placeholders):
                yield ("forms", name), "`starts`, `ends` and `placeholders` go with `template`."
            yield from _templates(("forms", name), form, ("text", "subject"))
        for name, signoff in config.signoffs.items():
            yield from _templates(("signoffs", name), signoff, ("approves", "refuses"))
        for name, hold in config.holds.items():
            yield from _templates(("holds", name), hold, ("starts", "ends"))
        yield from procedure_mistakes(config)

    def records(self) -> Iterator[Mistake]:
        for name, record in self._records.items():
            keys: Keys = ("records", name)
            if bool(record.table) == bool(record.lookup):
                yield keys, "Give a record either a `table` or a `lookup`."
            if not listed(record.key):
                yield (*keys, "key"), "Name the key's column, or the lookup's argument."
            for slot in (slot for value in (record.arguments or {}).values() for slot in SLOT.findall(str(value))):
                yield from _among((*keys, "arguments"), slot, listed(record.key), "part of the key")
            if record.lookup and record.contract:
                yield (*keys, "contract"), "A contract is about rows, so it needs a `table`. Write a rule instead."
            yield from _pattern((*keys, "pattern"), record.pattern)
            taken = {*RECORD_FACTS, *self._config.signoffs, *self._config.procedures}
            yield from self._fields(keys, {each: field_of(value) for each, value in record.fields.items()}, taken)
            typed = {each: field_of(value) for each, value in record.fields.items()}
            plain = [
                each for each, own in typed.items() if own.sources and own.sources == own.own_sources and not own.is_set
            ]
            for field in (field for alias in record.aliases for field in fields_of_alias(alias)):
                yield from _among((*keys, "aliases"), field, plain, f"field of `{name}` with one value of its own")

    def the_rest(self) -> Iterator[Mistake]:
        config = self._config
        for name, record in self._records.items():
            for number, contract in enumerate(record.contract):
                yield from self._contract(("records", name, "contract", number), record, contract)
        for name, action in config.actions.items():
            fields = {each: field_of(value) for each, value in action.fields.items()}
            yield from self._fields(("actions", name), fields, ACTION_FACTS)
        for name, form in config.forms.items():
            yield from self._form(("forms", name), form)
        yield from self._signoffs()
        yield from self._holds()
        for name, procedure in config.procedures.items():
            yield from self._procedure(("procedures", name), procedure)
        for name, recipient in config.recipients.items():
            yield from self._people(("recipients", name), name, {})
            for each in recipient.forms:
                yield from _among(("recipients", name, "forms"), each, config.forms, "form")
        yield from self._groups()
        try:
            _ = Calendar(config.calendar).public_holidays
        except StopgoError as error:
            yield ("calendar", "country"), str(error)

    def _fields(self, owner: Keys, fields: Mapping[str, Field], taken: Collection[str]) -> Iterator[Mistake]:
        for name, field in fields.items():
            keys = (*owner, "fields", name)
            if name in taken and name in (*self._config.signoffs, *self._config.procedures):
                yield (
                    keys,
                    f"A sign-off or a procedure is also named `{name}`, and is a fact of the record. Rename one.",
                )
            elif not is_plain_name(name) or name in taken:
                yield keys, f"`{name}` is stopgo's own, or is no name that a rule can write. Choose another."
            if field.record:
                yield from _among(keys, field.record, self._records, "record")
            if field.record and field.is_set:
                yield keys, "A link leads to one record. For a list of keys, use `each` under [actions]."
            yield from _pattern(keys, field.pattern)
            earlier = dict(list(fields.items())[: list(fields).index(name)])
            for path in (slot[1] for slot in map(SLOT.fullmatch, field.sources) if slot):
                yield from _among(keys, path.partition(".")[0], earlier, "field that is declared above this one")
                yield from self._path(keys, path, earlier) if path.partition(".")[0] in earlier else ()
            if field.is_running and owner[0] == "records":
                yield keys, "`total`, `count` and `after` count calls, so they belong to an action or a form."
            elif field.is_running:
                yield from self._running(keys, field, fields)
            elif field.operation:
                links = {each: other for each, other in fields.items() if other.record}
                for operand in (each for each in field.operation[1] if jsonio.numeral(each) is None):
                    if "." in operand:
                        yield from self._path(keys, operand, links)
                    else:
                        yield from _among(keys, operand, earlier, "field that is declared above this one")
            elif field.collect:
                yield from self._collected(keys, field, str(owner[1]))
            elif not field.sources and owner[0] != "forms":
                yield keys, f"Say where `{name}` is, with `column` or `path`."

    def _running(self, keys: Keys, field: Field, fields: Mapping[str, Field]) -> Iterator[Mistake]:
        values = {name: each for name, each in fields.items() if not (each.record or each.is_set or each.is_running)}
        for name in listed(field.by):
            yield from _among(keys, name, values, "field with a single value and no `record`")
        numbers = [name for name, each in values.items() if each.type in ("money", "number", "integer")]
        if field.total:
            yield from _among(keys, field.total, numbers, "field that is a number")
        if field.per and field.days:
            yield keys, "Give `days` for a rolling window or `per` for a calendar period, not both."

    def _collected(self, keys: Keys, field: Field, owner: str) -> Iterator[Mistake]:
        kind, _, name = (field.collect or "").partition(".")
        tables = {each: record for each, record in self._records.items() if record.table or field.each}
        yield from _among(keys, kind, tables, "record" if field.each else "record with a table")
        if kind in tables:
            others = {each: field_of(value) for each, value in tables[kind].fields.items()}
            values = ["key", *(each for each, other in others.items() if not other.record and not other.is_set)]
            yield from _among(keys, name, values, f"field of `{kind}` with a single value")
            links = [each for each, other in others.items() if other.record == owner]
            if not field.each:
                yield from _among(keys, "".join(listed(field.by)), links, f"link from `{kind}` to `{owner}` for `by`")

    def _contract(self, keys: Keys, record: RecordSettings, contract: Contract) -> Iterator[Mistake]:
        if not any(getattr(contract, kind) not in (None, False) for kind in CONTRACT_KINDS):
            yield keys, f"This contract says nothing. Give one of: {', '.join(CONTRACT_KINDS)}."
        if contract.but and not contract.frozen_when:
            yield keys, "`but` goes with `frozen_when`."
        for kind in ("frozen_when", "unique", "required", "allowed", "transitions"):
            if getattr(contract, kind) in ([], {}):
                yield keys, f"`{kind}` names no field."
        fields = {name: field_of(each) for name, each in record.fields.items()}
        for name in (*(contract.writable or ()), *contract.but, *(contract.unique or ()), *(contract.required or ())):
            yield from _among(keys, name, ["key", *fields], "field")
        texts = [name for name, each in fields.items() if each.type == "text" and not (each.record or each.is_set)]
        for name in (*(contract.frozen_when or ()), *(contract.allowed or ()), *(contract.transitions or ())):
            yield from _among(keys, name, texts, "field of text")

    def _form(self, keys: Keys, form: FormSettings) -> Iterator[Mistake]:
        fields = fields_of_form(form, list(self._records))
        yield from self._fields(keys, fields, ACTION_FACTS)
        slots = [slot for text in form.texts for slot in template_of(text).slots]
        for slot in slots:
            yield from self._path(
                (*keys, "text" if f"{slot}}}" in "".join(listed(form.text)) else "subject"), slot, fields
            )
        for name in listed(form.about):
            if not fields[name].record:
                yield from _among((*keys, "about"), name, self._records, "record")
        for name, field in fields.items():
            if name in form.fields and not (
                field.record or field.is_running or field.operation or field.sources != field.own_sources
            ):
                yield from _among((*keys, "fields", name), next(iter(field.sources), name), slots, "slot of this form")
        for setting in ("to", "copies"):
            yield from self._people((*keys, setting), getattr(form, setting), fields)

    def _signoffs(self) -> Iterator[Mistake]:
        for name, signoff in self._config.signoffs.items():
            keys: Keys = ("signoffs", name)
            yield from _among((*keys, "record"), signoff.record, self._records, "record")
            if signoff.record in self._records:
                own = {signoff.record: Field(record=signoff.record)}
                yield from self._people((*keys, "by"), signoff.by, own)
                yield from self._slots(keys, [*listed(signoff.approves), *listed(signoff.refuses)], own)
                yield from self._actions((*keys, "required_for"), signoff.required_for)
            yield from _places((*keys, "where"), signoff.where)

    def _holds(self) -> Iterator[Mistake]:
        for name, hold in self._config.holds.items():
            keys: Keys = ("holds", name)
            if not hold.starts and not (hold.when and hold.record):
                yield keys, "Say what starts the hold: `starts`, or `when` with a `record`."
            if bool(hold.ends) != bool(hold.ended_by):
                yield keys, "`ends` and `ended_by` go together: the words that end the hold, and who may say them."
            if hold.record and hold.record not in self._records:
                yield from _among((*keys, "record"), hold.record, self._records, "record")
                continue
            own = {hold.record: Field(record=hold.record)} if hold.record else {}
            for field in hold.when or ():
                yield from self._path((*keys, "when"), f"{hold.record}.{field}", own)
            for setting in ("by", "ended_by"):
                yield from self._people((*keys, setting), getattr(hold, setting), own)
            yield from self._slots(keys, listed(hold.ends), own)
            yield from self._actions((*keys, "stops"), hold.stops or [])
            yield from _places((*keys, "where"), hold.where)

    def _procedure(self, keys: Keys, procedure: ProcedureSettings) -> Iterator[Mistake]:
        if procedure.record and procedure.record not in self._records:
            yield from _among((*keys, "record"), procedure.record, self._records, "record")
            return
        own = {procedure.record: Field(record=procedure.record)} if procedure.record else {}
        if procedure.record and procedure.since:
            fields = {name: field_of(each) for name, each in self._records[procedure.record].fields.items()}
            dated = [name for name, each in fields.items() if each.type in ("date", "time")]
            yield from _among((*keys, "since"), procedure.since, dated, "field whose type is `date`")
        for start in procedure.starts:
            yield from _places((*keys, "start"), start.where)
            yield from self._people((*keys, "start"), start.by, {})
            yield from _templates((*keys, "start"), start, ("says",))
        for name, step in procedure.steps.items():
            at = (*keys, "steps", name)
            for form in listed(step.form):
                yield from _among(at, form, self._config.forms, "form")
            yield from _among(at, step.row, self._records, "record") if step.row else ()
            yield from self._people(at, [each for each in listed(step.to) if each != SENDER], own)
            yield from _templates(at, step, ("says",))
            for slot in (slot for pattern in listed(step.file) for slot in SLOT.findall(pattern)):
                yield from self._path(at, slot, own)

    def _groups(self) -> Iterator[Mistake]:
        groups = self._config.directory.groups
        for name, members in groups.items():
            keys = ("directory", "groups", name)
            if is_literal(name):
                yield keys, f"`{name}` already has a meaning. Give the group another name."
            for member in (each.removeprefix(NOT) for each in members):
                # Only an earlier group, so that none can hold itself.
                if not is_literal(member) or SLOT.fullmatch(member):
                    yield from _among(keys, member, list(groups)[: list(groups).index(name)], "earlier group")

    def _actions(self, keys: Keys, names: Names) -> Iterator[Mistake]:
        for name in listed(names):
            yield from _among(keys, name, action_names(self._config), "declared action")

    def _slots(self, keys: Keys, texts: list[str], fields: Mapping[str, Field]) -> Iterator[Mistake]:
        for slot in (slot for text in texts for slot in template_of(text).slots if "." in slot):
            yield from self._path(keys, slot, fields)

    def _people(self, keys: Keys, names: Names | None, fields: Mapping[str, Field]) -> Iterator[Mistake]:
        for name in (each.removeprefix(NOT) for each in listed(names)):
            if slot := SLOT.fullmatch(name):
                yield from self._path(keys, slot[1], fields)
            elif not is_literal(name) and name not in self._config.directory.groups:
                fix = "Write an address, #channel, title:TITLE, name:NAME, or a group of [directory.groups]."
                yield keys, f"`{name}` is nobody. {fix}{did_you_mean(name, self._config.directory.groups)}"

    def _path(self, keys: Keys, path: str, fields: Mapping[str, Field]) -> Iterator[Mistake]:
        first, *rest = path.split(".")
        if first not in fields or (rest and not fields[first].record):
            yield from _among(
                keys, first, [name for name, each in fields.items() if each.record] or self._records, "record here"
            )
        elif rest and rest != ["key"] and (record := self._records.get(fields[first].record or "")):
            below = {name: field_of(each) for name, each in record.fields.items()}
            if rest[0] not in below or (rest[1:] and not below[rest[0]].record):
                known = [name for name, each in below.items() if each.record or not rest[1:]]
                yield keys, f"`{first}` has no such `{'.'.join(rest)}`.{did_you_mean(rest[0], known)}"
            else:
                yield from self._path(keys, ".".join(rest), below)


def _among(keys: Keys, name: str, known: Collection[str], what: str) -> Iterator[Mistake]:
    if name not in known:
        yield keys, f"`{name}` is no {what}.{did_you_mean(name, known)}"


def _pattern(keys: Keys, pattern: str | None) -> Iterator[Mistake]:
    try:
        if pattern is not None:
            expression(pattern)
    except ValueError as error:
        yield keys, f"{error}."


def _templates(keys: Keys, settings: object, names: tuple[str, ...]) -> Iterator[Mistake]:
    for name in names:
        for text in listed(getattr(settings, name)):
            try:
                slots = template_of(text).slots
            except ValueError as error:
                yield (*keys, name), f"`{name}` cannot be used: {error}."
                continue
            for slot in (slot for slot in slots if not re.fullmatch(r"\w+(\.\w+)*", slot, re.ASCII)):
                yield (
                    (*keys, name),
                    f"`{{{slot}}}` is no field's name. Write one such as {{amount}}, or {{}} for any text.",
                )


def _places(keys: Keys, names: Names) -> Iterator[Mistake]:
    for name in listed(names):
        if not name.startswith("#"):
            yield from _among(keys, name, _PLACES, "place. Write mail, chat, ticket, direct or a #channel")
