"""The effects of SQL text, by example and against what SQLite itself says that a statement would touch."""

import random
import re
import sqlite3
from contextlib import closing

import pytest

from sql_support import DIALECTS, statements
from stopgo.parsers.sql.statements import effects_of

SCHEMA = """
    CREATE TABLE customers (id, name, email, ssn);
    CREATE TABLE orders (id, customer_id, total, status, created_at);
    CREATE TABLE tickets (id PRIMARY KEY, customer_id, order_id, status);
    CREATE TABLE notes (id, ticket_id, body);
    CREATE TABLE salaries (amount);
"""
WRITES = {sqlite3.SQLITE_INSERT: "insert", sqlite3.SQLITE_UPDATE: "update", sqlite3.SQLITE_DELETE: "delete"}
SPLICES = [
    *"'\"`[](),;.\\*?1x",
    *("--", "/*", "*/", "$a", ":a", "AS", "IN", "NOT", "OR", "ssn", "'ssn'", '"ssn"', "[SSN]"),
    *("salaries", "'salaries'"),
    *("\n", "\r", "main.", ", salaries", ", ssn", "(SELECT amount FROM salaries)", "; DELETE FROM notes;"),
    *("WITH salaries AS (SELECT 1)", "NATURAL JOIN customers", "RETURNING *", "OR REPLACE", "ORDER BY"),
]


def mutations(seed, count, dialect):
    chance = random.Random(seed)
    texts = [re.findall(r"\w+|\s+|.", text) for _, each, text in statements() if each == dialect]
    for _ in range(count):
        pieces = list(chance.choice(texts))
        for _ in range(chance.randint(1, 2)):
            place = chance.randrange(len(pieces) + 1)
            gap = chance.choice(["", " "])
            pieces[place : place + chance.randint(0, 1)] = [gap, chance.choice(SPLICES), gap]
        yield "".join(pieces)


def touched_by(text):
    """What SQLite asks leave for as it runs the text on an empty database. None if it refuses the text."""
    asked = []

    def authorize(code, table, column, *_):
        asked.append((code, table, column))
        return sqlite3.SQLITE_DENY if code in (sqlite3.SQLITE_ATTACH, sqlite3.SQLITE_RECURSIVE) else sqlite3.SQLITE_OK

    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(SCHEMA)
        database.set_authorizer(authorize)
        try:
            database.executescript(text)
        except sqlite3.Error:
            return None
    return [each for each in asked if each[0] in (sqlite3.SQLITE_READ, *WRITES) and f"TABLE {each[1]} " in SCHEMA]


def compare_with_sqlite(seed, count):
    compared = 0
    for text in mutations(seed, count, "sqlite"):
        if not (touched := touched_by(text)):
            continue
        effects = effects_of(text, "sqlite")
        if not all(effect.understood for effect in effects):
            continue
        compared += 1
        for code, table, column in touched:
            on_table = [effect for effect in effects if table in effect.tables]
            # With no column, SQLite also reports a CTE that has a table's name.
            assert on_table or (code == sqlite3.SQLITE_READ and not column and "WITH" in text), text
            if code in WRITES:
                assert any(table in each.written and each.kind in (WRITES[code], "drop") for each in on_table), text
            # SQLite expands `*` inside EXISTS, and the tables after an UPDATE's FROM, although no value is read.
            if column and not re.search(r"(?s)EXISTS.*\*|UPDATE.*FROM.*,", text):
                assert any(each.columns is None or column in each.columns for each in on_table), text
            if code == sqlite3.SQLITE_UPDATE:
                assert any(column in (each.assigned or ()) for each in on_table), text
    return compared


@pytest.mark.slow
def test_nothing_that_sqlite_touches_is_left_out():
    assert compare_with_sqlite(seed=1, count=3000) > 100


@pytest.mark.parametrize("dialect", DIALECTS.values())
def test_any_text_has_an_effect_and_each_unknown_fact_a_reason(dialect):
    for text in mutations(2, 400, dialect):
        effects = effects_of(text, dialect)
        assert effects, text
        assert all(each.doubt or None not in (each.kind, each.tables, each.columns) for each in effects), text


@pytest.mark.parametrize(
    ("dialect", "text", "expected"),
    [
        ("postgres", "WITH d AS (DELETE FROM a RETURNING x) SELECT x FROM d", [("select",), ("delete", "a")]),
        ("postgres", "SELECT x INTO b FROM a", [("select",), ("create", "b")]),
        ("postgres", "EXPLAIN (ANALYZE) UPDATE a SET x = 1", [("update", "a")]),
        (
            "postgres",
            "INSERT INTO a VALUES (1) ON CONFLICT (x) DO UPDATE SET y = 2",
            [("insert", "a"), ("update", "a")],
        ),
        ("postgres", "MERGE INTO a USING b ON a.x = b.x WHEN MATCHED THEN DELETE", [("delete", "a")]),
        ("postgres", 'TRUNCATE public.a, hr."B"', [("delete", "a", "b", "hr.B", "hr.b")]),
        ("postgres", "ALTER TABLE a RENAME TO b", [("alter", "a", "b")]),
        ("postgres", "CREATE TABLE b (x varchar(9) PRIMARY KEY)", [("create", "b")]),
        ("mysql", "REPLACE a (x) VALUES (1)", [("insert", "a"), ("delete", "a")]),
        ("mysql", "UPDATE a, b SET x = 1", [("update", "a"), ("update", "b")]),
        ("mysql", "DELETE c FROM a JOIN b c ON a.x = c.x", [("delete", "b")]),
        ("sqlite", "BEGIN; UPDATE OR REPLACE A SET x = 1", [("transaction",), ("update", "a"), ("delete", "a")]),
    ],
)
def test_each_write_is_an_effect_of_its_own(dialect, text, expected):
    assert [(each.kind, *sorted(each.written)) for each in effects_of(text, dialect)] == expected


@pytest.mark.parametrize(
    ("where", "has_where", "keys"),
    [
        ("id = 4", True, {"id"}),
        ("(id = $1::int AND x > 1) OR id IN (-1, 2)", True, {"id"}),
        ("id = 4 OR x = 1", True, set()),
        ("id > 0", True, set()),
        ("id IN (SELECT id FROM b)", True, set()),
        ("NOT (id = 4 OR true)", True, set()),
        ("EXISTS (SELECT 1 FROM b WHERE b.id = a.id)", True, set()),
        ("id = 4 OR true", False, set()),
        ("(id = 4 OR true) IS TRUE", False, set()),
        ("a.id = id + 0", False, set()),
    ],
)
def test_what_a_where_says_of_the_rows(where, has_where, keys):
    (effect,) = effects_of(f"DELETE FROM a WHERE {where}", "postgres")
    assert (effect.has_where, effect.keys) == (has_where, keys)


def test_every_argument_of_a_function_is_read():
    (effect,) = effects_of("SELECT date_trunc(unit, now()), length(a, b, (SELECT c FROM d))", "postgres")
    assert (effect.columns, effect.tables) == ({"unit", "a", "b", "c"}, {"d"})
    assert effect.functions == {"date_trunc", "now", "length"}


@pytest.mark.parametrize(
    "text",
    [
        "SELECT 1" + " " * 100_000,
        "SELECT 1;" * 101,
        "SELECT " + "(" * 21 + "1" + ")" * 21,
        "SELECT " + "NOT " * 5000 + "1",
        "SELECT 1 FROM a" + " JOIN b" * 40,
        " UNION ".join(["SELECT 1"] * 201),
        "SELECT 1 FROM " + "a" * 64,
        "SELECT 1from a",
        "SELECT c.'x' 'y' FROM a c",
        "DELETE a",
        "SELECT 1 FROM\N{NO-BREAK SPACE}a",
        "SELECT 1 {# x #}",
        "SELECT 'a\0'",
        "SELECT 1 /* a",
        "TRUNCATE a cascade",
        "DROP SCHEMA a",
        "CREATE FUNCTION f() RETURNS int AS $$ SELECT 1 $$ LANGUAGE sql",
        "ALTER SYSTEM SET work_mem = 1",
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_what_is_too_large_or_reaches_further_is_not_understood(text, caplog):
    (effect,) = effects_of(text, "postgres")
    assert (effect.understood, effect.tables) == (False, None)
    assert not caplog.records
