"""PIVOT and UNPIVOT."""

import re
from collections.abc import Iterable
from itertools import product

from sqlglot import exp

from certification_pipeline.sql.names.expressions import evaluate
from certification_pipeline.sql.names.scope import Scope
from certification_pipeline.sql.names.values import SCALAR, Column, Gap, Name, Row, Value, either

_DYNAMIC = "the names of a pivot's columns depend on its data or on the warehouse"


def pivoted(pivot: exp.Pivot, row: Row, scope: Scope) -> Row:
    """`scope` holds the sources that make up `row`."""
    if pivot.this:  # DuckDB's statement, which has a grammar of its own
        for part in (*pivot.expressions, *(pivot.args.get("using") or ())):
            evaluate(part, scope)
        into = pivot.args.get("into")
        names = [c.name for c in into.find_all(exp.Column)] if into else ["name", "value"]
        made = [Column(Name.loose(name), Value(row.values)) for name in names]
        columns = [*row.columns, *made] if pivot.args.get("unpivot") else row.columns
        return Row(columns, Gap(_DYNAMIC, Value(row.values)))
    return _unpivot(pivot, row, scope) if pivot.args.get("unpivot") else _pivot(pivot, row, scope)


def _pivot(pivot: exp.Pivot, row: Row, scope: Scope) -> Row:
    aggregates = [(node.alias, evaluate(node, scope)) for node in pivot.expressions]
    keys = [field.this for field in pivot.fields]
    for key in keys:
        evaluate(key, scope)
    kept = _without(row, [*pivot.expressions, *keys])
    if group := pivot.args.get("group"):
        kept = [Column(Name.loose(key.name), evaluate(key, scope)) for key in group.expressions]
    dialect = scope.session.dialect.id
    labels = [[_label(value, dialect) for value in field.expressions] for field in pivot.fields]
    names = [
        (_name(parts, alias, len(aggregates), dialect), value)
        for parts in product(*labels)
        for alias, value in aggregates
    ]
    made = [Column(Name.loose(name), value) for name, value in names if name]
    if names and len(made) == len(names):
        return Row([*kept, *made], row.gap)
    return Row([*kept, *made], Gap(_DYNAMIC, Value(tuple(value for _, value in aggregates))))


def _label(value: exp.Expr, dialect: str) -> str | None:
    """What a value of the IN list adds to a column's name, if that is certain."""
    if isinstance(value, exp.Alias):
        return value.alias
    if not isinstance(value, exp.Literal):
        return None
    if dialect == "snowflake":
        return f"'{value.name}'" if value.is_string else value.name
    if dialect == "bigquery":
        return value.name if re.fullmatch(r"[A-Za-z_]\w*", value.name) else None
    return value.name if dialect == "duckdb" else None


def _name(labels: tuple[str | None, ...], alias: str, aggregates: int, dialect: str) -> str | None:
    if not all(labels):
        return None
    label = "_".join(filter(None, labels))
    if not alias:
        return label if aggregates == 1 else None
    return {"bigquery": f"{alias}_{label}", "duckdb": f"{label}_{alias}"}.get(dialect)


def _unpivot(pivot: exp.Pivot, row: Row, scope: Scope) -> Row:
    dialect = scope.session.dialect
    groups = [_members(group.unalias()) for field in pivot.fields for group in field.expressions]
    values = [[evaluate(member, scope) for member in group] for group in groups]
    holders = [member for node in pivot.expressions for member in _members(node)]
    made = [
        Column(dialect.name(_bare(holder)), either(v for of in values for v in of[at : at + 1]))
        for at, holder in enumerate(holders)
    ]
    labels = [Column(dialect.name(_bare(field.this)), SCALAR) for field in pivot.fields]
    kept = _without(row, (member for group in groups for member in group))
    return Row(kept + (made + labels if dialect.id == "bigquery" else labels + made), row.gap)


def _members(node: exp.Expr) -> list[exp.Expr]:
    node = node.this if isinstance(node, exp.Alias) else node
    return node.expressions if isinstance(node, exp.Tuple) else [node.unnest()]


def _bare(node: exp.Expr) -> exp.Expr:
    return node.this if isinstance(node, exp.Column) else node


def _without(row: Row, consumers: Iterable[exp.Expr]) -> list[Column]:
    used = {column.name.lower() for node in consumers for column in node.find_all(exp.Column)}
    return [column for column in row.columns if column.name.key not in used]
