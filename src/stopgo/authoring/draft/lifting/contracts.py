"""Reads contracts from clauses that call a surveyed table read-only or append-only, or list its values."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from stopgo.authoring.draft.lifting.tables import FILE, Table, Tables, squeezed
from stopgo.authoring.draft.lifting.values import LeftOut
from stopgo.office.settings import Contract
from stopgo.office.words import phrase_of
from stopgo.parsers.handbooks.clauses import Clause

_NEVER = r"\b(?:never|do not|don't|must not|may not|must never)"
_EDIT = r"(?:edit|modify|change|alter|update|write to|overwrite)"
_READ_ONLY = re.compile(r"(?i)(?<!not )\bread[- ]only\b")
_NO_EDITS = re.compile(
    rf"(?i){_NEVER} (?:be (?:edited|modified|changed|altered)\b|{_EDIT}(?:,? (?:or )?\w+)?? (?:the |any )?(?P<what>.*))"
)
_APPEND_ONLY = re.compile(
    rf"(?i)\bappend[- ]only\b|{_NEVER} (?:\w+,? (?:or )?){{0,2}}{_EDIT}(?:,? (?:or )?\w+){{0,2}} (?:an? |any )?"
    r"(?:existing|previous|prior|earlier|past) (?:\w+ )?(?:rows?|entr(?:y|ies))\b"
)
_KEEP_ROWS = re.compile(
    rf"(?i){_NEVER} (?:delete|remove) (?:an? |any )?(?:existing )?(?:rows?|entr(?:y|ies)|records?)\b"
    r"(?! (?:that|with|for))"
    r"|\b(?:rows|entries|records)\b.* (?:are never|must (?:not|never) be) (?:deleted|removed)"
)
_KEEP_FORMULAS = re.compile(rf"(?i){_NEVER} (?:overwrite|type over|replace|{_EDIT}) (?:the |any |these )?formulas?\b")
_WRITABLE = re.compile(
    rf"(?i)\b(?:{_EDIT} only|only {_EDIT}|only(?=.* (?:may|can) be (?:edited|changed|updated))"
    r"|(?:editable|writable) columns)\b(.*)"
)
_ALLOWED = re.compile(
    r"(?i)\b(?:one of(?: the following| these)?(?: values)?"
    r"|(?:allowed|valid|permitted) (?:\w+ )?(?:values|statuses)(?: [^:]{0,60}(?=:)| are)?)\b:?"
)
_VALUES_HEADING = re.compile(r"(?i)\b(?:allowed|valid|permitted|standard|controlled) (?:\w+ )?values\b")
_BULLET = re.compile(r" [\u00b7\u2022] ")
_CONDITION = re.compile(r"(?i)\b(?:if|when|whenever|unless|until|while|once|without|except|before|after|step \d+)\b")


@dataclass(frozen=True)
class Stated:
    """A contract that a clause states."""

    table: Table
    contract: Contract
    clause: Clause


class ContractLifter:
    """Reads each section. `left_out` has the clauses that state a contract which could not be placed."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self.left_out: list[LeftOut] = []

    def contracts(self, clauses: Sequence[Clause]) -> list[Stated]:
        found: dict[tuple[str, str], Stated] = {}
        for _, group in groupby(clauses, key=lambda clause: clause.sections):
            section = list(group)
            for each in self._listed_in(section):
                found.setdefault((each.table.name, repr(each.contract)), each)
            for clause in section:
                for each in self._stated_in(clause, section):
                    found.setdefault((each.table.name, repr(each.contract)), each)
        read_only = {each.table.name for each in found.values() if each.contract.read_only}
        return [each for each in found.values() if each.contract.read_only or each.table.name not in read_only]

    def _stated_in(self, clause: Clause, section: Sequence[Clause]) -> Iterator[Stated]:
        is_listed = clause.form == "item" and clause.completes
        text = f"{clause.completes} {clause.text}" if is_listed else clause.text
        title = clause.sections[-1].title if clause.sections else ""
        if clause.form != "sentence" and _READ_ONLY.search(title) and FILE.match(clause.text):
            text = f"{FILE.findall(clause.text)[0]} is read-only"
        patterns = (_READ_ONLY, _NO_EDITS, _APPEND_ONLY, _KEEP_ROWS, _KEEP_FORMULAS, _WRITABLE, _ALLOWED)
        if text.endswith(":") or not any(each.search(text) for each in patterns):
            return
        tables = self._tables.named_in(text) or ([] if FILE.search(text) else self._around(clause, section, text))
        # A procedure's step or a condition limits a ban to some cases, which a contract cannot tell apart.
        opening = next(each.text for each in section if each.block == clause.block)
        is_conditional = _CONDITION.search(text) or (_CONDITION.match(opening) and not _READ_ONLY.search(text))
        stated = [Stated(table, each, clause) for table in tables for each in _contracts_on(table, text)]
        if stated and not (is_conditional and clause.form != "row"):
            yield from (each for each in stated if self._fits_the_data(each))
        elif stated:
            self.left_out.append(LeftOut(clause, "It holds only in some cases, so it needs a rule and not a contract."))
        elif _READ_ONLY.search(text) or _APPEND_ONLY.search(text) or _KEEP_ROWS.search(text):
            self.left_out.append(LeftOut(clause, "It names no table or column that the survey found."))

    def _listed_in(self, section: Sequence[Clause]) -> Iterator[Stated]:
        """Under a heading such as "Allowed values", a section that is named after a column lists its values."""
        titles = [each.title for each in section[0].sections[-2:]]
        if len(titles) < 2 or not _VALUES_HEADING.search(titles[0]):
            return
        if any(_BULLET.search(each.text) for each in section):
            # A line that starts with a dash was read as an item.
            text = " ".join(f"- {each.text}" if each.form == "item" else each.text for each in section)
            values = _BULLET.split(text)
        else:
            values = [each.text for each in section if each.form == "item"]
        values = [re.sub(r" \(.*\)$", "", each).strip(" .") for each in values]
        columns = [(table, name) for table in self._tables.all for name in table.columns_in(titles[1])]
        columns = [(table, name) for table, name in columns if table.is_text(name) and _heads(table, name, titles[1])]
        if len(values) > 1 and not columns:
            self.left_out.append(LeftOut(section[0], "It names no table or column that the survey found."))
        for table, name in columns if len(values) > 1 else ():
            yield from filter(self._fits_the_data, [Stated(table, Contract(allowed={name: values}), section[0])])

    def _around(self, clause: Clause, section: Sequence[Clause], text: str) -> list[Table]:
        """With no file named: the sheet that the clause starts with, or the one file of its paragraph or section."""
        head = squeezed(re.split(r" [\u2014\u2013|-] ", clause.text)[0])
        if sheets := [each for each in self._tables.all if head in map(squeezed, each.found.sheets)]:
            return sheets
        paragraph = " ".join(each.text for each in section if each.block == clause.block)
        whole = " ".join([*(each.title for each in clause.sections[-1:]), *(each.text for each in section)])
        for around in (paragraph, whole) if clause.form != "row" or not _READ_ONLY.search(text) else ():
            if len(set(map(squeezed, FILE.findall(around)))) == 1:
                return self._tables.named_in(around)
        return []

    def _fits_the_data(self, stated: Stated) -> bool:
        for name, values in (stated.contract.allowed or {}).items():
            found, allowed = stated.table.found, {"", *map(squeezed, values)}
            if others := [each for each in found.held.get(name, ()) if squeezed(each) not in allowed]:
                other = next((f"`{each}`" for each in others if each in found.values.get(name, ())), "another value")
                self.left_out.append(
                    LeftOut(stated.clause, f"The table also has {other}, so the list may be incomplete.")
                )
                return False
        return True


def _heads(table: Table, name: str, title: str) -> bool:
    """Whether the title is the column's header, or ends with a header of several words."""
    header, words = phrase_of(table.columns[name]), phrase_of(title)
    return header == words or (len(header) > 1 and words[-len(header) :] == header)


def _contracts_on(table: Table, text: str) -> Iterator[Contract]:
    if _KEEP_FORMULAS.search(text):
        if not table.found.files[0].lower().endswith(".csv"):
            yield Contract(keep_formulas=True)
    elif _APPEND_ONLY.search(text):
        yield Contract(append_only=True)
    elif _KEEP_ROWS.search(text):
        yield Contract(keep_rows=True)
    elif found := _WRITABLE.search(text):
        if (columns := table.columns_in(FILE.sub("", found[1]))) and re.search(r"(?i)\b(?:columns?|fields?)\b", text):
            yield Contract(writable=columns)
    elif found := _READ_ONLY.search(text) or _NO_EDITS.search(text):
        yield from _read_only(table, text, found)
    elif found := _ALLOWED.search(text):
        yield from _allowed(table, text, found)


def _read_only(table: Table, text: str, found: re.Match[str]) -> Iterator[Contract]:
    """The whole table, or the columns that are named beside the words."""
    before, after = text[: found.start()], text[found.end() :]
    what = found.groupdict().get("what")
    if what is None:
        is_heading = re.match(r"[\w ]{0,20}:", after) and not FILE.search(before)
        what = after if is_heading else re.split(r"[|;.] |, (?=[^,]*\($)", before.rstrip(" |"))[-1]
    columns = table.columns_in(FILE.sub("", what))
    says_columns = re.search(r"(?i)\b(?:columns?|cols?|fields?)\b", what)
    is_one_of_several = found.re is _READ_ONLY and what != after and re.search(r", [^,|]*\($", before)
    if columns and (says_columns or is_one_of_several):
        if {*map(squeezed, table.found.columns.values())} <= {*map(squeezed, table.columns.values())}:
            yield Contract(writable=[name for name in table.columns if name not in columns])
    elif not (says_columns or is_one_of_several):
        names_it = re.match(
            rf"(?i)(?:{FILE.pattern}|it\W*$|this (?:file|workbook|sheet)|[\w ]{{1,30}} (?:sheet|tab)\b)", what
        )
        if names_it or found.re is _READ_ONLY or (FILE.search(what) and not columns and "be " in found[0][:16]):
            yield Contract(read_only=True)


def _allowed(table: Table, text: str, found: re.Match[str]) -> Iterator[Contract]:
    head, _, listing = (
        text.rpartition(":") if ":" in text[found.start() :] else (text[: found.end()], "", text[found.end() :])
    )
    head = FILE.sub("", head).replace("statuses", "status")
    for sheet in table.found.sheets:
        head = head.replace(sheet, "")
    columns = [each for each in table.columns_in(head) if table.is_text(each)]
    values = [each.strip(" .'\"\u201c\u201d") for each in re.split(r",? (?:or|and) |[,;] | / ", listing)]
    if len(columns) == 1 and len(values) > 1 and all(0 < len(each.split()) <= 5 for each in values):
        yield Contract(allowed={columns[0]: values})
