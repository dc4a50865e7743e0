"""FROM items that make rows of values: UNNEST, FLATTEN and other functions."""

from collections.abc import Sequence

from sqlglot import exp

from certification_pipeline.sql.names.expressions import evaluate, path_of
from certification_pipeline.sql.names.scope import Scope, Source
from certification_pipeline.sql.names.values import (
    SCALAR,
    UNNAMED,
    Column,
    Gap,
    Name,
    Row,
    Value,
    renamed,
    value_table,
)

_FLATTEN = ("seq", "key", "path", "index", "value", "this")


def array_sources(item: exp.Expr, arrays: Sequence[Value], scope: Scope) -> list[Source]:
    dialect = scope.session.dialect
    alias = item.args.get("alias") or exp.TableAlias()
    name = dialect.name(alias.this) if alias.this else UNNAMED
    columns = [dialect.name(column) for column in alias.columns]
    if dialect.id == "bigquery" and arrays:
        path = item.parts if isinstance(item, exp.Table) else path_of(item.expressions[0])
        implied = dialect.name(path[-1]) if path else UNNAMED
        name = columns[0] if columns else name if name.text else implied
        label = name.text or "the array"
        sources = [Source(name, value_table(arrays[0], label), label, _table_of(arrays[0]))]
        counter = "offset"
    else:
        called = name if dialect.id != "duckdb" and name.text else Name.loose("unnest")
        row = renamed(Row([Column(called, array) for array in arrays]), columns)
        if dialect.id != "duckdb" and any(array.kind == "unknown" for array in arrays):
            row.gap = Gap("the array may hold records", Value(tuple(arrays)), bool(columns))
        sources = [Source(name if name.text else called, row, name.text or "UNNEST")]
        counter = "ordinality"
    if offset := item.args.get("offset"):
        is_named = isinstance(offset, exp.Expr)
        position = Column(dialect.name(offset) if is_named else Name.loose(counter), SCALAR)
        if dialect.id == "bigquery":
            sources.append(Source(UNNAMED, Row([position]), "WITH OFFSET"))
        else:
            sources[0].row = Row([*row.columns, position], row.gap)
    return sources


def _table_of(value: Value) -> tuple[str, ...] | None:
    return value.origin.table if value.origin else None


def function_row(item: exp.Expr, scope: Scope) -> Row:
    call = item.this
    if isinstance(call, exp.Explode) and scope.session.dialect.id == "snowflake":
        flattened = Value((evaluate(call, scope),), "json")
        names = map(Name.loose, _FLATTEN)
        return Row([Column(n, SCALAR if n.key in ("seq", "index") else flattened) for n in names])
    if isinstance(call, exp.Unnest):
        return array_sources(call, [evaluate(e, scope) for e in call.expressions], scope)[0].row
    if isinstance(call, exp.GenerateSeries) and not item.args.get("ordinality"):
        series = evaluate(call, scope)
        own = "range" if call.args.get("is_end_exclusive") else "generate_series"
        is_named_by_alias = item.alias and scope.session.dialect.id != "duckdb"
        return Row([Column(Name.loose(item.alias if is_named_by_alias else own), series)])
    # Outside Postgres, an argument may be an option or a model as well as a column.
    sees = scope if scope.session.dialect.id == "postgres" else scope.lenient()
    arguments = evaluate(call, sees) if isinstance(call, exp.Expr) else Value()
    return Row(gap=Gap("the columns of a table function are not known", arguments))
