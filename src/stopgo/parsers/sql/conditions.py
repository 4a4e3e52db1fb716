"""What a WHERE says about the rows of one table."""

from collections.abc import Callable

from sqlglot import exp

IsOwn = Callable[[exp.Column], bool]
"""Whether a column is of the table in question."""

_VALUES = (exp.Literal, exp.Placeholder, exp.Parameter, exp.Boolean)


def narrows(condition: exp.Expr, is_own: IsOwn, *, negated: bool = False) -> bool:
    """Whether every way to satisfy the condition tests a column of the table. `1 = 1` and `id = id` do not."""
    condition = _bare(condition)
    if isinstance(condition, exp.Not):
        return narrows(condition.this, is_own, negated=not negated)
    if isinstance(condition, exp.And | exp.Or):
        parts = (narrows(part, is_own, negated=negated) for part in condition.flatten(unnest=False))
        return any(parts) if isinstance(condition, exp.And) != negated else all(parts)
    if isinstance(condition, exp.Exists):
        return any(column.table and is_own(column) for column in condition.find_all(exp.Column))
    nodes = list(condition.walk(prune=lambda node: isinstance(node, exp.Query)))
    if any(isinstance(node, exp.Connector | exp.Case) for node in nodes):
        return False
    own = [node.name.lower() for node in nodes if isinstance(node, exp.Column) and is_own(node)]
    return bool(own) and len(own) == len(set(own))


def keys_of(condition: exp.Expr, is_own: IsOwn) -> set[str]:
    """The columns that the condition limits to values which the statement lists, as `id = 4` and `id IN (4, 5)` do."""
    condition = _bare(condition)
    if isinstance(condition, exp.And | exp.Or):
        parts = [keys_of(part, is_own) for part in condition.flatten(unnest=False)]
        return set.union(*parts) if isinstance(condition, exp.And) else set.intersection(*parts)
    if isinstance(condition, exp.EQ):
        pairs = [(condition.left, [condition.right]), (condition.right, [condition.left])]
    elif isinstance(condition, exp.In) and condition.expressions:
        pairs = [(condition.this, condition.expressions)]
    else:
        return set()
    return {
        column.name.lower()
        for column, values in pairs
        if isinstance(column, exp.Column) and is_own(column) and all(map(_is_value, values))
    }


def _is_value(node: exp.Expr) -> bool:
    while isinstance(node, exp.Cast | exp.Neg | exp.Paren):
        node = node.this
    return isinstance(node, _VALUES)


def _bare(node: exp.Expr) -> exp.Expr:
    while isinstance(node, exp.Paren | exp.Where):
        node = node.this
    return node
