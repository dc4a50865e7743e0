"""The value of a small SQL expression, where that is the same on every warehouse."""

import operator
import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from enum import Enum
from typing import Any, Final, TypeAlias

from sqlglot import exp

from certification_pipeline.sql.parsing import UnparsedSql, parse_query


class Unknown(Enum):
    UNKNOWN = "unknown"


UNKNOWN: Final = Unknown.UNKNOWN

Value: TypeAlias = Decimal | str | bool | Unknown | None
"""None is SQL's NULL."""
Lookup: TypeAlias = Callable[[exp.Expr], Value]

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
    exp.EQ: operator.eq,
    exp.NEQ: operator.ne,
    exp.GT: operator.gt,
    exp.GTE: operator.ge,
    exp.LT: operator.lt,
    exp.LTE: operator.le,
}
_ARITHMETIC: dict[type, Callable[..., Any]] = {
    exp.Add: operator.add,
    exp.Sub: operator.sub,
    exp.Mul: operator.mul,
    exp.Div: operator.truediv,
    exp.IntDiv: operator.floordiv,
    exp.Mod: operator.mod,
    exp.Neg: operator.neg,
    exp.Abs: abs,
    exp.Floor: lambda number: number.to_integral("ROUND_FLOOR"),
    exp.Ceil: lambda number: number.to_integral("ROUND_CEILING"),
    exp.Round: lambda number, places=0: number.quantize(Decimal(10) ** -places, "ROUND_HALF_UP"),
    exp.Least: lambda *numbers: min(numbers),
    exp.Greatest: lambda *numbers: max(numbers),
}


def parse_expression(text: str, dialect: str) -> exp.Expr | None:
    try:
        selects = parse_query(f"select ({text}\n)", dialect).selects
    except UnparsedSql:
        return None
    return selects[0] if len(selects) == 1 else None


def evaluate(node: exp.Expr, lookup: Lookup = lambda _: UNKNOWN) -> Value:
    """`lookup` gives the value of columns, and of whatever else is not understood here."""

    def value(child: exp.Expr | None) -> Value:
        return evaluate(child, lookup) if child else None

    match node:
        case exp.Null():
            return None
        case exp.Boolean():
            return bool(node.this)
        case exp.Literal():
            return str(node.this) if node.is_string else _calculate(Decimal, node.this)
        case exp.Paren():
            return value(node.this)
        case exp.Cast():
            return _cast(value(node.this), node.to)
        case exp.Not():
            return _not(value(node.this))
        case exp.And():
            return _all(map(value, node.flatten()))
        case exp.Or():
            return _any(map(value, node.flatten()))
        case exp.Is() | exp.NullSafeEQ() | exp.NullSafeNEQ():
            same = _same(value(node.this), value(node.expression))
            negated = isinstance(node, exp.NullSafeNEQ) or node.args.get("negate")
            return _not(same) if negated else same
        case exp.Between() if not node.args.get("symmetric"):
            low, middle, high = (value(node.args[key]) for key in ("low", "this", "high"))
            return _all([_compare(exp.LTE, low, middle), _compare(exp.LTE, middle, high)])
        case exp.In() if not any(map(node.args.get, ("query", "unnest", "field"))):
            sought = value(node.this)
            return _any(_compare(exp.EQ, sought, value(item)) for item in node.expressions)
        case exp.Coalesce():
            return next((v for v in map(value, node.iter_expressions()) if v is not None), None)
        case exp.If() | exp.Case():
            return _choose(node, value)
    if type(node) in _COMPARISONS:
        return _compare(type(node), value(node.this), value(node.expression))
    if type(node) in _ARITHMETIC:
        operands = [value(child) for child in node.iter_expressions()]
        if all(isinstance(operand, Decimal) for operand in operands):
            return _calculate(_ARITHMETIC[type(node)], *operands)
        return None if None in operands and not isinstance(node, exp.Func) else UNKNOWN
    return lookup(node)


def _calculate(function: Callable[..., Value], *operands: object) -> Value:
    try:
        return function(*operands)
    except (ArithmeticError, TypeError):
        return UNKNOWN


def _cast(value: Value, to: exp.DataType) -> Value:
    if isinstance(value, str):
        return value if to.is_type("date") and _ISO_DATE.fullmatch(value) else UNKNOWN
    if isinstance(value, Decimal | bool):
        is_whole = value == int(value) and to.is_type(*exp.DataType.NUMERIC_TYPES)
        return Decimal(value) if is_whole else UNKNOWN
    return value


def _not(value: Value) -> Value:
    if isinstance(value, str):
        return UNKNOWN
    return value if value is None or value is UNKNOWN else not value


def _all(values: Iterable[Value]) -> Value:
    return _not(_any(map(_not, values)))


def _any(values: Iterable[Value]) -> Value:
    truths = {_not(_not(value)) for value in values}
    return next((truth for truth in (True, UNKNOWN, None) if truth in truths), False)


def _same(left: Value, right: Value) -> Value:
    if left is UNKNOWN or right is UNKNOWN:
        return UNKNOWN
    return left is right if left is None or right is None else _compare(exp.EQ, left, right)


def _compare(comparison: type, left: Value, right: Value) -> Value:
    if left is None or right is None:
        return None
    if left is UNKNOWN or right is UNKNOWN or isinstance(left, str) != isinstance(right, str):
        return UNKNOWN
    if isinstance(left, str) and left != right and comparison not in (exp.EQ, exp.NEQ):
        # The order of other text depends on the collation, and on the type it is cast to.
        in_order = _ISO_DATE.match(left) and _ISO_DATE.match(str(right))
        return _COMPARISONS[comparison](left, right) if in_order else UNKNOWN
    return _COMPARISONS[comparison](left, right)


def _choose(node: exp.If | exp.Case, value: Callable[[exp.Expr | None], Value]) -> Value:
    is_case = isinstance(node, exp.Case)
    for branch in node.args["ifs"] if is_case else [node]:
        taken = value(branch.this)
        if is_case and node.this:
            taken = _compare(exp.EQ, value(node.this), taken)
        if taken:
            return UNKNOWN if taken is UNKNOWN else value(branch.args["true"])
    return value(node.args.get("default" if is_case else "false"))
