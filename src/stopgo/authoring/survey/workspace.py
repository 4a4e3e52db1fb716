"""Lists a workspace's files and reads its tables."""

import os
from pathlib import Path

from stopgo.authoring.survey.cases import case_families
from stopgo.authoring.survey.columns import date_order
from stopgo.authoring.survey.families import families_of
from stopgo.authoring.survey.records import propose_records
from stopgo.authoring.survey.sheets import SheetTable, tables_in
from stopgo.authoring.survey.values import FoundRecord, Survey, Unread
from stopgo.core.errors import StopgoError, Unclear, Unknown
from stopgo.core.text import visible
from stopgo.gate.effects.workspace import MAX_NAMES, read_file
from stopgo.office.settings import RecordSettings
from stopgo.office.table_files import is_table_of
from stopgo.parsers.memo import remembering
from stopgo.parsers.tables import is_table

_OTHER_TABLES = (".xls", ".xlsb", ".ods", ".numbers")


def survey_workspace(root: Path) -> Survey:
    files, unread = _listed(root)
    paths = [path for path in files if is_table(path)]
    contents: dict[str, bytes] = {}
    found: list[SheetTable | Unread] = []
    with remembering():
        for path in paths:
            try:
                contents[path] = read_file(root, path) or b""
                found += tables_in(path, contents[path])
            except (Unclear, Unknown) as error:
                unread.append(Unread(path, str(error)))
        tables = [each for each in found if isinstance(each, SheetTable)]
        families = list(case_families(tables, paths))
        # With `skip` left out, so that their blank forms become no records either.
        of_cases = [RecordSettings(each.slot or "", each.table) for each in families]
        rest = [each for each in tables if not any(is_table_of(settings, each.path) for settings in of_cases)]
        families += families_of(rest, paths)
        proposed = list(propose_records(families, contents))
        order, evidence = date_order(column for family in families for column in family.columns)
    unread += [each for each in (*found, *proposed) if isinstance(each, Unread)]
    unread += [
        Unread(path, "Tables in this format are not read. Save it as XLSX or CSV.")
        for path in files
        if path.lower().endswith(_OTHER_TABLES)
    ]
    return Survey(
        records=tuple(each for each in proposed if isinstance(each, FoundRecord)),
        files=tuple(files),
        date_order=order,
        evidence={"date_order": evidence} if evidence else {},
        unread=tuple(unread),
    )


def _listed(root: Path) -> tuple[list[str], list[Unread]]:
    """Hidden folders, such as `.git`, and the lock files of open documents are no part of the company's work."""
    files: list[str] = []
    unread: list[Unread] = []

    def note(error: OSError) -> None:
        unread.append(Unread(f"{os.path.relpath(error.filename, root)}/", f"It cannot be listed: {error.strerror}."))

    for folder, below, names in os.walk(root, onerror=note):
        here = Path(folder).relative_to(root)
        below[:] = sorted(name for name in below if not name.startswith("."))
        links = (name for name in below if Path(folder, name).is_symlink())
        unread += [Unread(f"{here / name}/", "It is a symlink, which is not followed.") for name in links]
        files += [str(here / name) for name in names if not name.startswith((".", "~$"))]
        if len(files) > MAX_NAMES:
            raise StopgoError(f"{root} has over {MAX_NAMES:,} files. Name the folder that the agent works in.")
    # A name that is not UTF-8 cannot be written in TOML.
    odd = [path for path in files if path != path.encode(errors="replace").decode()]
    unread += [Unread(visible(path), "Its name is not UTF-8. Rename it.") for path in odd]
    return sorted(set(files) - set(odd)), unread
