"""Writes a survey as TOML that can be pasted into stopgo.toml."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct, structs

from stopgo.authoring.survey.values import FoundRecord
from stopgo.core.text import is_hidden, visible


def records_toml(records: Iterable[FoundRecord]) -> str:
    """A `[records.NAME]` table for each. A link loads only together with the record that it leads to."""
    return "\n\n".join("\n".join(_record(record)) for record in records)


def given(settings: Struct) -> dict[str, Any]:
    """The settings that differ from their defaults, as plain values."""
    found = {}
    for each in structs.fields(settings):
        default = each.default_factory() if callable(each.default_factory) else each.default
        if (value := getattr(settings, each.name)) != default:
            found[each.name] = _plain(value)
    return found


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return given(value) if isinstance(value, Struct) else value


def _record(record: FoundRecord) -> Iterator[str]:
    settings = given(record.settings)
    yield f"[records.{record.name}]"
    for name in ("table", "sheet", "key", "repeats", "skip", "pattern", "aliases"):
        if name in settings:
            yield _line(f"{name} = {_toml(settings[name])}", record.evidence.get(name))
    for name, field in settings.get("fields", {}).items():
        yield _line(f"fields.{name} = {_toml(field)}", record.evidence.get(f"fields.{name}"))
    if record.contracts:
        yield "contract = ["
        for each in record.contracts:
            yield _line(f"  {'' if each.is_live else '# '}{_toml(given(each.contract))},", each.evidence)
        yield "]"


def _line(setting: str, evidence: str | None) -> str:
    return f"{setting}  # {visible(evidence)}" if evidence else setting


def _toml(value: Any) -> str:
    """A value on one line. Hidden characters are escaped, so that a terminal shows what the policy will hold."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{name} = {_toml(each)}" for name, each in value.items()) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    if "\\" in value and "'" not in value and visible(value) == value:
        return f"'{value}'"
    escaped = re.sub(r'["\\]', r"\\\g<0>", value)
    return '"' + "".join(f"\\U{ord(each):08x}" if is_hidden(each) else each for each in escaped) + '"'
