"""INSERT, UPDATE, DELETE and MERGE."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from certification_pipeline.sql.names.expressions import check_condition, evaluate, path_of
from certification_pipeline.sql.names.resolution import Table, Write
from certification_pipeline.sql.names.scope import Scope, Source
from certification_pipeline.sql.names.select_list import selected
from certification_pipeline.sql.names.session import folded
from certification_pipeline.sql.names.sources import From, aliased, table_source
from certification_pipeline.sql.names.values import UNNAMED, Column, Name, Row, Value, stored


def resolve_change(node: exp.Expr, outer: Scope) -> Row:
    """Gives the row of its RETURNING."""
    session = outer.session
    named = node.this or node.args["tables"][0]
    table = named.this if isinstance(named, exp.Schema) else named
    target = table_source(table, session.use(table, is_read=False), outer)
    alias = table.args.get("alias")
    listed = named.expressions if isinstance(named, exp.Schema) else []
    if isinstance(node, exp.Insert) and alias:  # sqlglot takes `t AS x (a)` for an alias's list
        listed, target.name = listed or alias.columns, session.dialect.name(alias.this)
    else:
        target = aliased(table, target, outer)
    sources = From(outer.inner(target), list(target.row.columns))
    if isinstance(node, exp.Insert):
        written = _insert(node, listed, target, outer)
    else:
        _add_sources(node, sources)
        written = _assigned(node.expressions, target, sources.scope)
        if isinstance(node, exp.Merge):
            written = _merge(node, target, sources.scope)
    _record(target, session.line(table), written, outer)
    returning = node.args.get("returning")
    return selected(returning.expressions, sources.row, sources.scope) if returning else Row()


def resolve_inserts(node: exp.MultitableInserts, outer: Scope) -> None:
    """Snowflake's INSERT ALL, whose branches see the columns of one query."""
    row = outer.session.query(node.args["source"], outer)
    scope = outer.inner(Source(UNNAMED, row, "The query"))
    for branch in node.expressions:
        if branch.expression:
            evaluate(branch.expression, scope)
        resolve_change(branch.this, scope)


def _add_sources(node: exp.Expr, sources: From) -> None:
    using = node.args.get("using") or []
    for item in using if isinstance(using, list) else [using]:
        sources.add(item)
    if clause := node.args.get("from_"):
        sources.add(clause.this, clause.args.get("joins") or ())
    sources.check_conditions({})
    for key in ("on", "where"):
        if condition := node.args.get(key):
            check_condition(condition, sources.scope, is_join=True)


def _insert(
    node: exp.Insert, listed: Sequence[exp.Expr], target: Source, outer: Scope
) -> list[Column]:
    query = node.expression or node.args.get("source")
    row = outer.session.query(query, outer) if query else _offered(outer)
    if node.args.get("by_name"):
        written = list(row.columns)
        for column in written:
            outer.column_of(target.place, _identifier_of(column, outer))
    else:
        written = _placed(row, listed, target, outer)
    if conflict := node.args.get("conflict"):
        excluded = Source(Name.loose("excluded"), target.row, target.label, target.table)
        scope = outer.inner(target, excluded)
        for part in (*(conflict.args.get("conflict_keys") or ()), conflict.args.get("where")):
            if part:
                evaluate(part, scope)
        written += _assigned(conflict.expressions, target, scope)
    return written


def _offered(scope: Scope) -> Row:
    return scope.sources[0].row if scope.sources else Row()


def _identifier_of(column: Column, scope: Scope) -> exp.Identifier:
    identifier = exp.to_identifier(column.name.text, quoted=True)
    identifier.meta["line"] = column.line and column.line - scope.session.lines_before
    return identifier


def _placed(row: Row, listed: Sequence[exp.Expr], target: Source, scope: Scope) -> list[Column]:
    """The row under the names of the columns that it goes into."""
    names = [_target_name(node, target, scope) for node in listed]
    if not names and not target.row.gap:
        names = [column.name for column in target.row.columns]
    if row.gap or not names:  # the positions are not known
        return [c for c in row.columns if not names or any(map(c.name.means, names))]
    return [column._replace(name=name) for name, column in zip(names, row.columns, strict=False)]


def _target_name(node: exp.Expr, target: Source, scope: Scope) -> Name:
    if not (path := path_of(node)):
        evaluate(node, scope.inner(target))
        return Name.loose(column.name if (column := node.find(exp.Column)) else "")
    Scope(scope.session, None, [target]).resolve(path)
    names = [scope.session.dialect.name(part) for part in path]
    names = names[1:] if names[1:] and names[0].means(target.name) else names
    return Name.loose(".".join(name.text for name in names)) if names[1:] else names[0]


def _assigned(assignments: Sequence[exp.Expr], target: Source, scope: Scope) -> list[Column]:
    written = []
    for assignment in assignments:
        if not isinstance(assignment, exp.EQ):
            continue
        left, value = assignment.this, evaluate(assignment.expression, scope)
        holders = left.expressions if isinstance(left, exp.Tuple) else [left.unnest()]
        is_aligned = holders[1:] and len(value.inputs) == len(holders)
        for index, holder in enumerate(holders):
            name, line = _target_name(holder, target, scope), scope.session.line(holder)
            written.append(Column(name, value.inputs[index] if is_aligned else value, line))
    return written


def _merge(node: exp.Merge, target: Source, scope: Scope) -> list[Column]:
    written = []
    incoming = [source for source in scope.sources if source is not target]
    for when in node.args["whens"].expressions:
        sees = scope
        if not when.args.get("matched") and scope.session.dialect.is_strict:
            sees = replace(scope, sources=[target] if when.args.get("source") else incoming)
        if condition := when.args.get("condition"):
            evaluate(condition, sees)
        action = when.args["then"]
        if isinstance(action, exp.Update):
            written += _assigned(action.expressions, target, sees)
        elif isinstance(action, exp.Insert):
            listed = action.this.expressions if isinstance(action.this, exp.Tuple) else []
            row = incoming[0].row  # INSERT ROW
            if isinstance(values := action.expression, exp.Tuple):
                # The new row's values come from the source, even where the target has the name.
                source_first = replace(sees, sources=sees.sources[::-1])
                row = selected(values.expressions, row, source_first)
            written += _placed(row, listed, target, scope)
    return written


def _record(target: Source, line: int, written: list[Column], scope: Scope) -> None:
    session = scope.session
    assert target.table is not None
    key = folded(target.table)
    if key not in session.temporary:
        session.found.writes.append(Write(target.table, line, Row(written)))
    if made := session.made.get(key):  # its later readers get these values too
        new = stored(Row(written), made.name).columns
        columns = [_fed(column, new) for column in made.row.columns]
        session.made[key] = Table(made.name, Row(columns, made.row.gap))


def _fed(column: Column, written: Sequence[Column]) -> Column:
    more = [new.value for new in written if new.name.key.partition(".")[0] == column.name.key]
    if not more:
        return column
    old = column.value
    fields = old.fields and Row(
        [
            _fed(field, [field._replace(value=_part(v, field)) for v in more])
            for field in old.fields.columns
        ],
        old.fields.gap,
    )
    return column._replace(value=Value((old, *more), old.kind, fields, size=old.size))


def _part(value: Value, field: Column) -> Value:
    return (value.fields and value.fields.find(field.name)) or value
