"""Proposes a record for each family of tables, with its fields, its aliases and its links to the others."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field

from msgspec.structs import replace

from stopgo.authoring.survey.columns import MOST, Column
from stopgo.authoring.survey.contracts import contracts_of, listed_values
from stopgo.authoring.survey.families import Family
from stopgo.authoring.survey.keys import Key, grains_of, key_of, pattern_of
from stopgo.authoring.survey.names import field_names, free_name, nouns_of
from stopgo.authoring.survey.sheets import skip_patterns
from stopgo.authoring.survey.values import FoundRecord, Unread
from stopgo.core.errors import Unclear
from stopgo.office.settings import Field, RecordSettings
from stopgo.office.words import Phrase, phrase_of
from stopgo.parsers.tables import read_tables
from stopgo.parsers.tables.cells import spelling
from stopgo.policy.office.shapes import ACTION_FACTS, RECORD_FACTS

_OWN_NAME = frozenset({"name", "full", "legal"})
_OWN_ADDRESS = frozenset({"email", "mail", "address", "contact", "work"})


@dataclass(eq=False)
class _Keyed:
    """A family whose key is known."""

    family: Family
    key: Key
    name: str = ""
    is_home: bool = True
    """False if its keys are those of another table, as a leave tracker's are the staff list's."""
    aliases: list[tuple[Column, ...]] = field(default_factory=list)
    known_as: set[Phrase] = field(default_factory=set)
    """Every key and alias that its rows have."""


def propose_records(families: Sequence[Family], contents: Mapping[str, bytes]) -> Iterator[FoundRecord | Unread]:
    grains = grains_of(families)
    keyed: list[_Keyed] = []
    for each in (each for family in families for each in _keyed(family, grains, contents)):
        if isinstance(each, Unread):
            yield each
        else:
            keyed.append(each)
    for record in keyed:
        record.is_home = not any(_lends_keys(other, record) for other in keyed if other is not record)
    taken = {*ACTION_FACTS, *RECORD_FACTS}
    for record in sorted(keyed, key=lambda each: (not each.is_home, not each.family.rows)):
        record.name = free_name(_record_names(record), taken, "row")
        taken.add(record.name)
        if record.is_home:
            _find_aliases(record)
    homes = [each for each in keyed if each.is_home and len(each.key.columns) == 1 and each.family.rows]
    parts = [each for each in keyed if each.family.slot and not each.is_home]
    yield from (_proposed(record, homes, parts) for record in keyed)


def _record_names(record: _Keyed) -> list[list[str]]:
    first, second = map(nouns_of, record.family.titles)
    key = nouns_of(record.key.columns[0].header)
    choices = [first or second, second + first, first + key]
    if record.family.slot and record.is_home:
        choices.insert(0, key)
    return [list(dict.fromkeys(words)) for words in choices]


def _keyed(family: Family, grains: Mapping[str, float], contents: Mapping[str, bytes]) -> Iterator[_Keyed | Unread]:
    try:
        key = key_of(family, grains)
        if not family.slot:
            _check_reading(family, key, contents)
    except Unclear as error:
        first = family.apart()[0]
        if len(family.tables) == 1 and (family.table, family.sheet) == (first.table, first.sheet):
            yield Unread(family.tables[0].place, str(error))
        else:
            yield from (each for alone in family.apart() for each in _keyed(alone, grains, contents))
    else:
        yield _Keyed(family, key)


def _check_reading(family: Family, key: Key, contents: Mapping[str, bytes]) -> None:
    """A policy finds the header by the key, so it is read again in that way. Raises Unclear if it then differs."""
    for path in family.files:
        read = read_tables(contents[path], path, sheet=family.sheet, key=[each.header for each in key.columns])
        columns = {spelling(name) for table in read for name in table.columns}
        is_whole = all(spelling(column.header) in columns for column in family.columns)
        if not is_whole or {each.sheet for each in read} != {each.sheet for each in family.tables if each.path == path}:
            raise Unclear("More than one row could be its header. Give each table a sheet of its own.")


def _lends_keys(home: _Keyed, record: _Keyed) -> bool:
    """Whether `record` is keyed by ids that `home` gives out."""
    if len(record.key.columns) > 1 or len(home.key.columns) > 1:
        return False
    if home.family.slot and record.family.slot:
        return _claim_to_a_case(home) > _claim_to_a_case(record)
    if record.family.slot and home.family.is_log:
        return False
    column, key = record.key.columns[0], home.key.columns[0]
    if not (_is_namesake(column, key) or _refers_to(column, key, key.names.keys())):
        return False

    def claim(each: _Keyed) -> tuple[object, ...]:
        family = each.family
        is_named = family.is_named_for(each.key.columns[0])
        return is_named and bool(family.rows), each.key.distinct, len(family.columns), family.table

    return claim(home) > claim(record)


def _claim_to_a_case(record: _Keyed) -> tuple[object, ...]:
    """Of a case's files, the one that most cases have, and that says whose it is, gives the main record."""
    family = record.family
    filled = sum(bool(table.rows) for table in family.tables)
    has_a_name = any("name" in column.words for column in family.columns)
    return filled, bool(_name_halves(family.columns)), has_a_name, len(family.columns), family.table


def _name_halves(columns: Sequence[Column]) -> tuple[Column, ...]:
    """The one pair such as `First name` and `Last name`, or `Patient first name` and `Patient last name`."""
    firsts, lasts = ([each for each in columns if {half, "name"} <= each.words] for half in ("first", "last"))
    pairs = [(one, other) for one in firsts for other in lasts if one.words ^ other.words == {"first", "last"}]
    bare = [pair for pair in pairs if len(pair[0].words) == 2]
    return (bare or pairs)[0] if bare or len(pairs) == 1 else ()


def _refers_to(column: Column, key: Column, names: Set[Phrase]) -> bool:
    """Whether the column's values are among the names of a record with this key."""
    shared = column.names.keys() & names
    if _is_namesake(column, key):
        return bool(shared) or not column.cells
    share = sum(column.names[name] for name in shared) / max(len(column.cells), 1)
    # Two columns of plain numbers overlap by chance.
    return share >= MOST and len(shared) > 1 and not all("".join(name).isdecimal() for name in shared)


def _is_namesake(column: Column, key: Column) -> bool:
    """Such as `Invoice #` and `Invoice number`."""
    nouns = nouns_of(key.header)
    return bool(nouns) and nouns_of(column.header) == nouns and column.is_id == key.is_id


def _find_aliases(record: _Keyed) -> None:
    family, key = record.family, record.key.columns
    record.known_as = set(key[0].names)
    if any(table.shares_sheet for table in family.tables):
        return  # The rows of the other table would lack the alias's column.
    subject = {*nouns_of(family.titles[0]), *nouns_of(key[0].header)}
    own = [each for each in family.columns if each not in key and not (each.formulas or each.unreadable)]
    halves = _name_halves(own)
    whose = halves[0].words - {"first", "name"} if halves else frozenset()
    if family.slot:
        subject |= whose
    for column in (each for each in own if len(each.names) >= MOST * len(each.cells) and not each.is_secret):
        rest = set(nouns_of(column.header)) - subject
        # A name of one word, such as Mark or Page, would be found in texts that do not mean the record.
        is_long = sum(count for name, count in column.names.items() if len(name) > 1) >= MOST * len(column.cells)
        is_name = "name" in rest and rest <= _OWN_NAME and is_long
        is_address = column.type == "address" and rest <= _OWN_ADDRESS
        is_second_id = column.is_id and family.is_named_for(column) and is_long and bool(column.cells)
        if is_name or is_address or is_second_id:
            record.aliases.append((column,))
            record.known_as.update(column.names)
    if halves and whose <= subject:
        record.aliases.insert(0, halves)
        record.known_as.update(map(phrase_of, Key(halves).texts))


def _links(record: _Keyed, homes: Sequence[_Keyed]) -> dict[Column, _Keyed]:
    links: dict[Column, _Keyed] = {}
    aliases = {column for alias in record.aliases for column in alias}
    columns = [each for each in record.family.columns if each.type in ("text", "address") and each not in aliases]
    for column in sorted(columns, key=lambda each: not each.is_id):
        if record.is_home and record.key.columns == (column,):
            continue
        fitting = [home for home in homes if _refers_to(column, home.key.columns[0], home.known_as)]
        if home := max(fitting, key=lambda each: len(column.names.keys() & each.known_as), default=None):
            # Beside `Supplier id`, `Supplier name` stays text, so that a rule can compare the two.
            is_repeat = (
                home in links.values() and not column.is_id and bool(column.words & {"name", "email", home.name})
            )
            # A cell that repeats the id in the file's name stays text too.
            is_repeat |= bool(record.family.slot and home.family.slot) and column not in record.key.columns
            if not is_repeat:
                links[column] = home
    return links


def _proposed(record: _Keyed, homes: Sequence[_Keyed], parts: Sequence[_Keyed]) -> FoundRecord:
    """`parts` are the other files of a case, which its first record links to."""
    family, key = record.family, record.key
    links = _links(record, homes)
    names: dict[Column, str] = {}
    for column in family.columns:
        choices = [nouns_of(column.header)] if column in links else []
        names[column] = free_name([*choices, *field_names(column.header)], {*RECORD_FACTS, *names.values()}, "column")
    plain = {name: column for column, name in names.items() if column not in links}
    owns_ids = record.is_home and len(key.columns) == 1 and key.columns[0].is_id
    repeats = family.is_log and (key.distinct < len(key.texts) or not record.is_home)
    pattern = pattern_of(key.texts) if owns_ids else None
    # Ids in many shapes, such as invoice numbers, come from outside, where two senders may use the same one.
    gives_ids = owns_ids and bool(pattern or all(map(str.isdecimal, key.texts)))
    contracts = tuple(contracts_of(family, key, gives_ids, plain))
    headers = [column.header for column in key.columns]
    fields = {name: _field(column, links.get(column)) for column, name in names.items()}
    for part in parts if family.slot and record.is_home else ():
        fields[free_name([[part.name]], {*RECORD_FACTS, *fields}, "file")] = Field(family.slot, record=part.name)
    settings = RecordSettings(
        key=headers[0] if len(headers) == 1 else headers,
        table=family.table,
        sheet=family.sheet,
        pattern=pattern[0] if pattern else None,
        aliases=[_alias([names[column] for column in alias]) for alias in record.aliases],
        skip=[*family.skip, *skip_patterns(family.tables, key.texts)],
        optional=bool(family.slot) and not record.is_home,
        repeats="last" if repeats else "unclear",
        fields=fields,
        contract=[each.contract for each in contracts if each.is_live],
    )
    values = {name: found for name, each in plain.items() if (found := listed_values(each) or each.values)}
    evidence = {f"fields.{name}": _field_evidence(column, links.get(column)) for column, name in names.items()}
    in_contracts = {name for each in contracts for name in each.contract.allowed or ()}
    for name in values.keys() - in_contracts:
        evidence[f"fields.{name}"] = " | ".join(values[name])
    for name, allowed in (pair for each in settings.contract for pair in (each.allowed or {}).items()):
        if "" in allowed:
            settings = replace(settings, fields=settings.fields | {name: Field(plain[name].header, empty="")})
    evidence |= {
        "table": _table_evidence(family),
        "key": _key_evidence(family, key),
        "skip": "taken for a blank form" if family.skip else "",
        "repeats": "a log, so a key's last row counts" if repeats else "",
        "pattern": f"{pattern[1]:,} of {len(key.texts):,} keys" if pattern else "",
    }
    return FoundRecord(
        name=record.name,
        settings=settings,
        files=family.files,
        sheets=tuple(dict.fromkeys(table.sheet for table in family.tables)),
        rows=family.rows,
        columns={name: column.header for column, name in names.items()},
        values=values,
        evidence={setting: text for setting, text in evidence.items() if text},
        contracts=contracts,
        held={name: column.spellings.keys() for name, column in plain.items()},
    )


def _alias(fields: Sequence[str]) -> str:
    return fields[0] if len(fields) == 1 else " ".join(f"{{{name}}}" for name in fields)


def _field(column: Column, link: _Keyed | None) -> str | Field:
    if link:
        return Field(column.header, record=link.name)
    return column.header if column.type == "text" else Field(column.header, type=column.type)


def _field_evidence(column: Column, link: _Keyed | None) -> str:
    if link is None:
        return column.evidence
    found = sum(count for name, count in column.names.items() if name in link.known_as)
    return f"{found:,} of {len(column.cells):,} are there" if column.cells else "linked by its name alone"


def _key_evidence(family: Family, key: Key) -> str:
    if not family.rows:
        return "by its name alone"
    evidence = f"{key.distinct:,} different in {family.rows:,} rows"
    others = [each.header for each in family.columns if each.is_id and each.distinct == 1 and each not in key.columns]
    return f"{evidence}; also unique: {', '.join(others)}" if others else evidence


def _table_evidence(family: Family) -> str:
    notes = []
    if len(family.tables) > 1:
        is_by_file = len(family.files) == len(family.tables)
        notes.append(f"{len(family.tables):,} {'files' if is_by_file else 'sheets'}")
    if any(table.shares_sheet for table in family.tables):
        notes.append("the rows of any table below it on its sheet count as records too")
    if family.left_out:
        notes.append(f"no field for {', '.join(family.left_out)}, which not every table has or which is in braces")
    return "; ".join(notes)
