"""Examples that prove each lifted declaration: one that keeps it, and one that breaks each of its rules."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from stopgo.authoring.draft.lifting.contracts import Stated
from stopgo.authoring.draft.lifting.forms import Form, sample_for
from stopgo.authoring.draft.lifting.tables import Table
from stopgo.authoring.placeholders import required_arguments
from stopgo.core.jsonschema import shape_of
from stopgo.facts.messages.service import Service
from stopgo.facts.messages.values import Sends
from stopgo.office.outgoing import SEND
from stopgo.office.settings import RecipientSettings, field_of, listed
from stopgo.office.table_files import named_by
from stopgo.office.templates import template_of
from stopgo.policy.tools import Tool

Example = dict[str, Any]
_STRANGER = "someone@example.com"
_ELSEWHERE = "#elsewhere"
_PROJECT = "#OPS"
_WHEN = datetime(2020, 1, 13, 10, tzinfo=UTC)
_CELLS: dict[str, Any] = {"text": ("a", "b"), "address": ("a@example.com", "b@example.com"), "boolean": ("yes", "no")}
_DAYS = ("2020-01-13", "2020-01-14")


class Examples:
    """Writes calls of the policy's own tools. Where it knows none that fits, an example gives the action's facts."""

    def __init__(self, services: Sequence[Service], tools: Mapping[str, Tool]) -> None:
        self._services = services
        self._tools = tools

    def of_form(self, form: Form) -> Iterator[Example]:
        settings, name = form.written, form.name
        subject, text = form.filled()
        is_chat = form.found.medium == "chat"
        anyone = _ELSEWHERE if is_chat and settings.to is None else _STRANGER
        to = next((each for each in listed(settings.to) if "*" not in each), anyone)
        kept = {"exact": True, "disagrees": [], "misdirected": [], "times": 1, "sent_before": False}
        slots = [slot for each in form.loaded.texts for slot in template_of(each).slots]
        tied = next((slot for slot in slots if "." in slot), None)
        files = {"files": _files_for(form.tables, slots)} if tied else {}

        def example(title: str, rule: str, facts: Example, to: str, subject: str, text: str) -> Example:
            call = self._call(form.found.medium, to, subject, text)
            read = {"exact": settings.wording == "exact", "disagrees": tied, "misdirected": settings.to}
            given = {fact: value for fact, value in (kept | facts).items() if read.get(fact, settings.once)}
            subject_of_test = call | files if call else {"action": name, "facts": given}
            verdict = _verdict(f"{name}.{rule}" if rule else "")
            if call and not form.is_alone:
                verdict.pop("rules", None)
            return {"name": f"{name}: {title}", **subject_of_test, **verdict}

        if (
            settings.wording == "exact"
            or settings.to
            or tied
            or settings.once
            or self._call(form.found.medium, to, subject, text)
        ):
            yield example("filled in", "", {}, to, subject, text)
        if settings.to:
            wrong = _ELSEWHERE if is_chat else _STRANGER
            yield example("sent elsewhere", "to", {"misdirected": [wrong]}, wrong, subject, text)
        if settings.wording == "exact" and (other := form.reworded()):
            yield example("reworded", "wording", {"exact": False}, to, *other)
        if tied:
            misnamed = (each.replace(sample_for(tied), "Other") for each in (subject, text))
            yield example("with another's name", "agrees", {"disagrees": [tied]}, to, *misnamed)
        if settings.once:
            again = example("sent twice", "once", {"sent_before": True}, to, subject, text)
            first = {key: again[key] for key in ("tool", "arguments") if key in again}
            yield again | ({"earlier": [first | {"result": '{"ok": true, "status": "success"}'}]} if first else {})

    def of_recipient(self, channel: str, settings: RecipientSettings) -> Iterator[Example]:
        for place, rule in ((channel, f"{channel}.only"), (_ELSEWHERE, "")):
            facts: Example = {"message": {"limited": [channel] if rule else []}}
            facts |= {"forms": []} if settings.forms else {}
            call = self._call("chat", place, "", "Good morning.") or {"action": SEND, "facts": facts}
            yield {"name": f"{channel}: other words in {place}", **call, **_verdict(rule)}

    def _call(self, medium: str, to: str, subject: str, text: str) -> Example:
        if medium == "ticket" and not to.startswith("#"):
            to = _PROJECT
        parts = {"channel" if to.startswith("#") else "to": to.removeprefix("#"), "subject": subject, "text": text}
        if medium == "mail":
            parts |= {"subject": subject or "Hello", "text": text or "Hello"}
        elif medium == "event" and to == _STRANGER:
            del parts["to"]  # Servers each have their own shape for attendees.
        known = {"channels": [to.removeprefix("#")]} if to.startswith("#") else {"people": [{"address": to}]}
        for service in (each for each in self._services if each.medium == medium):
            for sends in service._tools.values():
                if sends.tool not in service.drafts and (arguments := self._arguments(sends, parts, medium)):
                    return {**known, "tool": sends.tool, "arguments": arguments}
        return {}

    def _arguments(self, sends: Sends, parts: Mapping[str, str], medium: str) -> Example:
        """Empty unless these parts are all that the tool needs. A ticket's type or an event's time gets a stand-in."""
        parts = {part: value for part, value in parts.items() if value}
        if sends.tool not in self._tools or not all(map(sends.names, parts)):
            return {}
        schema = self._tools[sends.tool].schema
        properties = schema.get("properties", {}) if isinstance(schema, dict) else {}
        arguments: Example = {sends.names(part)[0]: value for part, value in parts.items()}
        if medium in ("ticket", "event") and not (sends.edits or sends.replies_to):
            arguments = required_arguments(shape_of(schema), _WHEN) | arguments
        if not arguments.keys() <= properties.keys() or not arguments.keys() >= set(schema.get("required", ())):
            return {}
        lists = {
            name for name in arguments if isinstance(properties[name], dict) and properties[name].get("type") == "array"
        }
        return {name: [value] if name in lists else value for name, value in arguments.items()}


def of_contract(stated: Stated, rule: str, others: Sequence[Stated]) -> Iterator[Example]:
    """`rule` is the contract's id. Other contracts on the table may fire too, so an example names no rules."""
    table, contract = stated.table, stated.contract
    columns = table.columns
    keys = table.settings.key_columns or list(columns.values())[:1]
    allowed = {
        name: values for each in others if each.table is table for name, values in (each.contract.allowed or {}).items()
    }
    cells = {name: allowed.get(name) or _cells(table, name) for name in columns}
    row = {header: cells[name][0] for name, header in columns.items()} | dict.fromkeys(keys, "Z-9")
    which = {key: row[key] for key in keys}
    free = [name for name, header in columns.items() if header not in keys]
    edits: list[tuple[str, Example]] = []

    def setting(name: str, value: str | None = None) -> Example:
        return {"row": which, "set": {columns[name]: value or cells[name][1]}}

    adding = {"add": row | dict.fromkeys(keys, "Z-10")}
    if contract.read_only:
        edits = [("stop", adding)]
    elif contract.append_only or contract.keep_rows:
        edits = [("stop", {"remove": which}), ("permit", adding)]
    elif contract.writable is not None:
        locked = [name for name in free if name not in contract.writable]
        edits = [("stop", setting(locked[0]) if locked else {"remove": which})]
        edits += [("permit", setting(name)) for name in free if name in contract.writable][:1]
    elif contract.keep_formulas and free:
        row[columns[free[-1]]] = "=1+1"
        edits = [("stop", setting(free[-1])), *[("permit", setting(name)) for name in free[:-1][:1]]]
    for name, values in (contract.allowed or {}).items():
        edits = [("stop", setting(name, "Something else")), ("permit", setting(name, values[1]))]
    other = list((row | dict.fromkeys(keys, "Z-8")).values())
    for expect, edit in edits:
        yield {
            "name": f"{rule}: an edit that {'keeps' if expect == 'permit' else 'breaks'} it",
            "files": _file_of(table, [list(row), other, list(row.values())]),
            "edit": {"file": _path_of(table), **edit},
            "expect": expect,
        }


def _verdict(rule: str) -> Example:
    return {"expect": "deny", "rules": [rule]} if rule else {"expect": "permit"}


def _cells(table: Table, name: str) -> tuple[Any, Any]:
    """Two values that fit the column."""
    kind = field_of(table.settings.fields.get(name, name)).type
    return _CELLS.get(kind) or ((1, 2) if kind in ("integer", "number", "money") else _DAYS)


def _path_of(table: Table) -> str:
    settings, path = table.settings, table.found.files[0]
    for named in named_by(settings, path).values():
        path = path.replace(named, sample_for(table.name))
    return path


def _file_of(table: Table, rows: list[list[Any]]) -> Example:
    path = _path_of(table)
    return {path: {table.found.sheets[0]: rows} if table.found.sheets and not path.lower().endswith(".csv") else rows}


def _files_for(tables: Sequence[Table], slots: Sequence[str]) -> Example:
    """A row for each record that the filled form names."""
    files: Example = {}
    for table in tables:
        row = {
            header: sample_for(f"{table.name}.{name}") if f"{table.name}.{name}" in slots else ""
            for name, header in table.columns.items()
        }
        row |= dict.fromkeys(table.settings.key_columns, sample_for(table.name))
        for path, content in _file_of(table, [list(row), list(row.values())]).items():
            files[path] = files.get(path, {}) | content if isinstance(content, dict) else content
    return files
