"""Checks the names in an expression, and works out its value."""

from collections.abc import Callable, Iterable
from typing import Any

from sqlglot import exp

from certification_pipeline.sql.names.dialects import KEYWORD_ARGUMENTS
from certification_pipeline.sql.names.resolution import Equality
from certification_pipeline.sql.names.scope import Scope
from certification_pipeline.sql.names.shapes import cast, shape_of
from certification_pipeline.sql.names.values import (
    NULL,
    SCALAR,
    UNNAMED,
    Column,
    Gap,
    Kind,
    Name,
    Row,
    Value,
    either,
    struct_of,
)

_SCALAR_RESULTS = (
    *(exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Neg, exp.Predicate, exp.Connector, exp.Sum),
    *(exp.Concat, exp.Lower, exp.Upper, exp.Trim, exp.Substring, exp.Split, exp.RegexpExtractAll),
    *(exp.GenerateSeries, exp.GenerateDateArray, exp.GenerateTimestampArray, exp.StringToArray),
    *(exp.Date, exp.DateAdd, exp.DateSub, exp.DateTrunc, exp.CurrentDate, exp.ToCodePoints),
)


def evaluate(node: exp.Expr, scope: Scope) -> Value:
    if handler := _HANDLERS.get(type(node)):
        return handler(node, scope)
    return Value(_inputs(node.iter_expressions(), scope), _kind_of(node))


def _inputs(nodes: Iterable[exp.Expr], scope: Scope) -> tuple[Value, ...]:
    # A loop, since generated SQL chains thousands of ORs.
    inputs, pending = [], list(nodes)
    while pending:
        node = pending.pop()
        if handler := _HANDLERS.get(type(node)):
            inputs.append(handler(node, scope))
        else:
            pending.extend(node.iter_expressions())
    return tuple(inputs)


def _kind_of(node: exp.Expr) -> Kind:
    if isinstance(node, _SCALAR_RESULTS):
        return "scalar"
    return "json" if "json" in node.key else "unknown"


def path_of(node: exp.Expr) -> list[exp.Expr] | None:
    """The parts of `a.b.c`, if the expression is no more than that."""
    after: list[exp.Expr] = []
    while isinstance(node, exp.Dot):
        after.append(node.expression)
        node = node.this
    path = [*(node.parts if isinstance(node, exp.Column) else [node]), *reversed(after)]
    return path if all(type(part) is exp.Identifier for part in path) else None


def implied_name(node: exp.Expr, scope: Scope) -> Name:
    """What a select list or a STRUCT calls the expression."""
    dialect = scope.session.dialect
    wrappers = (exp.Paren, exp.Cast, exp.Bracket) if dialect.id == "postgres" else exp.Paren
    while isinstance(node, wrappers):
        node = node.this
    if isinstance(node, exp.Alias):
        name = node.args["alias"]
    elif isinstance(node, exp.Column | exp.PropertyEQ):
        name = node.this
    else:
        name = node.expression if isinstance(node, exp.Dot) else None
    return dialect.name(name) if isinstance(name, exp.Identifier | exp.Literal) else UNNAMED


def check_condition(condition: exp.Expr, scope: Scope, is_join: bool) -> None:
    """Also notes each equality between the columns of two sources."""
    pending = [condition]
    while pending:
        node = pending.pop()
        if isinstance(node, exp.Connector | exp.Paren | exp.Where):
            pending.extend(node.iter_expressions())
        elif isinstance(node, exp.EQ | exp.NullSafeEQ):
            left, right = evaluate(node.this, scope), evaluate(node.expression, scope)
            paths = [path_of(_uncast(side)) for side in (node.this, node.expression)]
            sources = {scope.source_of(path) for path in paths if path and all(paths)}
            if len(sources) == 2:
                joins = is_join and sources.issubset(scope.sources)
                equality = Equality(left, right, scope.session.line(node), joins)
                scope.session.found.equalities.append(equality)
        else:
            evaluate(node, scope)


def _uncast(node: exp.Expr) -> exp.Expr:
    while isinstance(node, exp.Cast | exp.Paren):
        node = node.this
    return node


def _column(node: exp.Column, scope: Scope) -> Value:
    path = node.parts
    if node.is_star and scope.session.dialect.has_row_values:
        return scope.resolve(path[:-1])
    if type(node.this) is not exp.Identifier:  # t.* or t.$1
        return _whole_row(node, scope)
    is_argument = type(node.parent) is exp.Anonymous or node.arg_key in ("unit", "form")
    may_be_keyword = is_argument and node.name.lower() in KEYWORD_ARGUMENTS
    return (scope.lenient() if may_be_keyword else scope).resolve(path)


def _dot(node: exp.Dot, scope: Scope) -> Value:
    base, member = node.this, node.expression
    if path := path_of(node):
        is_column = node.find(exp.Column)  # otherwise it starts at a lambda's parameter
        return (scope if is_column else scope.lenient()).resolve(path)
    if isinstance(member, exp.Identifier):
        return scope.field_of(evaluate(base, scope), member, _label(base))
    if isinstance(member, exp.Star):
        return evaluate(base, scope)
    # `a.f()` calls a function of the schema `a`, or in DuckDB passes the column `a` to one.
    receiver = scope.lenient().resolve(path) if (path := path_of(base)) else evaluate(base, scope)
    return Value((receiver, evaluate(member, scope)))


def _label(node: exp.Expr) -> str:
    column = node.find(exp.Column)
    return column.name if column and isinstance(node, exp.Bracket | exp.Paren) else "The struct"


def _bracket(node: exp.Bracket, scope: Scope) -> Value:
    value = evaluate(node.this, scope)
    _inputs(node.expressions, scope)
    key = node.expressions[0] if node.expressions else None
    if value.fields and key and key.is_string:
        return value.fields.find(Name.loose(key.name)) or Value((value,))
    # A subscript can also pick a struct's field by position, so the shape only holds for an array.
    is_struct = isinstance(node.this, exp.Struct)
    return Value((value,)) if is_struct else value


def _struct(node: exp.Struct | exp.Tuple, scope: Scope) -> Value:
    columns = []
    for member in node.expressions:
        value = evaluate(member.expression if isinstance(member, exp.PropertyEQ) else member, scope)
        name = implied_name(member, scope) if isinstance(node, exp.Struct) else UNNAMED
        columns.append(Column(Name.loose(name.text), value))
    if scope.session.dialect.id == "snowflake":  # there it is an OBJECT, which has any key
        return Value(Row(columns).values, "json")
    has_star = any(member.is_star for member in node.expressions)
    gap = Gap("the struct is made of a star", Value(Row(columns).values)) if has_star else None
    return struct_of(Row(columns, gap))


def _query(node: exp.Expr, scope: Scope) -> Value:
    row = scope.session.query(node, scope)
    return row.value or (row.values[0] if len(row.values) == 1 else Value(row.values))


def _case(node: exp.Case, scope: Scope) -> Value:
    results = [branch.args["true"] for branch in node.args["ifs"]] + [node.args.get("default")]
    _inputs(filter(None, [node.this, *(branch.this for branch in node.args["ifs"])]), scope)
    return either([evaluate(result, scope) for result in results if result])


def _lambda(node: exp.Lambda | exp.Comprehension, scope: Scope) -> Value:
    if isinstance(node.this, exp.Literal):  # JSON's arrow: f(document -> 'key')
        return Value(tuple(scope.lenient().resolve([part]) for part in node.expressions))
    parameters = [*node.expressions, node.args.get("expression"), node.args.get("position")]
    inner = scope.inner()
    for name in (Name.loose(parameter.name) for parameter in parameters if parameter):
        inner.aliases[name.key] = Column(name, Value())
    body = [node.args.get(key) for key in ("this", "iterator", "condition")]
    return Value(_inputs(filter(None, body), inner))


def _whole_row(_: exp.Expr, scope: Scope) -> Value:
    return Value(tuple(value for source in scope.sources for value in source.row.values))


def _table(node: exp.Table, scope: Scope) -> Value:
    """An argument of a table function. It may also be a model, or a connection."""
    if isinstance(node.this, exp.Identifier) and not node.db:
        row = scope.cte(scope.session.dialect.name(node.this))
        return Value(row.values if row else ())
    return Value(scope.session.tables.table(scope.session.name_of(node)).row.values)


def _counted(node: exp.Expr, scope: Scope) -> Value:
    """The result tells how many rows there are, or whether there are any, and not their values."""
    _inputs((child for child in node.iter_expressions() if type(child) is not exp.Star), scope)
    return SCALAR


def _in(node: exp.In, scope: Scope) -> Value:
    _inputs((child for child in node.iter_expressions() if child is not node.this), scope)
    return Value((evaluate(node.this, scope),), "scalar")


def _within_group(node: exp.WithinGroup, scope: Scope) -> Value:
    """A percentile is one of the ordered values. A list of other values is only sorted by them."""
    keys = node.expression.expressions if node.expression else ()
    value, ordering = evaluate(node.this, scope), _inputs(keys, scope)
    is_list = isinstance(node.this, exp.GroupConcat | exp.ArrayAgg)
    return value if is_list else Value((value, *ordering))


def _picks(*keys: str) -> Callable[[exp.Expr, Scope], Value]:
    """The result is one of these arguments. The others only filter, order or choose."""

    def handler(node: exp.Expr, scope: Scope) -> Value:
        values = [(child.arg_key, evaluate(child, scope)) for child in node.iter_expressions()]
        return either(value for key, value in values if key in keys)

    return handler


_HANDLERS: dict[type, Callable[[Any, Scope], Value]] = {
    exp.Column: _column,
    exp.Dot: _dot,
    exp.Bracket: _bracket,
    exp.Case: _case,
    exp.In: _in,
    exp.WithinGroup: _within_group,
    exp.Table: _table,
    exp.Literal: lambda node, scope: SCALAR,
    exp.Boolean: lambda node, scope: SCALAR,
    exp.Null: lambda node, scope: NULL,
    exp.DataType: lambda node, scope: NULL,
    exp.Parameter: lambda node, scope: Value(),
    exp.Alias: lambda node, scope: evaluate(node.this, scope),
    exp.Paren: lambda node, scope: evaluate(node.this, scope),
    exp.Collate: lambda node, scope: evaluate(node.this, scope),
    exp.Kwarg: lambda node, scope: evaluate(node.expression, scope),
    exp.PropertyEQ: lambda node, scope: evaluate(node.expression, scope),
    exp.If: _picks("true", "false"),
    **dict.fromkeys(
        (exp.Cast, exp.TryCast),
        lambda node, scope: cast(evaluate(node.this, scope), shape_of(node.args.get("to"))),
    ),
    **dict.fromkeys((exp.Struct, exp.Tuple), _struct),
    **dict.fromkeys((exp.Lambda, exp.Comprehension), _lambda),
    **dict.fromkeys((exp.Star, exp.Columns, exp.PositionalColumn), _whole_row),
    **dict.fromkeys((exp.Select, exp.Subquery, exp.Union, exp.Intersect, exp.Except), _query),
    **dict.fromkeys(
        (exp.Count, exp.CountIf, exp.ApproxDistinct, exp.Exists, exp.Is, exp.ArraySize), _counted
    ),
    **dict.fromkeys(
        (exp.Coalesce, exp.Array, exp.ArrayConcat, exp.Distinct), _picks("this", "expressions")
    ),
    **dict.fromkeys((exp.Lag, exp.Lead), _picks("this", "default")),
    **dict.fromkeys(
        (
            *(exp.Window, exp.Filter, exp.Order, exp.Limit, exp.HavingMax, exp.IgnoreNulls),
            *(exp.RespectNulls, exp.AnyValue, exp.FirstValue, exp.LastValue, exp.NthValue),
            *(exp.ArgMax, exp.ArgMin, exp.ArrayAgg, exp.ArrayConcatAgg, exp.ArrayReverse),
            exp.Nullif,
        ),
        _picks("this"),
    ),
}
