"""Proves that a `where` keeps no row, by having DuckDB try every row that could matter.

A column that is only compared with constants can stand in few ways to them: null, equal to one,
between two, or beyond all. Any other use of a column counts as possibly true.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from decimal import Decimal
from itertools import pairwise
from math import prod

from sqlglot import exp
from sqlglot.optimizer.simplify import simplify

from certification_pipeline.gates.static.expressions import has_rows, is_same_everywhere

Value = Decimal | str | None

_MAX_ROWS = 1_000_000
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_ORDERS = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)


def is_never_true(
    condition: exp.Expr, is_possible: Callable[[str, Value], bool] = lambda column, value: True
) -> bool:
    """`is_possible` narrows the rows to those with certain values in certain columns."""
    where = exp.Where(this=condition.copy())
    for column in list(where.find_all(exp.Column)):
        name = ".".join(part.name for part in column.parts).lower()
        is_null = is_possible(name, None) and not is_possible(name, "")
        column.replace(exp.null() if is_null else exp.column(name, quoted=True))
    constants: dict[str, set[Value]] = defaultdict(set)
    for term, is_negated in list(_terms(where.this)):
        if not is_same_everywhere(term) or (compared := _compared(term)) is None:
            term.replace(exp.Boolean(this=not is_negated))
        elif used := term.find(exp.Column):
            constants[used.name] |= compared
    choices = {
        name: [value for value in _telling_values(values) if is_possible(name, value)]
        for name, values in constants.items()
    }
    is_mixed = any(len(set(map(type, values))) > 1 for values in constants.values())
    if is_mixed or prod(map(len, choices.values())) > _MAX_ROWS:
        return False
    query = exp.select("1").from_("(select 1)").where(where.this)
    for number, (name, values) in enumerate(choices.items()):
        rows = [(_literal(value),) for value in values]
        query = query.join(exp.values(rows, f"t{number}", [name]), copy=False)
    return has_rows(query.sql("duckdb", identify=True)) is False


def _terms(condition: exp.Expr, is_negated: bool = False) -> Iterator[tuple[exp.Expr, bool]]:
    """What AND, OR and NOT combine."""
    if isinstance(condition, exp.And | exp.Or):
        for part in condition.flatten():
            yield from _terms(part, is_negated)
    elif isinstance(condition, exp.Paren | exp.Not):
        yield from _terms(condition.this, is_negated != isinstance(condition, exp.Not))
    else:
        yield condition, is_negated


def _compared(term: exp.Expr) -> set[Value] | None:
    """The constants that the term compares its one column with. None if it does anything else."""
    if isinstance(term, exp.Column):
        return {Decimal(0)}
    if (column := term.find(exp.Column)) is None:
        return set()
    if not isinstance(term, exp.Predicate):
        return None
    values: set[Value] = set()
    for side in (side for side in term.iter_expressions() if side.unnest() != column):
        is_date = isinstance(side, exp.Cast) and side.to.is_type("date")
        constant = side.replace(simplify((side.this if is_date else side).copy()))
        if constant.is_number or isinstance(constant, exp.Boolean):
            values.add(Decimal(constant.to_py()))
        # The order of other text depends on the collation, and on the type that it is cast to.
        elif constant.is_string and (
            _ISO_DATE.match(constant.name) or not isinstance(term, _ORDERS)
        ):
            values.add(constant.name)
        elif not isinstance(constant, exp.Null):
            return None
    return values


def _telling_values(constants: set[Value]) -> list[Value]:
    texts = sorted(value for value in constants if isinstance(value, str))
    if texts:
        return [None, " ", *texts, *(f"{text}\x01" for text in texts)]
    numbers = sorted(value for value in constants if isinstance(value, Decimal)) or [Decimal(0)]
    edges = [numbers[0] - 2, *numbers, numbers[-1] + 2]
    return [None, *numbers, *((low + high) / 2 for low, high in pairwise(edges))]


def _literal(value: Value) -> exp.Expr:
    return exp.Literal.number(value) if isinstance(value, Decimal) else exp.convert(value)
