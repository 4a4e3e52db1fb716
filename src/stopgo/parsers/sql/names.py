"""The tables and columns that a parsed statement names."""

from collections.abc import Iterator

from sqlglot import exp

from stopgo.core.errors import Unclear

# PostgreSQL reads `c.to_json` as `to_json(c)`, if the table has no such column.
_TAKE_A_ROW = """
    array_agg concat hstore json_agg json_agg_strict json_build_array jsonb_agg jsonb_agg_strict jsonb_build_array
    any_value quote_literal quote_nullable record_out record_send row_to_json to_json to_jsonb
"""
_DEFAULT_SCHEMA = {"postgres": "public", "sqlite": "main"}


class Names:
    """Resolves the names in one statement. `schema` is the one that an unqualified table is in."""

    def __init__(self, tree: exp.Expr, dialect: str, schema: str | None) -> None:
        self._tree = tree
        self._dialect = dialect
        self._schema = schema or _DEFAULT_SCHEMA.get(dialect)

    def tables(self) -> set[str]:
        return {name for table in self._stored_tables() for name in self.spellings(table)}

    def spellings(self, table: exp.Table) -> set[str]:
        """Each name by which a rule might mean the table.

        `hr."Pay"` gives `pay`, `hr.pay` and `hr.Pay`. So a list of forbidden tables finds it, and a list of
        permitted ones does not take it for `pay`.
        """
        if not table.parts or not all(
            isinstance(part, exp.Identifier) and "." not in part.name for part in table.parts
        ):
            raise Unclear("a table is not given by a plain name")
        parts = [self.resolved(part) for part in table.parts]
        if len(parts) == 2 and parts[0] == self._schema:
            parts = parts[1:]
        return {".".join(parts), *(".".join(parts[start:]).lower() for start in range(len(parts)))}

    def resolved(self, name: exp.Expr) -> str:
        """A table's name as the database compares it. MySQL's can depend on case, and no database folds `É`."""
        if self._dialect == "mysql" or (self._dialect == "postgres" and name.args.get("quoted")):
            return name.name
        return name.name.encode().lower().decode()

    def label(self, table: exp.Table) -> str:
        """The name by which the statement's columns refer to the table."""
        alias = table.args.get("alias")
        return self.resolved(alias.this if alias and alias.this else table.parts[-1])

    def qualifier(self, column: exp.Column) -> str | None:
        return self.resolved(column.args["table"]) if column.args.get("table") else None

    def columns(self) -> set[str]:
        """In lower case, and without their tables. Any name that is not known to be something else counts."""
        found = {column.name for column in self._tree.find_all(exp.Column) if not column.is_star}
        for name in self._tree.find_all(exp.Identifier):
            is_other = isinstance(name.parent, exp.Column | exp.Table | exp.TableAlias | exp.Index)
            if not is_other and name.arg_key != "alias":
                found.add(name.name)
        # SQLite takes a string for a name in such a list.
        for join in self._tree.find_all(exp.Join):
            found.update(name.name for name in join.args.get("using") or ())
        return {name.lower() for name in found}

    def has_star(self) -> bool:
        """Whether it reads columns of a stored table without naming them."""
        stored = list(self._stored_tables())
        if any(join.method == "NATURAL" for join in self._tree.find_all(exp.Join)):
            return True
        # `customers AS c(a, b)` renames columns by position, and `(a JOIN b) AS c` makes a row of two tables.
        joined = [each for each in self._tree.find_all(exp.Subquery) if isinstance(each.unnest(), exp.Table)]
        if any(each.alias for each in joined) or any(table.alias_column_names for table in stored):
            return True
        labels = {self.label(table).lower() for table in stored} | {"excluded", "old", "new"}
        if self._dialect == "postgres" and self._reads_a_whole_row(labels):
            return True
        owners = {id(_owner(table)) for table in stored}
        return any(self._is_over_stored(star, labels, owners) for star in self._tree.find_all(exp.Star))

    def _is_over_stored(self, star: exp.Star, labels: set[str], owners: set[int]) -> bool:
        if isinstance(star.parent, exp.Anonymous) and star.parent.name.lower() == "count":
            return False
        if isinstance(star.parent, exp.Column):
            return star.parent.table.lower() in labels
        owner = _owner(star)
        return id(owner) in owners and not (owner and isinstance(owner.parent, exp.Exists))

    def _reads_a_whole_row(self, labels: set[str]) -> bool:
        for column in self._tree.find_all(exp.Column):
            name = column.name.lower()
            if (name in labels and not column.table) or (column.table and name in _TAKE_A_ROW.split()):
                return True
        return False

    def _stored_tables(self) -> Iterator[exp.Table]:
        for table in self._tree.find_all(exp.Table):
            is_function = isinstance(table.this, exp.Func)
            is_dual = self._dialect == "mysql" and table.sql().lower() == "dual"
            # In `DELETE o FROM orders o` and `FOR UPDATE OF o`, the first `o` only points at a table.
            is_pointer = isinstance(table.parent, exp.Lock) or (
                isinstance(table.parent, exp.Delete) and table.arg_key == "tables"
            )
            if not (is_function or is_dual or is_pointer or self._is_cte(table)):
                yield table

    def _is_cte(self, table: exp.Table) -> bool:
        """Whether a WITH clause that is in scope defines the name. What a statement writes is always a stored table."""
        if table.db or not (isinstance(table.parent, exp.From | exp.Join) or table.arg_key == "using"):
            return False
        name = self.resolved(table.this)
        node: exp.Expr = table
        while parent := node.parent:
            clause = parent.args.get("with_")
            visible = clause.expressions if clause and clause is not node else []
            if isinstance(parent, exp.With):
                visible = parent.expressions if parent.args.get("recursive") else parent.expressions[: node.index]
            if any(self.resolved(cte.args["alias"].this) == name for cte in visible):
                return True
            node = parent
        return False


def _owner(node: exp.Expr) -> exp.Expr | None:
    """The innermost query or write that the node is part of."""
    return node.find_ancestor(exp.Select, exp.Insert, exp.Update, exp.Delete, exp.Merge)
