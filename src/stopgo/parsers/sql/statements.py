"""From SQL text to its effects. Whatever is not fully understood gives an effect whose facts are unknown."""

import logging
import re
from collections.abc import Collection, Iterator, Sequence
from contextvars import ContextVar
from itertools import pairwise

from msgspec.structs import replace
from sqlglot import Dialect, exp
from sqlglot.tokenizer_core import Token, TokenType

from stopgo.core.errors import Unclear
from stopgo.parsers.sql.effects import NOTHING, Effect, Kind
from stopgo.parsers.sql.functions import PURE, functions_in
from stopgo.parsers.sql.lexer import split
from stopgo.parsers.sql.names import Names
from stopgo.parsers.sql.writes import Writes

MAX_SELECTS = 200
_NODES_PER_TOKEN = 5
"""The parser also counts the nodes that it throws away, so this limits its backtracking."""

_EXPLAIN = re.compile(
    r"(?i)explain\b *"
    r"(?:\( *(?!select|with|values|table)\w[\w ,]*\) *|(?:analy[sz]e|verbose|query +plan|format *= *\w+) +)*"
)
_TRANSACTION = re.compile(
    r"(?i)(?:begin(?: +(?:deferred|immediate|exclusive))?|start|commit|end|rollback)(?: +(?:transaction|work))?"
    r"(?: +read +only)?|(?:savepoint|release(?: +savepoint)?|rollback +to(?: +savepoint)?) +\w+"
)
_NAME = r"""["'`]?[\w.]+["'`]?"""
_SHOW = re.compile(
    r"(?i)show +(?:full +)?(?:tables|databases)"
    rf"|(?:describe|desc|show +create +table|show +(?:full +)?(?:columns|index|indexes) +from) +(?P<table>{_NAME})"
    rf"|pragma +(?:table_x?info|index_list|foreign_key_list) *\( *(?P<argument>{_NAME}) *\)"
)
_ON_ROWS = ("select", "with", "values", "insert", "update", "delete", "merge", "(")
_ON_TABLES: dict[str, Kind] = {"create": "create", "alter": "alter", "drop": "drop", "truncate": "delete"}
_TREES = (exp.Query, exp.Values, exp.Insert, exp.Update, exp.Delete, exp.Merge)

_is_parsing = ContextVar("is_parsing", default=False)
# sqlglot logs the statements that it gives up on, and they may be private. Its other users keep their warnings.
logging.getLogger("sqlglot").addFilter(lambda record: not _is_parsing.get())


def effects_of(text: str, dialect: str, schema: str | None = None, functions: Collection[str] = ()) -> list[Effect]:
    """The effects of each statement, in order. `functions` are trusted to do no more than compute a value."""
    try:
        statements = split(text, dialect)
    except Unclear as error:
        return [Effect(doubt=str(error))]
    reader = _Reader(dialect, schema, PURE[dialect].union(functions))
    effects: list[Effect] = []
    for statement in statements:
        try:
            effects += list(reader.effects(statement))
        except Unclear as error:
            effects.append(Effect(doubt=str(error)))
        except RecursionError:
            effects.append(Effect(doubt="it is nested too deep"))
    return effects


class _Reader:
    """Reads single statements of one dialect."""

    def __init__(self, dialect: str, schema: str | None, functions: frozenset[str]) -> None:
        self._dialect = dialect
        self._schema = schema
        self._functions = functions

    def effects(self, text: str) -> Iterator[Effect]:
        # EXPLAIN can run its statement, so it is judged as that statement.
        if explain := _EXPLAIN.match(text):
            text = text[explain.end() :]
        text = re.sub(r"(?i)^replace +(?:into +)?", "INSERT OR REPLACE INTO ", text)
        first = re.split(r"(?<=\()|\b(?<=\w)", text, maxsplit=1)[0].lower()
        if _TRANSACTION.fullmatch(text):
            yield replace(NOTHING, kind="transaction")
        elif shown := _SHOW.fullmatch(text):
            table = shown["table"] or shown["argument"]
            query = next(self.effects(f"SELECT 1 FROM {table}")) if table else NOTHING
            yield replace(query, kind="show")
        elif first in ("grant", "revoke"):
            yield Effect("grant", doubt="a GRANT or REVOKE is not read")
        elif first in _ON_ROWS or first in _ON_TABLES:
            yield from self._parsed_effects(text, _ON_TABLES.get(first))
        else:
            raise Unclear(f"a statement that starts with {first[:20].upper()!a} is not read")

    def _parsed_effects(self, text: str, definition: Kind | None) -> Iterator[Effect]:
        tree, tokens = self._parse(text)
        self._check(tree, tokens, is_definition=definition is not None)
        functions = frozenset(functions_in(tree, tokens))
        if others := sorted(functions - self._functions):
            doubt = f"the function {others[0]!a} could do anything. The policy's `sql.functions` can vouch for it"
            yield Effect(functions=functions, doubt=doubt)
            return
        names = Names(tree, self._dialect, self._schema)
        whole = replace(NOTHING, tables=frozenset(names.tables()), functions=functions)
        if names.has_star():
            whole = replace(whole, star=True, columns=None, doubt="it reads whole rows, as `*` does. Name the columns")
        else:
            whole = replace(whole, columns=frozenset(names.columns()))
        if definition:
            yield _defining(tree, tokens, names, replace(whole, kind=definition))
        yield from Writes(names, whole).effects(tree)

    def _parse(self, text: str) -> tuple[exp.Expr, list[Token]]:
        dialect = Dialect.get_or_raise(self._dialect)
        parsing = _is_parsing.set(True)
        try:
            tokens = dialect.tokenize(text)
            _keep_all_arguments(tokens)
            (tree,) = dialect.parser(max_nodes=1000 + _NODES_PER_TOKEN * len(tokens)).parse(tokens, text)
        except Exception:  # On odd text, sqlglot raises more than its own errors.
            tree = None
        finally:
            _is_parsing.reset(parsing)
        if tree is None or tree.find(exp.Command):
            raise Unclear(f"it cannot be parsed as {self._dialect}, or is too complex")
        return tree, tokens

    def _check(self, tree: exp.Expr, tokens: Sequence[Token], *, is_definition: bool) -> None:
        """Refuses what sqlglot accepts, but does not read as a database would."""
        if not is_definition and not isinstance(tree, _TREES):
            raise Unclear("it is not a query or a write")
        selects = sum(token.token_type is TokenType.SELECT for token in tokens)
        if selects > MAX_SELECTS or selects > len(list(tree.find_all(exp.Select))):
            raise Unclear(f"it has over {MAX_SELECTS} SELECTs, or one where none is expected")
        for before, token in pairwise(tokens):
            names_its_kind = is_definition and before.text.lower() in (*_ON_TABLES, "temp", "temporary", "unlogged")
            if token.token_type is TokenType.TABLE and not names_its_kind:
                raise Unclear("`TABLE name` is not read. Write a SELECT")
            # SQLite takes a string for a name wherever only a name can stand.
            if before.token_type is TokenType.DOT and token.token_type is TokenType.STRING:
                raise Unclear("a name is written as a string. Put it in double quotes")
        for node in tree.walk():
            if isinstance(node, exp.In) and node.args.get("field"):
                raise Unclear("`IN name` is not read. Write a SELECT")
            # PostgreSQL reads `(value).name` as `name(value)`.
            if isinstance(node, exp.Dot) and not isinstance(node.expression, exp.Func):
                raise Unclear("`(value).name` could call a function")
            if isinstance(node, exp.PropertyEQ) or (isinstance(node, exp.CTE) and not isinstance(node.this, _TREES)):
                raise Unclear("it sets a variable, or its WITH holds something other than a query or a write")


def _keep_all_arguments(tokens: Sequence[Token]) -> None:
    """sqlglot drops some arguments of the functions that it knows. Its own marker makes it treat each as unknown."""
    for token in tokens:
        if token.comments:
            raise ValueError("the lexer has removed every real comment")
        if token.token_type is TokenType.R_PAREN:
            token.comments = [exp.SQLGLOT_ANONYMOUS]


def _defining(tree: exp.Expr, tokens: Sequence[Token], names: Names, effect: Effect) -> Effect:
    """The effect of CREATE, ALTER, DROP or TRUNCATE."""
    what = "TABLE" if isinstance(tree, exp.TruncateTable) else str(tree.args.get("kind")).upper()
    is_plain = what in ("TABLE", "VIEW") or (what, effect.kind) == ("INDEX", "create")
    cascades = effect.kind != "create" and any(token.text.upper() == "CASCADE" for token in tokens)
    if not is_plain or cascades or tree.args.get("is_database"):
        return Effect(effect.kind, doubt="it can reach tables that it does not name")
    # Only the tables of a query are merely read. Any other is made, changed, renamed, or tied to the first.
    changed = (table for table in tree.find_all(exp.Table) if not table.find_ancestor(exp.Query))
    written = frozenset(name for table in changed for name in names.spellings(table))
    return replace(effect, written=written)
