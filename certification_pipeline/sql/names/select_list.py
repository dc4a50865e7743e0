"""The columns that a select list returns."""

from collections.abc import Sequence

from sqlglot import exp

from certification_pipeline.sql.names.expressions import evaluate, implied_name, path_of
from certification_pipeline.sql.names.resolution import Place
from certification_pipeline.sql.names.scope import Scope
from certification_pipeline.sql.names.sources import star_of
from certification_pipeline.sql.names.values import UNNAMED, Column, Gap, Row, Value, joint_gap

_EXPANDS = "an expression in the select list may return several columns"


def selected(items: Sequence[exp.Expr], everything: Row, scope: Scope) -> Row:
    """`everything` is what a bare `*` stands for."""
    columns: list[Column] = []
    gaps: list[Gap | None] = []
    sees_aliases = "expressions" in scope.session.dialect.aliases_in
    for item in items:
        if star := _star_in(item):
            row = _modified(star, _starred(item, everything, scope), scope)
            columns += row.columns
            gaps.append(row.gap)
            continue
        column = Column(implied_name(item, scope), evaluate(item, scope), scope.session.line(item))
        columns.append(column)
        if _may_expand(item, column, scope):
            gaps.append(Gap(_EXPANDS, column.value))
        if sees_aliases and isinstance(item, exp.Alias):
            if (early := scope.aliases.get(column.name.key)) and not early.line:
                early.value.inputs = (column.value,)
            scope.aliases[column.name.key] = column
    return Row(columns, joint_gap(gaps))


def early_aliases(items: Sequence[exp.Expr], scope: Scope) -> dict[str, Column]:
    """Stand-ins for aliases that are used before they are defined. `selected` fills them in."""
    names = [
        implied_name(item, scope)
        for item in items
        if isinstance(item, exp.Alias)
        and all(c.name.lower() != item.alias.lower() for c in item.find_all(exp.Column))
    ]
    return {name.key: Column(name, Value()) for name in names}


def _star_in(item: exp.Expr) -> exp.Star | None:
    kind = type(item)
    last = item.this if kind is exp.Column else item.expression if kind is exp.Dot else item
    return last if isinstance(last, exp.Star) else None


def _may_expand(item: exp.Expr, column: Column, scope: Scope) -> bool:
    if isinstance(item, exp.Aliases):
        return True
    if scope.session.dialect.id != "duckdb":
        return False
    inner = item.unalias()
    if isinstance(inner, exp.Explode):  # UNNEST of a struct gives a column for each field
        return column.value.kind == "unknown" and not all(
            value.kind == "scalar" for value in column.value.inputs
        )
    return (isinstance(inner.this, exp.Star) and not isinstance(inner, exp.Func)) or bool(
        item.find(exp.Columns)
    )


def _starred(item: exp.Expr, everything: Row, scope: Scope) -> Place:
    if isinstance(item, exp.Star):
        only = scope.sources[0] if len(scope.sources) == 1 else None
        return Place(only.label, everything, only.table) if only else Place("`*`", everything)
    path = item.parts[:-1] if isinstance(item, exp.Column) else path_of(item.this)
    source = scope.source_of([*path, exp.to_identifier("*")]) if path else None
    if path and source and source.name.means(scope.session.dialect.name(path[-1])):
        return Place(source.label, Row(star_of(source), source.row.gap), source.table)
    value = scope.resolve(path) if path else evaluate(item.this, scope)
    row = value.fields or Row(gap=Gap("the fields that a star expands are not known", value))
    return Place(path[-1].name if path else "The struct", row, value.origin and value.origin.table)


def _modified(star: exp.Star, place: Place, scope: Scope) -> Row:
    """After EXCEPT, REPLACE and RENAME."""
    name_of = scope.session.dialect.name
    columns = list(place.row.columns)
    for node in star.args.get("except_") or ():
        path = path_of(node) or [node]
        if len(path) > 1:  # DuckDB's EXCLUDE (t.a) spares another table's a
            gone = Column(name_of(path[-1]), scope.resolve(path))
            same = [c for c in columns if c.name.means(gone.name) and c.value is gone.value]
            if same:
                columns.remove(same[0])
        else:
            scope.column_of(place, path[0])
            name = name_of(path[0])
            columns = [column for column in columns if not column.name.means(name)]
    for node in star.args.get("replace") or ():
        if isinstance(node, exp.Alias):
            scope.column_of(place, node.args["alias"])
            new = Column(
                name_of(node.args["alias"]), evaluate(node, scope), scope.session.line(node)
            )
            columns = [new if column.name.means(new.name) else column for column in columns]
    for node in star.args.get("rename") or ():
        old, name = implied_name(node.this, scope), implied_name(node, scope)
        if old is not UNNAMED:
            scope.column_of(place, node.this.this)
        columns = [c._replace(name=name) if c.name.means(old) else c for c in columns]
    if star.args.get("ilike"):
        return Row(columns, place.row.gap or Gap("a pattern picks the columns"))
    return Row(columns, place.row.gap)
