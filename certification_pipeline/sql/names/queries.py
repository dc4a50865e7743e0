"""Checks the names in a query, and works out the row that it returns."""

from dataclasses import replace

from sqlglot import exp
from sqlglot.helper import ensure_list

from certification_pipeline.sql.names.expressions import check_condition, evaluate
from certification_pipeline.sql.names.pivots import pivoted
from certification_pipeline.sql.names.scope import Scope, Source
from certification_pipeline.sql.names.select_list import early_aliases, selected
from certification_pipeline.sql.names.sources import From
from certification_pipeline.sql.names.values import (
    UNNAMED,
    Column,
    Gap,
    Name,
    Row,
    Value,
    renamed,
    stacked,
    stacked_by_name,
    struct_of,
    value_table,
)

_CLAUSES = ("connect", "group", "having", "windows", "qualify", "distinct", "order")
_HIERARCHY = ("level", "connect_by_isleaf", "connect_by_iscycle", "prior")


def resolve_query(node: exp.Expr, outer: Scope) -> Row:
    outer = with_ctes(node, outer)
    if isinstance(node, exp.Select):
        return _select(node, outer)
    if isinstance(node, exp.SetOperation):
        return _ordered(node, _set_operation(node, outer), outer)
    if isinstance(node, exp.Subquery):
        return _ordered(node, resolve_query(node.this, outer), outer)
    if isinstance(node, exp.Values):
        return _values(node, outer)
    if isinstance(node, exp.Table | exp.Pivot):
        sources = From(outer.inner())
        sources.add(node.this if isinstance(node, exp.Pivot) else node)
        row = sources.row
        return pivoted(node, row, sources.scope) if isinstance(node, exp.Pivot) else row
    if isinstance(node, exp.Insert | exp.Update | exp.Delete | exp.Merge):
        return outer.session.change(node, outer)
    return Row(gap=Gap(f"the columns of {node.key.upper()} are not known"))


def with_ctes(node: exp.Expr, outer: Scope) -> Scope:
    if not (clause := node.args.get("with_")):
        return outer
    scope, session = outer.inner(), outer.session
    names = [session.dialect.name(cte.args["alias"].this) for cte in clause.expressions]
    if clause.recursive:  # they may also read those that follow
        later = Row(gap=Gap("it reads a CTE that is defined further down"))
        scope.ctes = {name.key: (name, later) for name in names}
    may_recur = clause.recursive or session.dialect.id not in ("bigquery", "postgres", "duckdb")
    for name, cte in zip(names, clause.expressions, strict=True):
        columns = [session.dialect.name(column) for column in cte.args["alias"].columns]
        body = cte.this.unnest()
        if may_recur and isinstance(body, exp.Union) and _reads(body.expression, name):
            row = _recursive(name, columns, body, scope)
        else:
            row = renamed(resolve_query(cte.this, scope), columns)
        if clause.args.get("search"):
            row = Row(row.columns, Gap("SEARCH and CYCLE add columns"))
        scope.ctes[name.key] = (name, session.tables.cte(name.key, row))
    return scope


def _reads(query: exp.Expr, cte: Name) -> bool:
    return any(not t.db and t.name.lower() == cte.key for t in query.find_all(exp.Table))


def _recursive(name: Name, columns: list[Name], body: exp.Union, scope: Scope) -> Row:
    inner = with_ctes(body, scope)
    anchor = renamed(resolve_query(body.this, inner), columns)
    looped = [
        c._replace(value=replace(c.value, origin=None, inputs=(c.value,), is_copy=False))
        for c in anchor.columns
    ]
    row = Row(looped, anchor.gap)
    scope.ctes[name.key] = (name, row)
    step = resolve_query(body.expression, inner)
    for column, fed_back in zip(looped, step.columns, strict=False):
        column.value.inputs += (fed_back.value,)
    return row


def _select(node: exp.Select, outer: Scope) -> Row:
    scope, dialect, args = outer.inner(), outer.session.dialect, node.args
    if dialect.sees_later_aliases:
        scope.aliases = early_aliases(node.expressions, scope)
    sources = From(scope)
    if clause := args.get("from_"):
        sources.add(clause.this, args.get("joins") or ())
        sources.star = sources.pivot(node, sources.star)
    for lateral in args.get("laterals") or ():
        sources.add(lateral)
    everything = sources.row
    if args.get("connect"):
        scope.aliases |= {key: Column(Name.loose(key), Value(kind="scalar")) for key in _HIERARCHY}
    if args.get("match"):
        everything = Row(gap=Gap("MATCH_RECOGNIZE makes its own columns", Value(everything.values)))
        scope.sources.append(Source(UNNAMED, everything, "MATCH_RECOGNIZE"))

    row = selected(node.expressions, everything, scope)
    _check_clauses(node, sources, row, row.gap is not everything.gap)
    if args.get("kind") == "VALUE" and len(row.values) == 1:
        return value_table(row.values[0], "the selected value")
    return Row(row.columns, row.gap, struct_of(row)) if args.get("kind") == "STRUCT" else row


def _check_clauses(node: exp.Select, sources: From, row: Row, adds_unknown_names: bool) -> None:
    scope, aliases_in = sources.scope, sources.scope.session.dialect.aliases_in
    sources.check_conditions(scope.aliases if "joins" in aliases_in else {})
    if where := node.args.get("where"):  # the aliases that it may see are in the scope by now
        check_condition(where, scope, is_join=sources.has_comma_join)
    if not (clauses := [key for key in _CLAUSES if node.args.get(key)]):
        return
    named = replace(scope, aliases=scope.aliases | {c.name.key: c for c in row.columns})
    if adds_unknown_names:
        named.sources = [*scope.sources, Source(UNNAMED, Row(gap=row.gap), "The select list")]
    for key in clauses:
        for part in ensure_list(node.args[key]):
            evaluate(part, named if key in aliases_in else scope)


def _set_operation(node: exp.SetOperation, scope: Scope) -> Row:
    # A loop, since generated SQL chains thousands of UNIONs.
    chain = [node]
    while isinstance(left := chain[-1].this, exp.SetOperation) and not left.args.get("with_"):
        chain.append(left)
    rows = [resolve_query(left, scope)]
    for operation in reversed(chain):
        right = resolve_query(operation.expression, scope)
        if operation.args.get("by_name"):
            rows = [_by_name(operation, stacked(rows), right, scope)]
        elif not isinstance(operation, exp.Except):  # whose right side only filters
            rows.append(right)
    return stacked(rows)


def _by_name(operation: exp.SetOperation, left: Row, right: Row, scope: Scope) -> Row:
    row = stacked_by_name([left, right])
    columns = row.columns
    if listed := operation.args.get("on"):
        inner = scope.inner(Source(UNNAMED, row, "The union"))
        return Row([Column(Name.loose(key.name), evaluate(key, inner)) for key in listed])
    if operation.kind == "INNER" and not operation.side and not row.gap:
        columns = [c for c in columns if left.find(c.name) and right.find(c.name)]
    elif operation.side == "LEFT" and not left.gap:
        columns = [column for column in columns if left.find(column.name)]
    return Row(columns, row.gap)


def _ordered(node: exp.Expr, row: Row, outer: Scope) -> Row:
    if order := node.args.get("order"):
        scope = outer.inner(Source(UNNAMED, row, "The query"))
        # Some warehouses also sort by a name that only a branch, or its table, has.
        sees_branches = not outer.session.dialect.is_strict or isinstance(node, exp.Subquery)
        inside = {
            identifier.name.lower()
            for branch in (node.this, node.args.get("expression"))
            if branch and sees_branches
            for identifier in branch.find_all(exp.Identifier)
        }
        scope.aliases = {key: Column(Name.loose(key), Value()) for key in inside}
        is_bracketed = isinstance(node, exp.Subquery) and outer.session.dialect.id != "bigquery"
        evaluate(order, scope.lenient() if is_bracketed else scope)
    return row


def _values(node: exp.Values, scope: Scope) -> Row:
    name = scope.session.dialect.values_column
    rows = [
        Row(
            [
                Column(Name.loose(name(index)), evaluate(cell, scope))
                for index, cell in enumerate(r.expressions if isinstance(r, exp.Tuple) else [r])
            ]
        )
        for r in node.expressions
    ]
    return stacked(rows) if rows else Row()
