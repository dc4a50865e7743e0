"""The ways in which a test's config keeps bad rows from failing it."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

from sqlglot import exp

from certification_pipeline.gates.static.evaluation import (
    UNKNOWN,
    Value,
    evaluate,
    parse_expression,
)
from certification_pipeline.gates.static.filters import is_never_true
from certification_pipeline.gates.static.subject import Subject
from certification_pipeline.project.nodes import DataTest, unquoted

_FILTER_ARGUMENTS = ("row_condition", "from_condition")  # of dbt_expectations and dbt_utils
_BAD_ROW_COUNTS = (1, 2, 3, 1_000_000)  # `error_if: "= 1"` trips on one row, and not on two


@dataclass(frozen=True)
class Weakness:
    reason: str
    disqualifies: bool = True


def weakness_of(test: DataTest, kind: str, subject: Subject) -> Weakness | None:
    """The worst one. `kind` is the test of dbt's own that this one stands for."""
    if not test.enabled:
        return Weakness("it is disabled")
    if test.severity == "warn":
        return Weakness("its severity is `warn`")
    if kind == "relationships" and _points_at_itself(test, subject.model.unique_id):
        return Weakness("it compares the column with itself")
    found = [*_thresholds(test, kind, subject.dialect), *_filters(test, kind, subject.dialect)]
    return max(found, key=lambda weakness: weakness.disqualifies, default=None)


def _points_at_itself(test: DataTest, model: str) -> bool:
    field = unquoted(str(test.arguments.get("field", ""))).lower()
    return test.parents == (model,) and field == (test.column or "").lower()


def _thresholds(test: DataTest, kind: str, dialect: str) -> Iterator[Weakness]:
    if (test.fail_calc, test.error_if, test.limit) == ("count(*)", "!= 0", None):
        return
    settings = [f"`error_if: {test.error_if}`"]
    if test.fail_calc != "count(*)":
        settings.append(f"`fail_calc: {test.fail_calc}`")
    if test.limit is not None:
        settings.append(f"`limit: {test.limit}`")
    under = f"under {' and '.join(settings)}"
    # dbt, too, joins the two as text.
    should_error = parse_expression(f"{test.fail_calc} {test.error_if}", dialect)
    row = _failing_row(test, kind)
    for count in _BAD_ROW_COUNTS:
        seen = count if test.limit is None else min(count, test.limit)
        trips = _over_rows(should_error, row, seen) if should_error else UNKNOWN
        if trips is UNKNOWN:
            yield Weakness(f"{under}, it is not certain that one bad row fails it", False)
        elif not trips:
            rows = "one bad row passes" if count == 1 else f"{count:,} bad rows pass"
            yield Weakness(f"{under}, {rows}")


def _failing_row(test: DataTest, kind: str) -> dict[str, Value]:
    """What is known of the least row that the test's query returns."""
    if kind == "not_null":
        return {(test.column or "").lower(): None}
    return {"n_records": Decimal(2 if kind == "unique" else 1)}


def _over_rows(expression: exp.Expr, row: dict[str, Value], count: int) -> Value:
    """The value of an expression of aggregates, over `count` copies of `row`."""

    def lookup(node: exp.Expr) -> Value:
        if isinstance(node, exp.Column):
            return row.get(node.name.lower(), UNKNOWN)
        if isinstance(node, exp.Star):
            return True
        if not isinstance(node, exp.Count | exp.CountIf | exp.Sum | exp.Min | exp.Max | exp.Avg):
            return UNKNOWN
        each = evaluate(node.this, lookup) if count and node.this else None
        if each is UNKNOWN:
            return UNKNOWN
        if isinstance(node, exp.Count):
            return Decimal(0 if node.this and each is None else count)
        if isinstance(node, exp.CountIf):
            return Decimal(count if each else 0)
        return each * count if isinstance(node, exp.Sum) and isinstance(each, Decimal) else each

    return evaluate(expression, lookup)


def _filters(test: DataTest, kind: str, dialect: str) -> Iterator[Weakness]:
    filters = {"where": test.where} | {key: test.arguments.get(key) for key in _FILTER_ARGUMENTS}
    for key, text in filters.items():
        if text is None or not str(text).strip():
            continue
        condition = parse_expression(str(text), dialect)
        if condition and is_never_true(condition):
            yield Weakness(f"its `{key}: {text}` is never true")
        elif condition and is_never_true(condition, lambda c, v: _may_be_bad(test, kind, c, v)):
            yield Weakness(f"its `{key}: {text}` leaves out every row that could fail")
        else:
            yield Weakness(f"it looks only at rows that meet `{key}: {text}`", False)


def _may_be_bad(test: DataTest, kind: str, column: str, value: Value) -> bool:
    """Whether a row with this value in this column could fail the test."""
    if column != (test.column or "").lower():
        return True
    if kind == "not_null":
        return value is None
    if test.generic == "accepted_values" and isinstance(test.arguments.get("values"), list):
        return value is not None and str(value) not in map(str, test.arguments["values"])
    return value is not None or test.generic not in ("unique", "relationships")
