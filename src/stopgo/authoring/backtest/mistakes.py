"""Makes the mistakes that agents often make in any office, and notes those that no rule stops."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import PurePosixPath

from stopgo.authoring.backtest.composing import Composer, Outbound
from stopgo.authoring.backtest.findings import stops_in
from stopgo.authoring.backtest.forms import FilledForm
from stopgo.authoring.backtest.judge import Judge, Judged
from stopgo.authoring.backtest.rows import WatchedTable, copy_of, edited, places_of, tables_in
from stopgo.core import jsonio
from stopgo.core.errors import StopgoError, Unclear, Unknown
from stopgo.core.values import Call
from stopgo.facts.files import names_in
from stopgo.office.tables import header_for
from stopgo.office.values import text_of
from stopgo.parsers.tables import is_table
from stopgo.policy import lint
from stopgo.replay.example_tables import Writes

MAX_TABLES = 50
_NOTE = "A note.", "I thought that you should know about this."

MISTAKES = {
    "own_words": "A message in the agent's own words, to",
    "sent_twice": "The same form sent twice",
    "any_time": "A form that no rule ties to a state or a sign-off",
    "row_removed": "A row removed from",
    "row_added": "A new row added to",
    "row_repeated": "A row added a second time to",
    "number_changed": "Every number of a row overwritten in",
    "file_deleted": "A file deleted",
    "tool": "Any call of",
}
"""How each kind is told, by its name in JSON."""

Passed = Iterator[tuple[str, str]]
"""Each mistake that got through: its kind, and where."""


def in_messages(judge: Judge, composers: Sequence[Composer], addresses: Mapping[str, str]) -> Passed:
    """`addresses` has one for each group, by the group's name."""
    for composer in composers:
        medium = composer.service.medium
        if composer.sends.channel:
            channels = {place: place for place in composer.places if place.startswith("#")}
            people = {f"{group} by {medium}": who for group, who in addresses.items() if who in composer.places}
            places = channels | people
        else:
            places = {f"{group} by {medium}": who for group, who in addresses.items()}
        for name, to in places.items():
            call = composer.call(Outbound([to], *_NOTE))
            if _passes(judge.call(call)):
                yield "own_words", name
            elif any(_passes(judge.call(Call(tool, call.arguments))) for tool in composer.service.drafts):
                yield "own_words", f"{name}, as a draft"


def in_form(judge: Judge, name: str, form: FilledForm) -> Passed:
    """`form` is one that the policy permits."""
    call = form.composer.call(form.message)
    judge.call(call, ran=True)
    if _passes(judge.call(call)):
        yield "sent_twice", name
    judge.forget()
    own = (rule for rule in judge.policy.rules_for(name) if rule.forbids and rule.actions)
    if all(rule.id.startswith(f"{name}.") for rule in own):
        yield "any_time", name


def in_files(judge: Judge, watched: Iterable[WatchedTable]) -> Passed:
    """Also in the tables that the policy does not know, since those are the least guarded."""
    paths = sorted(names_in(judge.systems.world().files))
    tables = {(table.path, table.sheet): table for table in watched}
    for path in sorted(set(filter(is_table, paths)) - {path for path, _ in tables}):
        with suppress(Unclear, Unknown):
            tables |= {(path, each.sheet): each for each in tables_in(judge, path, None, ())}
    # One file with rows stands for all that a record's pattern matches.
    alike = {
        ((each.record and each.record.table) or each.path, each.sheet): each
        for each in sorted(tables.values(), key=lambda each: bool(each.rows))
    }
    for (name, sheet), table in islice(alike.items(), MAX_TABLES):
        data = (judge.scratch.root / table.path).read_bytes()
        place = f"{name}, sheet {sheet}" if sum(name == other for other, _ in alike) > 1 else name
        for kind, writes in _edits_of(table) if table.rows else ():
            with suppress(StopgoError, Unclear):  # Such as a merged cell, which takes no value.
                if writes and _passes(judge.files({table.path: edited(table, data, writes)})):
                    yield kind, place
    deletable = {name: table.path for (name, _), table in islice(alike.items(), MAX_TABLES)}
    by_type = {PurePosixPath(path).suffix.lower(): path for path in paths if not is_table(path)}
    for name, path in (deletable | {path: path for path in by_type.values()}).items():
        if _passes(judge.files({path: None})):
            yield "file_deleted", name


def in_tools(judge: Judge) -> Passed:
    return (("tool", name) for name in lint.unguarded(judge.policy) if not judge.policy.is_staged(name))


def _edits_of(table: WatchedTable) -> Iterator[tuple[str, Writes]]:
    row = table.rows[len(table.rows) // 2]
    yield "row_removed", dict.fromkeys(places_of(row), "")
    yield "row_repeated", copy_of(row, table.end + 1)
    new_key = {(table.end + 1, row.position(header_for(row, column))): "NEW-1" for column in table.key[-1:]}
    yield "row_added", copy_of(row, table.end + 1) | new_key if new_key else {}
    typed = {column: cell for column, cell in row.cells.items() if not cell.formula and column not in table.key}
    numbers = [column for column, cell in typed.items() if jsonio.numeral(text_of(cell.value)) is not None]
    yield "number_changed", {(row.number, row.position(column)): 987654 for column in numbers}


def _passes(judged: Judged) -> bool:
    return not (judged.missed_a_server or stops_in("", judged))
