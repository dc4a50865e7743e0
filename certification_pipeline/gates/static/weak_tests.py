"""The ways in which a test's config keeps bad rows from failing it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from certification_pipeline.gates.static.expressions import (
    has_rows,
    is_same_everywhere,
    parse_expression,
)
from certification_pipeline.gates.static.filters import Value, is_never_true
from certification_pipeline.gates.static.subject import Subject
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import DataTest, unquoted
from certification_pipeline.sql.queries import quoted

_FILTER_ARGUMENTS = ("row_condition", "from_condition")  # of dbt_expectations and dbt_utils
_READS_VAR = re.compile(r"""\bvar\(\s*['"](\w+)""")
_BAD_ROW_COUNTS = (1, 2, 3, 1_000_000)  # `error_if: "= 1"` trips on one row, and not on two


@dataclass(frozen=True)
class Weakness:
    reason: str
    disqualifies: bool = True


def weakness_of(test: DataTest, kind: str, is_alias: bool, subject: Subject) -> Weakness | None:
    """The worst one. `kind` is the test of dbt's own that this one stands for."""
    if not test.enabled:
        return Weakness("it is disabled")
    if test.severity == "warn":
        return Weakness("its severity is `warn`")
    if kind == "relationships" and _points_at_itself(test, subject.model.unique_id):
        return Weakness("it compares the column with itself")
    found = [*_thresholds(test, kind, subject.dialect), *_filters(test, kind, subject.dialect)]
    if is_alias and (names := ", ".join(f"`{name}`" for name in _vars_read(test, subject.project))):
        found.append(Weakness(f"which rows it looks at may depend on the vars {names}", False))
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
    for count in _BAD_ROW_COUNTS:
        seen = count if test.limit is None else min(count, test.limit)
        failing = f"select {_failing_row(test, kind)} from range({seen})"
        trips = None
        if should_error and is_same_everywhere(should_error):
            trips = has_rows(
                f"from (select {should_error.sql('duckdb')} as x from ({failing})) where x"
            )
        if trips is None:
            yield Weakness(f"{under}, it is not certain that one bad row fails it", False)
        elif not trips:
            rows = "one bad row passes" if count == 1 else f"{count:,} bad rows pass"
            yield Weakness(f"{under}, {rows}")


def _failing_row(test: DataTest, kind: str) -> str:
    """What is known of the least row that the test's query returns."""
    if kind == "not_null":
        return f"null::int as {quoted(test.column or '_', 'duckdb')}"
    return f"{2 if kind == 'unique' else 1} as n_records"


def _vars_read(test: DataTest, project: Project) -> list[str]:
    macros = project.macros_reached(test.macros)
    return sorted({name for macro in macros for name in _READS_VAR.findall(macro.sql)})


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
