"""Database clients, and the kinds of statement that they are given."""

import posixpath
import re
from dataclasses import replace
from itertools import pairwise

from stopgo.coding.actions.partial import ANY
from stopgo.coding.shell.invocation import Invocation, named
from stopgo.coding.shell.options import Syntax, parse
from stopgo.coding.shell.scope import Value

# Dialects disagree on what ends a string and what starts a comment, so statements are read both ways.
_STANDARD = re.compile(r"""'[^']*'|"[^"]*"|--[^\n]*|/\*.*?(?:\*/|\Z)""", re.DOTALL)
_MYSQL = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|(?:--\s|#)[^\n]*|/\*!\d*|/\*.*?(?:\*/|\Z)""", re.DOTALL)
_MODIFIERS = frozenset(["OR", "REPLACE", "TEMP", "TEMPORARY", "UNIQUE", "MATERIALIZED", "VIRTUAL", "FOREIGN"])
_LEADING = frozenset(["BEGIN", "DO", "THEN", "EXPLAIN", "ANALYZE"])
_NOT_COLUMNS = frozenset(
    ["CONSTRAINT", "INDEX", "KEY", "PRIMARY", "FOREIGN", "CHECK", "NOT", "DEFAULT", "IDENTITY", "EXPRESSION"]
)
"""What `ALTER TABLE` can drop without a loss of values."""
_STATEMENT_FLAGS = "-c --command -e --execute -q -Q --query -cmd"


def statement_kinds(text: str) -> set[str] | None:
    """Such as `SELECT` and `DROP TABLE`. None if a statement starts with something unknown."""
    kinds = set()
    for dialect in (_STANDARD, _MYSQL):
        bare = re.sub(r"(?m)^[ \t]*[.\\].*$|\\[gG]|^GO$", ";", dialect.sub(" ", text))
        for statement in bare.upper().split(";"):
            words = re.findall(rf"[A-Z_][A-Z0-9_]*|{ANY}", statement)
            while len(words) > 1 and words[0] in _LEADING:
                del words[0]
            if words[:1] == ["WITH"]:
                kinds |= {"SELECT", "INSERT", "UPDATE", "DELETE"}.intersection(words)
            elif words:
                subject = [word for word in words[1:] if word not in _MODIFIERS][:1]
                kinds.add(" ".join([words[0], *subject]) if words[0] in ("CREATE", "ALTER", "DROP") else words[0])
            if words[:1] == ["DELETE"] and "WHERE" not in words:
                kinds.add("DELETE ALL")
    return None if any(ANY in kind for kind in kinds) else kinds


def _take_statements(run: Invocation, given: list[Value]) -> None:
    fed = run.streams.input
    texts = [*given, *([fed] if fed and not fed.is_file else [])]
    run.sql = statement_kinds("\n;\n".join(each.text for each in texts))
    if any(_loses_values(each.text) for each in texts):
        run.effects.add("destroys_data")


def _loses_values(text: str) -> bool:
    """Whether a statement drops a column, or overwrites one in every row."""
    statements = (re.findall(r"\w+", each) for each in _STANDARD.sub(" ", text).upper().split(";"))
    return any(
        (words[:1] == ["UPDATE"] and "WHERE" not in words)
        or (
            words[:1] == ["ALTER"]
            and any(one == "DROP" and other not in _NOT_COLUMNS for one, other in pairwise(words))
        )
        for words in statements
    )


def _client(run: Invocation) -> None:
    file_flags = "--file -i -f" if run.program == "psql" else "--file -i"
    run.read(run.arguments.values(file_flags))
    _take_statements(run, run.arguments.values(_STATEMENT_FLAGS))


def _embedded(run: Invocation) -> None:
    _take_statements(run, [*run.operands[1:], *run.arguments.values("-cmd -c -s")])
    database = [each.having(re.sub(r"^file:|\?.*", "", each.text)) for each in run.operands[:1]]
    database = [each for each in database if each.text != ":memory:"]
    run.read(database)
    only_reads = run.sql == {"SELECT"} or run.arguments.has("-readonly --readonly")
    if not only_reads:
        run.write(database)


def in_container(run: Invocation) -> None:
    """Find the SQL that a client in a container is given. Its files are not this machine's, but its tables are real."""
    if Value("exec") not in run.operands and Value("run") not in run.operands:
        return
    for index, word in enumerate(run.words):
        client = PROGRAMS.get(posixpath.basename(word.text))
        if client:
            inner = replace(run, arguments=parse(run.words[index + 1 :], client.syntax))
            embedded = inner.operands[1:] if client.effects is _embedded else []
            _take_statements(inner, [*embedded, *inner.arguments.values(_STATEMENT_FLAGS)])
            run.sql = None if run.sql is None or inner.sql is None else run.sql | inner.sql


PROGRAMS = {
    **named(
        "psql", Syntax("-c --command -f --file -d --dbname -h --host -p --port -U --username -v -o -F -P"), _client
    ),
    **named("mysql mariadb", Syntax("-e --execute -h --host -P --port -u --user -D --database -S -p?"), _client),
    **named("sqlcmd", Syntax("-q -Q -i -S -U -P -d"), _client),
    **named("clickhouse-client clickhouse cockroach cqlsh snowsql", Syntax("-q --query -e --execute"), _client),
    **named("sqlite3 sqlite duckdb", Syntax("-cmd -c -s -init -separator -nullvalue", combines=False), _embedded),
}
