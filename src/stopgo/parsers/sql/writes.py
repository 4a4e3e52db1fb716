"""The effects of a parsed query, INSERT, UPDATE, DELETE or MERGE, including the writes inside it."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace
from sqlglot import exp

from stopgo.core.errors import Unclear
from stopgo.parsers.sql.conditions import keys_of, narrows
from stopgo.parsers.sql.effects import Effect, Kind
from stopgo.parsers.sql.names import Names


class Writes:
    """Finds the effects of one statement. `whole` has the facts that they all share."""

    def __init__(self, names: Names, whole: Effect) -> None:
        self._names = names
        self._whole = whole

    def effects(self, tree: exp.Expr) -> Iterator[Effect]:
        if isinstance(tree, exp.Query | exp.Values):
            yield self._filtered(replace(self._whole, kind="select"), [tree.args.get("where")])
        for node in tree.walk():
            if isinstance(node.parent, exp.When):
                continue
            if isinstance(node, exp.Into):
                yield self._on("create", node.this)
            elif isinstance(node, exp.Insert):
                yield from self._insert(node)
            elif isinstance(node, exp.Update):
                yield from self._update(node)
            elif isinstance(node, exp.Delete):
                yield from self._delete(node)
            elif isinstance(node, exp.Merge):
                yield from self._merge(node)

    def _insert(self, node: exp.Insert) -> Iterator[Effect]:
        is_listed = isinstance(node.this, exp.Schema)
        table = node.this.this if is_listed else node.this
        yield self._inserting(table, node.this.expressions if is_listed else [])
        # A conflict touches only the rows that have the keys of the new ones.
        conflict = node.args.get("conflict")
        if conflict and conflict.expressions:
            yield replace(self._on("update", table), assigned=_names(_set_in(conflict)), has_where=True)
        yield from self._replacing(node, table)

    def _inserting(self, table: exp.Expr, columns: Sequence[exp.Expr]) -> Effect:
        if columns:
            return replace(self._on("insert", table), assigned=_names(columns))
        doubt = "the INSERT does not list its columns. List them"
        return replace(self._on("insert", table), columns=None, assigned=None, doubt=doubt)

    def _replacing(self, node: exp.Expr, table: exp.Expr) -> Iterator[Effect]:
        if str(node.args.get("alternative")).lower() == "replace":
            yield replace(self._on("delete", table), has_where=True)

    def _update(self, node: exp.Update) -> Iterator[Effect]:
        tables = _joined(node.this)
        columns = _set_in(node)
        if len(tables) > 1:
            self._check_pointers([self._names.qualifier(each) for each in columns if each.table], tables)
        elif any(each.table and self._names.qualifier(each) != self._names.label(tables[0]) for each in columns):
            raise Unclear("it sets a field of a column")
        for table in tables:
            # In MySQL's UPDATE of several tables, a column with no table could be of any.
            own = [each for each in columns if self._names.qualifier(each) in (None, self._names.label(table))]
            if own:
                yield self._changing(replace(self._on("update", table), assigned=_names(own)), node, table)
                yield from self._replacing(node, table)

    def _delete(self, node: exp.Delete) -> Iterator[Effect]:
        tables = _joined(node.this)
        if len(tables) > 1 and node.args.get("using"):
            raise Unclear("it deletes from several tables with USING. Write a DELETE for each")
        if pointers := node.args.get("tables"):
            labels = [self._names.resolved(each.this) for each in pointers]
            self._check_pointers(labels, tables)
            tables = [table for table in tables if self._names.label(table) in labels]
        for table in tables:
            yield self._changing(self._on("delete", table), node, table)

    def _check_pointers(self, labels: Sequence[str | None], tables: Sequence[exp.Table]) -> None:
        if not {self._names.label(table) for table in tables}.issuperset(labels):
            raise Unclear("it is not clear which of its tables it writes")

    def _merge(self, node: exp.Merge) -> Iterator[Effect]:
        for when in node.args["whens"].expressions:
            then = when.args["then"]
            # The rows that ON does not match can be all of them.
            conditions = [when.args.get("condition"), node.args.get("on") if when.args.get("matched") else None]
            if isinstance(then, exp.Insert):
                yield self._inserting(node.this, then.this.expressions if then.this else [])
            elif isinstance(then, exp.Update):
                effect = replace(self._on("update", node.this), assigned=_names(_set_in(then)))
                yield self._filtered(effect, conditions, node.this)
            elif then.name.upper() == "DELETE":
                yield self._filtered(self._on("delete", node.this), conditions, node.this)
            elif then.name.upper() == "DO NOTHING":
                yield replace(self._whole, kind="select")
            else:
                raise Unclear("a branch of its MERGE is not understood")

    def _on(self, kind: Kind, table: exp.Expr) -> Effect:
        if not isinstance(table, exp.Table):
            raise Unclear("what it writes is not a table")
        written = frozenset(self._names.spellings(table))
        return replace(self._whole, kind=kind, written=written, tables=written.union(self._whole.tables or ()))

    def _changing(self, effect: Effect, node: exp.Expr, table: exp.Table) -> Effect:
        joins = node.this.args.get("joins") or []
        conditions = [node.args.get("where")]
        if not any(join.side for join in joins):  # An outer join keeps the rows that its ON does not match.
            conditions += [join.args.get("on") for join in joins]
        has_others = joins or node.args.get("from_") or node.args.get("using")
        return self._filtered(effect, conditions, table if has_others else None, self._names.label(table))

    def _filtered(
        self,
        effect: Effect,
        conditions: Sequence[exp.Expr | None],
        among_others: exp.Table | None = None,
        label: str | None = None,
    ) -> Effect:
        """Adds what the conditions say. A table that is `among_others` owns only the columns that name it."""

        def is_own(column: exp.Column) -> bool:
            qualifier = self._names.qualifier(column)
            if among_others:
                return qualifier == self._names.label(among_others)
            return label is None or qualifier in (None, label)

        given = [each for each in conditions if each]
        keys = frozenset(key for each in given for key in keys_of(each, is_own))
        return replace(effect, has_where=any(narrows(each, is_own) for each in given), keys=keys)


def _joined(first: object) -> list[exp.Table]:
    if not isinstance(first, exp.Table):
        raise Unclear("what it writes is not a table")
    found = [first, *(join.this for join in first.args.get("joins") or ())]
    tables = [each for each in found if isinstance(each, exp.Table)]
    if len(tables) < len(found) or any(each.args.get("joins") for each in tables[1:]):
        raise Unclear("what it writes is not a plain list of tables")
    return tables


def _set_in(node: exp.Expr) -> list[exp.Column]:
    """The columns on the left of each `=` after SET."""
    columns = []
    for assignment in node.expressions:
        # sqlglot reads `SET a = b OR c` as `(a = b) OR c`, so the column is the leftmost operand.
        left = assignment
        while isinstance(left, exp.Binary | exp.Bracket | exp.Paren | exp.Not | exp.Predicate) and left.this:
            left = left.this
        columns += left.expressions if isinstance(left, exp.Tuple) else [left]
    if not columns or not all(isinstance(each, exp.Column) for each in columns):
        raise Unclear("it is not clear which columns it sets")
    return columns


def _names(columns: Sequence[exp.Expr]) -> frozenset[str]:
    return frozenset(each.name.lower() for each in columns)
