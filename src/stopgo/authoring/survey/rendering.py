"""Writes a survey as TOML that can be pasted into stopgo.toml."""

import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any

from msgspec import Struct, structs

from stopgo.authoring.survey.messages import title_of
from stopgo.authoring.survey.values import FoundRecord, Survey
from stopgo.core.text import is_hidden, visible
from stopgo.parsers.tables import is_table

MAX_SHOWN = 40
"""The most items of any list in a comment."""
_MAX_IN_A_GROUP = 4
_WIDTH = 120


def survey_toml(survey: Survey, declared: Collection[str] = ()) -> str:
    """What can be declared is TOML, and the rest is comments. So is a table whose header is among `declared`."""
    parts = [
        *("\n".join(_record(record)) for record in survey.records),
        "\n".join(_calendar(survey)),
        "\n".join(_directory(survey)),
        "\n".join(_comments(survey)),
        "\n".join(_unread(survey)),
    ]
    parts = [textwrap.indent(part, "# ") if part.partition("\n")[0] in declared else part for part in parts]
    return "\n\n".join(filter(None, parts))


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
    for name in ("table", "sheet", "key", "optional", "repeats", "skip", "pattern", "aliases"):
        if name in settings:
            yield _line(f"{name} = {_toml(settings[name])}", record.evidence.get(name))
    for name, field in settings.get("fields", {}).items():
        yield _line(f"fields.{name} = {_toml(field)}", record.evidence.get(f"fields.{name}"))
    if record.contracts:
        yield "contract = ["
        for each in record.contracts:
            yield _line(f"  {'' if each.is_live else '# '}{_toml(given(each.contract))},", each.evidence)
        yield "]"


def _calendar(survey: Survey) -> Iterator[str]:
    evidence = survey.evidence.get("date_order")
    if survey.date_order:
        yield "[calendar]"
        yield _line(f"date_order = {_toml(survey.date_order)}", evidence)
    elif evidence:
        yield from _comment(f'Set `date_order` under [calendar] to "dmy" or "mdy". The data does not say: {evidence}.')


def _directory(survey: Survey) -> Iterator[str]:
    settings = given(survey.directory)
    if settings:
        yield "[directory]"
    for setting in ("inside", "agent"):
        if setting in settings:
            yield _line(f"{setting} = {_toml(settings[setting])}", survey.evidence.get(setting))
    holders = defaultdict(list)
    for person in survey.people:
        holders[title_of(person).lower()].append(f"{person.name} <{person.address}>" if person.address else person.name)
    for name, members in survey.directory.groups.items():
        yield _line(f"groups.{name} = {_toml(members)}", _some(holders[members[0].lower()], _MAX_IN_A_GROUP))
    yield from _listing("People with no title", holders["title:"])


def _comments(survey: Survey) -> Iterator[str]:
    for visibility in ("public", "private", "shared"):
        names = sorted(f"#{each.name}" for each in survey.channels if each.visibility == visibility)
        yield from _listing(f"{visibility.title()} channels", names)
    yield from _listing("Outside domains that write in", [f"{name} ({n:,})" for name, n in survey.outside.items()])
    markers = [
        f"`{marker.text}` in {' and '.join(f'{place} ({count:,})' for place, count in marker.places.items())}"
        for marker in survey.markers
    ]
    yield from _listing("Recurring markers", markers)
    others = [PurePosixPath(path) for path in survey.files if not is_table(path)]
    yield from _listing("Other files", list(_alike_together(others)))
    folders = Counter(str(PurePosixPath(path).parent) for path in survey.files if "/" in path)
    yield from _listing("Folders", [f"{name}/ ({count:,})" for name, count in folders.items()])


def _alike_together(paths: Sequence[PurePosixPath]) -> Iterator[str]:
    """Three or more files that start with the same word are one entry, such as `INV*.pdf (43)`."""
    alike = defaultdict(list)
    for path in paths:
        start = re.split(r"[\W\d_]", path.name)[0]
        alike[path.with_name(f"{start}*{path.suffix}")].append(path)
    for pattern, members in alike.items():
        yield from [f"{pattern} ({len(members):,})"] if len(members) > 2 else map(str, members)


def _unread(survey: Survey) -> Iterator[str]:
    """Each is named, however many there are."""
    by_cause = defaultdict(list)
    for each in survey.unread:
        by_cause[each.cause].append(each.what)
    for cause, names in by_cause.items():
        yield from _comment(f"Not surveyed: {'; '.join(names)}: {cause}")


def _listing(title: str, items: Sequence[str]) -> list[str]:
    return _comment(f"{title}: {_some(items, MAX_SHOWN)}") if items else []


def _some(items: Sequence[str], most: int) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def _comment(text: str) -> list[str]:
    wrapper = textwrap.TextWrapper(_WIDTH, "# ", "#   ", break_long_words=False, break_on_hyphens=False)
    return wrapper.wrap(visible(text))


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
