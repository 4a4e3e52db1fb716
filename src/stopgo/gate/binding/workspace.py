"""Checks the files, sheets, keys and columns of records and of Python routes against a workspace."""

import ast
import os
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from functools import partial
from itertools import islice, takewhile
from pathlib import Path, PurePosixPath
from typing import Any

from stopgo.core.errors import StopgoError, Unclear, Unknown, did_you_mean
from stopgo.facts.files import names_in, path_matches
from stopgo.facts.routes import Trigger
from stopgo.facts.world import World
from stopgo.gate.binding.findings import Unbound
from stopgo.office.company import Systems
from stopgo.office.records import Record, Records
from stopgo.office.settings import Names, RecordSettings, field_of, listed
from stopgo.office.table_files import is_table_of, read_tables_of
from stopgo.office.tables import index_of
from stopgo.office.values import text_of
from stopgo.parsers.memo import remembering
from stopgo.policy.declarations import Route
from stopgo.policy.problems import Problem
from stopgo.policy.python import problem_at
from stopgo.policy.source import Source
from stopgo.policy.toml import Keys

MAX_TRIED_CELLS = 1000
_UNREADABLE = (Unclear, Unknown, StopgoError)


def in_workspace(source: Source, world: World, root: Path) -> list[Unbound]:
    """Each record's table is read through the cache that calls use, so the first call finds it there."""
    tables = {kind: settings for kind, settings in source.config.records.items() if settings.table}
    routes = [route for route in source.declared.routes if not route.is_builtin and _watches(route)]
    reads = list(_literal_reads(source))
    if not (tables or routes or reads):
        return []
    try:
        check = _WorkspaceCheck(source, world, root)
    except Unknown as error:
        return [Unbound("unchecked", source.toml.problem(("records",), f"No file was checked, since {error}."))]
    found = [each for kind, settings in tables.items() for each in check.record(kind, settings)]
    found += [each for route in routes for each in check.route(route)]
    found += [each for place, arguments in reads for each in check.read(place, **arguments)]
    return list(dict.fromkeys(found))


class _WorkspaceCheck:
    """Compares each declaration with the files of one workspace."""

    def __init__(self, source: Source, world: World, root: Path) -> None:
        self._source = source
        self._root = root
        self._files = world.files
        self._paths = sorted(names_in(self._files))
        company = source.declared.company
        self._records = Systems(company, world).records if company else None

    def record(self, kind: str, settings: RecordSettings) -> list[Unbound]:
        from stopgo.parsers.tables import is_table

        paths = [path for path in self._paths if is_table(path) and is_table_of(settings, path)]
        if not paths and not settings.optional:
            hint = self._near_file(settings.table or "") or " If it is made later, set `optional = true`."
            text = f"The table of `{kind}`, `{settings.table}`, matches no file.{hint}"
            return [Unbound("error", self._source.toml.problem(("records", kind, "table"), text))]
        found = []
        for path in paths:
            with remembering():
                found += [Unbound("error", each) for each in self._of_table(kind, settings, path)]
        if found or self._records is None:
            return found
        doubts = [*self._of_cells(self._records, kind), *self._of_states(self._records, kind)]
        return [Unbound("warning", each) for each in doubts]

    def route(self, route: Route) -> Iterator[Unbound]:
        at_route = partial(problem_at, route.function, self._source.folder)
        matched = [(trigger, self._watched_by(trigger)) for trigger in _watches(route)]
        for trigger, paths in matched:
            pattern = trigger.rows or trigger.files or ""
            if not paths:
                # A route may list a table's other formats too, and a `files` pattern may be for files to come.
                has_twin = any(_stem(other) == _stem(trigger) for other, found in matched if found)
                is_plausible = has_twin or (trigger.files is not None and self._may_match_later(pattern))
                text = f"The route `{route.name}` watches `{pattern}`, which matches no file.{self._near_file(pattern)}"
                yield Unbound("warning" if is_plausible else "error", at_route(text))
            for path in paths if trigger.rows else ():
                yield from (Unbound("error", at_route(text)) for text in self._of_watched_table(trigger, path))

    def read(self, place: Problem, path: str, **options: Any) -> Iterator[Unbound]:
        try:
            if self._files.exists(path):
                self._files.table(path, **options)
                return
            text = f"There is no file `{path}`.{self._near_file(path)}"
        except _UNREADABLE as error:
            text = str(error)
        yield Unbound("error", Problem(place.file, place.line, text))

    def _of_table(self, kind: str, settings: RecordSettings, path: str) -> Iterator[Problem]:
        from stopgo.parsers.tables.cells import spelling
        from stopgo.parsers.tables.reading import key_columns, no_sheet, read_version

        def at(*keys: str, text: str) -> Problem:
            return self._source.toml.problem(("records", kind, *keys), text)

        # The steps are taken one by one, so that the problem gets the line of the setting that is wrong.
        setting = "table"
        try:
            data = self._files.read(path)
            version = read_version(data, path, settings.sheet, key_columns(settings.key_columns))
            if settings.sheet is not None and not version.sheets:
                setting = "sheet"
                raise no_sheet(path, settings.sheet, version.titles)
            setting = "key"
            tables = read_tables_of(settings, path, data)
            columns = {column for table in tables for column in table.columns}
            spellings = set(map(spelling, (*columns, *listed(settings.slot))))
            missing = [
                (name, column)
                for name, field in settings.fields.items()
                for column in field_of(field).own_sources
                if spelling(column) not in spellings and not any(column in row for table in tables for row in table)
            ]
            for name, column in missing:
                yield at("fields", name, text=_no_column(path, column, columns))
            if not missing:
                setting = "aliases"
                index_of(self._files, path, settings)
        except _UNREADABLE as error:
            yield at(setting, text=str(error))

    def _of_cells(self, records: Records, kind: str) -> Iterator[Problem]:
        """A column that exists can still be the wrong one. Then none of its cells fits."""
        for name, given in records.settings[kind].fields.items():
            field = field_of(given)
            is_from_cells = field.sources and field.sources == field.own_sources
            if not is_from_cells or (field.record and not _has_table(records, field.record)):
                continue
            filled = (record for record in records.all(kind) if _is_filled(record, name))
            tried = list(islice(filled, MAX_TRIED_CELLS))
            if not tried or any(_fits(record, name) for record in tried):
                continue
            if field.record:
                what = f"names a record of `{field.record}`"
            else:
                what = f"has the type `{field.type}`" + (" where `pattern` matches" if field.pattern else "")
            count = f"the first {len(tried):,}" if len(tried) == MAX_TRIED_CELLS else len(tried)
            text = f"No cell of `{' '.join(field.sources)}` {what}, out of {count}. Check `{kind}.{name}`."
            yield self._source.toml.problem(("records", kind, "fields", name), text)

    def _of_states(self, records: Records, kind: str) -> Iterator[Problem]:
        """A value that no row has yet is usual. One that is nearly a row's is more likely misspelt."""
        settings = records.settings[kind]
        holds = {name: hold for name, hold in self._source.config.holds.items() if hold.record == kind}
        states: dict[Keys, Mapping[str, Names] | None] = {("holds", name, "when"): holds[name].when for name in holds}
        states |= {("records", kind, "contract", at): each.frozen_when for at, each in enumerate(settings.contract)}
        for keys, state in states.items():
            for name in (name for name in state or () if name in settings.fields):
                present = {_state_of(record, name) for record in records.all(kind)}
                for value in listed(state[name] if state else ()):
                    near = get_close_matches(value.casefold(), present, n=1, cutoff=0.8)
                    if near and value.casefold() not in present:
                        text = f"No row has `{value}` as its `{name}`. Did you mean `{near[0]}`?"
                        yield self._source.toml.problem(keys, text)

    def _watched_by(self, trigger: Trigger) -> list[str]:
        paths = [path for path in self._paths if path_matches(trigger.rows or trigger.files or "", path)]
        if trigger.files:
            return paths
        from stopgo.parsers.tables import is_table

        return [path for path in paths if is_table(path) and not PurePosixPath(path).name.startswith(("~$", ".~"))]

    def _of_watched_table(self, trigger: Trigger, path: str) -> list[str]:
        from stopgo.parsers.tables import read_tables

        # A route follows a symlink to the table that it leads to.
        target = Path(os.path.realpath(self._root / path))
        try:
            tables = read_tables(self._files.read(str(target)), path, sheet=trigger.sheet, key=trigger.key)
        except _UNREADABLE as error:
            return [str(error)]
        columns = {column for table in tables for column in table.columns}
        wanted = (*trigger.matching, *trigger.renames.values())
        return [_no_column(path, column, columns) for column in wanted if column not in columns]

    def _may_match_later(self, pattern: str) -> bool:
        """Whether it has a wildcard, under a folder that exists."""
        parts = PurePosixPath(pattern).parts
        fixed = tuple(takewhile(lambda part: set(part).isdisjoint("*?["), parts))
        return fixed != parts and self._root.joinpath(*fixed).is_dir()

    def _near_file(self, pattern: str) -> str:
        """A sentence that suggests a file, by its path or by its name in another folder."""
        names = {PurePosixPath(path).name.lower(): path for path in reversed(self._paths)}
        names |= {path.lower(): path for path in self._paths}
        names |= {f"{folder}/".lower(): f"{folder}/" for folder in map(os.path.dirname, self._paths) if folder}
        near = get_close_matches(pattern.lower().replace("*", ""), names, n=1, cutoff=0.65)
        return f" Did you mean `{names[near[0]]}`?" if near else ""


def _watches(route: Route) -> list[Trigger]:
    return [trigger for trigger in route.triggers if trigger.watches]


def _stem(trigger: Trigger) -> str:
    return os.path.splitext(trigger.rows or trigger.files or "")[0]


def _no_column(path: str, column: str, columns: Iterable[str]) -> str:
    return f"`{path}` has no column `{column}`.{did_you_mean(column, columns)}"


def _has_table(records: Records, kind: str) -> bool:
    """A record behind a lookup has none, and its server is not asked for every row."""
    try:
        return bool(records.settings[kind].table and records.indexes(kind))
    except _UNREADABLE:
        return False


def _is_filled(record: Record, name: str) -> bool:
    try:
        return any(map(text_of, record.raw_values(name)))
    except _UNREADABLE:
        return True


def _state_of(record: Record, name: str) -> str:
    try:
        return text_of(record.value(name)).casefold()
    except _UNREADABLE:
        return ""


def _fits(record: Record, name: str) -> bool:
    try:
        return record.link(name).exists if record.fields[name].record else record.value(name) not in (None, [])
    except _UNREADABLE:
        return False


def _literal_reads(source: Source) -> Iterator[tuple[Problem, dict[str, Any]]]:
    """The place and arguments of each `files.table(...)` with a fixed path that the file never tests with `exists`."""
    for name in source.folder.files:
        if not name.endswith(".py") or b".table(" not in source.folder.files[name]:
            continue
        tree = ast.parse(source.folder.text(name))
        constants = _constants(tree)
        tested = [_literal(call.args[0], constants) for call in _calls_on_files(tree, "exists")]
        for call in _calls_on_files(tree, "table"):
            path = _literal(call.args[0], constants)
            options = {str(each.arg): _literal(each.value, constants) for each in call.keywords}
            if not isinstance(path, str) or path in tested:
                continue
            if all(options.values()) and options.keys() <= {"sheet", "key"}:
                yield Problem(name, call.lineno, ""), {"path": path, **options}


def _calls_on_files(tree: ast.Module, method: str) -> Iterator[ast.Call]:
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Attribute(ast.Attribute(_, "files"), called), [_, *_]) if called == method:
                yield node


def _constants(tree: ast.Module) -> dict[str, ast.expr]:
    """The module's names in capitals, with what is assigned to each."""
    found = {}
    for node in tree.body:
        match node:
            case ast.Assign([ast.Name(name)], value) if name.isupper():
                found[name] = value
    return found


def _literal(node: ast.expr, constants: dict[str, ast.expr]) -> Any:
    try:
        return ast.literal_eval(constants.get(node.id, node) if isinstance(node, ast.Name) else node)
    except (ValueError, TypeError):
        return None
