"""A difference between production and the candidate, in words and figures."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from decimal import Decimal

from certification_pipeline.compare import Difference, RowCounts, merged
from certification_pipeline.gates.sandbox.context import Sandbox
from certification_pipeline.gates.sandbox.evidence import finding
from certification_pipeline.gates.sandbox.samples import showable
from certification_pipeline.project.yaml_lines import Location, column_line
from certification_pipeline.redaction import masked_sample
from certification_pipeline.report import Finding
from certification_pipeline.report.sandbox import Comparison, Retyped, Sample, Total
from certification_pipeline.rules import rule
from certification_pipeline.words import counted, listed

_TOTALS_SHOWN = 6
_SIDE = "(table)"


@rule("sandbox")
def production_differs(
    sandbox: Sandbox, difference: Difference, slices: Collection[str], cause: str
) -> Finding:
    """The production table is what this code gives. Its severity is `production.reconcile`, and at
    most a warning in a rehearsal.

    People read the table. It can be edited, half built or left behind while the code passes every
    test.

    Rebuild the table. An incremental model needs `dbt run --full-refresh`.
    """
    model = sandbox.model
    blocks = sandbox.run.certifies and sandbox.policy.production.reconcile == "error"
    rows, *totals = [*described(difference, slices)] or [""]
    remedy = f"Rebuild the table: `dbt run --select {model.label}`."
    if not sandbox.run.certifies:
        remedy = "If this change is meant to move those figures, nothing needs doing."
    elif model.is_incremental:
        remedy = (
            f"Rebuild the table: `dbt run --full-refresh --select {model.label}`. If it keeps"
            " values that a dimension has since changed, join a snapshot of that dimension, or set"
            " `production.since`."
        )
    words = [
        f"The production table {model.relation} is not what this code gives.",
        rows,
        *totals[:1],
        cause,
    ]
    return finding(
        production_differs,
        " ".join(filter(None, words)),
        Location(model.path),
        str(model.relation),
        None if blocks else "warning",
        totals[1:],
        remedy,
    )


@rule("sandbox", "warning")
def production_behind(sandbox: Sandbox, difference: Difference, slices: Collection[str]) -> Finding:
    """Where the production table is what the code gave in an earlier run, and not what it gives
    now, the amount is reported. The certificate then says as of when it holds.

    Inputs arrive after a build, and an incremental model keeps its history. Neither is a fault.

    The next build, or a full refresh, takes in the difference. If no late data explains it, look
    at the model's parents and at the environment variables that it reads before you rebuild.
    """
    rows, *totals = described(difference, slices)
    relation = str(sandbox.model.relation)
    message = f"The production table {relation} is what the code gave earlier, and not now. {rows}"
    where = Location(sandbox.model.path)
    return finding(
        production_behind, " ".join([message, *totals[:1]]), where, relation, evidence=totals[1:]
    )


@rule("sandbox", "warning")
def volatile_column(sandbox: Sandbox, column: str) -> Finding:
    """No measure, key or period column takes its value from the clock, a random number or the run.

    Such a column differs from build to build, so the table cannot be reconciled on it.

    Derive the column from the data.
    """
    message = f"`{column}` differs from build to build, so the table cannot be reconciled."
    return finding(
        volatile_column, message, column_line(sandbox.project, sandbox.model, column), column
    )


def described(difference: Difference, slices: Collection[str]) -> Iterator[str]:
    """One sentence about these slices' rows, then one for each total that differs."""
    if not slices:
        return
    part = replace(difference, slices={name: difference.slices[name] for name in slices})
    rows = RowCounts()
    for counts in part.slices.values():
        rows.add(counts)
    columns = listed(f"`{name}`" for name in rows.columns) if rows.columns else ""
    phrases = [
        f"{counted(count, 'row')} {verbs[count != 1]}"
        for count, verbs in (
            (rows.changed, (f"differs in {columns}", f"differ in {columns}")),
            (rows.added, ("is missing", "are missing")),
            (rows.removed, ("should not be there", "should not be there")),
        )
        if count
    ]
    months = sorted(filter(None, part.months))
    yield f"{listed(phrases)}{f', in {listed(months)}' if months else ''}."
    moved = sorted(
        part.moved_totals, key=lambda total: _size(total.after - total.before), reverse=True
    )
    for total in moved[:_TOTALS_SHOWN]:
        month = f" in {total.month}" if total.month else ""
        yield f"{total.column}{month} is {total.before:,f}, and the code gives {total.after:,f}."


def summary(difference: Difference) -> Comparison:
    before, after = (
        merged(side, difference.layout).totals for side in (difference.before, difference.after)
    )
    return Comparison(
        production_rows=difference.rows_before,
        candidate_rows=difference.rows_after,
        totals=tuple(
            Total(
                column=name,
                production=_finite(before.get(name)),
                candidate=_finite(after.get(name)),
            )
            for name in difference.layout.summed
        ),
        added=tuple(field.name for field in difference.added_columns),
        removed=tuple(field.name for field in difference.removed_columns),
        retyped=tuple(
            Retyped(column=new.name, production=old.type, candidate=new.type)
            for old, new in difference.retyped_columns
        ),
    )


def sample(sandbox: Sandbox, difference: Difference) -> Sample | None:
    """The key and the changed columns of a few rows, as each side has them."""
    changed = [name for row in difference.sample for name in row.changed]
    shown = list(dict.fromkeys([*difference.layout.key, *changed, *difference.layout.summed]))
    rows = [
        {_SIDE: side, **{name: values.get(name) for name in shown or list(values)[:8]}}
        for row in difference.sample
        for side, values in (("production", row.before), ("candidate", row.after))
        if values is not None
    ]
    return masked_sample(rows, {_SIDE, *showable(sandbox)})


def _size(amount: Decimal) -> Decimal:
    return abs(amount) if amount.is_finite() else Decimal("Infinity")


def _finite(total: Decimal | None) -> Decimal | None:
    return total if total is not None and total.is_finite() else None
