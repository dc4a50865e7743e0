"""Checks that a patch leaves a statement what it was, since `SELECT 1` would pass most gates."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Self

from sqlglot import exp

from certification_pipeline.gates.static.outputs import outputs_of
from certification_pipeline.sql.parsing import UnparsedSql, parse
from certification_pipeline.triage.patches import Rejected

_HIDES_ROWS: dict[str, tuple[type[exp.Expr], ...]] = {
    "a way of de-duplicating": (exp.Distinct, exp.Group, exp.Qualify, exp.Window, exp.AggFunc),
    "a limit": (exp.Limit, exp.Offset, exp.Fetch, exp.TableSample),
    "a filter": (exp.Except, exp.Intersect, exp.Filter),
}
_HIDES_VALUES = (
    *(exp.Coalesce, exp.If, exp.Nullif, exp.Nvl2, exp.DecodeCase, exp.TryCast, exp.Try),
    *(exp.Greatest, exp.Least, exp.Abs, exp.Sign, exp.Rand, exp.Uuid, exp.Anonymous),
)


@dataclass(frozen=True)
class Shape:
    kinds: list[str]
    outputs: list[str]
    sources: Counter[str]
    filters: Counter[str]
    hiding: Counter[str]

    @classmethod
    def of(cls, sql: str | None, dialect: str) -> Self | None:
        try:
            statements = parse(sql or "", dialect)
        except UnparsedSql:
            return None
        nodes = [node for statement in statements for node in statement.walk()]
        return cls(
            kinds=["query" if isinstance(s, exp.Query) else s.key for s in statements],
            outputs=[name for statement in statements for name in _outputs(statement)],
            sources=Counter(_name(node) for node in nodes if isinstance(node, exp.Table)),
            filters=Counter(text for node in nodes for text in _filters(node)),
            hiding=Counter(what for node in nodes for what in _hiding(node)),
        )


def check_shape(after: Shape | None, earlier: list[Shape], repaired: Collection[str]) -> None:
    """Each trait must be as in an `earlier` version: the failing one, or the certified one."""
    if after is None:
        raise Rejected("its SQL cannot be parsed")
    if not earlier:
        raise Rejected("no earlier version of the SQL can be parsed, to compare it with")

    def kept(shape: Shape) -> list[str]:
        return [name for name in shape.outputs if name not in repaired]

    if all(after.kinds != shape.kinds for shape in earlier):
        raise Rejected("it does not keep one statement of the same kind")
    if all(kept(after) != kept(shape) for shape in earlier):
        raise Rejected("it changes the output columns")
    if all(after.sources != shape.sources for shape in earlier):
        raise Rejected("it changes what the statement reads")
    first, last = earlier[0], earlier[-1]
    if dropped := (first.filters & last.filters) - after.filters:
        raise Rejected(f"it drops or changes the filter `{next(iter(dropped))}`")
    if added := after.filters - (first.filters | last.filters):
        raise Rejected(f"it adds the filter `{next(iter(added))}`")
    if after.filters.total() < min(shape.filters.total() for shape in earlier):
        raise Rejected("it drops a filter")
    if hidden := after.hiding - (first.hiding | last.hiding):
        raise Rejected(f"it could pass by hiding rows or values: it adds {next(iter(hidden))}")


def _outputs(statement: exp.Expr) -> list[str]:
    query = statement if isinstance(statement, exp.Query) else statement.find(exp.Query)
    if query is None:
        return []
    outputs = outputs_of(query)
    return [*map(str.lower, outputs.names), *(["*"] if outputs.star else [])]


def _name(table: exp.Table) -> str:
    return ".".join(part.name for part in table.parts).lower()


def _conjuncts(condition: exp.Expr | None) -> list[exp.Expr]:
    if condition is None:
        return []
    condition = condition.unnest()
    if isinstance(condition, exp.And):
        return [*_conjuncts(condition.left), *_conjuncts(condition.right)]
    return [condition]


def _filters(node: exp.Expr) -> Iterator[str]:
    conditions: list[exp.Expr] = []
    if isinstance(node, exp.Where | exp.Having | exp.Qualify):
        conditions = _conjuncts(node.this)
    elif isinstance(node, exp.Join):
        conditions = [part for part in _conjuncts(node.args.get("on")) if _only_filters(part, node)]
    for condition in conditions:
        cte = node.find_ancestor(exp.CTE)
        yield condition.sql(comments=False, normalize=True) + (f" in {cte.alias}" if cte else "")


def _only_filters(condition: exp.Expr, join: exp.Join) -> bool:
    """A join's condition may be mended, but a filter is no less one for standing in it."""
    tables = {column.table.lower() for column in condition.find_all(exp.Column)}
    joined = join.this.alias_or_name.lower()
    if joined not in tables:
        return True
    # It may pick a kind of joined row, such as the current one, but not leave some out.
    return len(tables) == 1 and bool(condition.find(exp.NEQ, exp.Not, exp.NullSafeNEQ))


def _hiding(node: exp.Expr) -> Iterator[str]:
    for what, kinds in _HIDES_ROWS.items():
        if isinstance(node, kinds):
            yield f"{what} ({node.key.upper()})"
    if isinstance(node, exp.Union) and node.args.get("distinct"):
        yield "a way of de-duplicating (UNION)"
    if isinstance(node, exp.Join) and (
        not node.side or node.kind in ("SEMI", "ANTI") or node.method
    ):
        yield f"a join that drops rows {node.method} {node.kind.removeprefix('INNER')}".strip()
    if isinstance(node, exp.Join) and node.side == "RIGHT":
        yield "a join that drops rows"
    if isinstance(node, _HIDES_VALUES):
        cte = node.find_ancestor(exp.CTE)
        item = node.find_ancestor(exp.Alias)
        place = ".".join(each.alias for each in (cte, item) if each)
        function = node.name if isinstance(node, exp.Anonymous) else node.key
        yield f"{function.upper()} over `{place}`"
    if isinstance(node, exp.Alias) and _is_constant(node.this):
        yield f"a constant for `{node.alias}`"


def _is_constant(value: exp.Expr) -> bool:
    if not value.find(exp.Column, exp.Star):
        return True
    return any(
        (isinstance(node, exp.Mul) and any(_is_zero(side) for side in (node.left, node.right)))
        or (isinstance(node, exp.Sub | exp.Div) and node.left == node.right)
        for node in value.find_all(exp.Mul, exp.Sub, exp.Div)
    )


def _is_zero(value: exp.Expr) -> bool:
    return value.unnest().is_number and value.unnest().to_py() == 0
