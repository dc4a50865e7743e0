"""Proves that a `where` keeps no row, by trying every row that could make a difference.

A column that is only compared with constants can stand in few ways to them: null, equal to one,
between two, or beyond all. Any other use of a column counts as possibly true.
"""

from collections import defaultdict
from collections.abc import Callable
from decimal import Decimal
from itertools import pairwise, product
from math import prod

from sqlglot import exp

from certification_pipeline.gates.static.evaluation import UNKNOWN, Value, evaluate

_MAX_STEPS = 200_000


def is_never_true(
    condition: exp.Expr, is_possible: Callable[[str, Value], bool] = lambda column, value: True
) -> bool:
    """`is_possible` narrows the rows to those with certain values in certain columns."""
    constants: dict[str, set[Value]] = defaultdict(set)
    plain_uses = set()
    for column in condition.find_all(exp.Column):
        compared_with = _compared_with(column)
        constants[_name(column)].update(compared_with)
        if UNKNOWN not in compared_with:
            plain_uses.add(id(column))
    choices = {
        name: [value for value in _telling_values(values) if is_possible(name, value)]
        for name, values in constants.items()
    }
    if prod(map(len, choices.values())) * sum(1 for _ in condition.walk()) > _MAX_STEPS:
        choices = {
            name: values if len(values) < 2 else [UNKNOWN] for name, values in choices.items()
        }

    def keeps(row: dict[str, Value]) -> bool:
        def lookup(node: exp.Expr) -> Value:
            value = row[_name(node)] if isinstance(node, exp.Column) else UNKNOWN
            return value if value is None or id(node) in plain_uses else UNKNOWN

        return bool(evaluate(condition, lookup))

    rows = (dict(zip(choices, values, strict=True)) for values in product(*choices.values()))
    return not any(map(keeps, rows))


def _name(column: exp.Column) -> str:
    return ".".join(part.name for part in column.parts).lower()


def _compared_with(column: exp.Column) -> set[Value]:
    node: exp.Expr = column
    while isinstance(node.parent, exp.Paren):
        node = node.parent
    if node.parent is None or isinstance(node.parent, exp.Connector | exp.Not):
        return {False}
    if not isinstance(node.parent, exp.Predicate):
        return {UNKNOWN}
    return {evaluate(other) for other in node.parent.iter_expressions() if other.unnest() != column}


def _telling_values(constants: set[Value]) -> list[Value]:
    texts = [value for value in constants if isinstance(value, str)]
    numbers = sorted(Decimal(value) for value in constants if isinstance(value, Decimal | bool))
    if texts and numbers:
        return [None, UNKNOWN]
    if texts:
        return [None, "0000-00-00", *texts, *(f"{text}\0" for text in texts)]
    edges = [numbers[0] - 2, *numbers, numbers[-1] + 2] if numbers else [Decimal(0), Decimal(1)]
    return [None, *numbers, *((low + high) / 2 for low, high in pairwise(edges))]
