"""What was found of one model, as the report gives it. Values are masked here."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from certification_pipeline.compare import Difference, Total, day_of
from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates.sandbox.production.closed_figures import Closed
from certification_pipeline.overlay import DoesNotBuild
from certification_pipeline.pipeline.diff.change import CodeChange, ModelPair
from certification_pipeline.pipeline.diff.comparer import Compared, Trouble
from certification_pipeline.pipeline.diff.unseen import compiled_from_production, unseen
from certification_pipeline.reasons import Reason
from certification_pipeline.redaction import masked_sample
from certification_pipeline.report.diff import (
    ColumnChange,
    ModelDiff,
    Outcome,
    PeriodTotal,
    RowChanges,
)
from certification_pipeline.report.sandbox import Sample

_SAMPLE_COLUMNS = 10
_SIDE = ""
"""The header of the sample's first column, which says what side a row is from."""


def model_diff(
    change: CodeChange,
    pair: ModelPair,
    found: Compared | Trouble,
    allowed: Sequence[str],
    pii: Collection[str] | None,
    closed: Sequence[Closed],
) -> ModelDiff:
    """`allowed` is the policy's `sample_columns`. `pii` is None where it is not known."""
    model = pair.model
    project = change.head if pair.head else change.base
    below = {model.unique_id, *project.descendants([model.unique_id])}
    exposures = sorted(each.name for each in project.exposures if below.intersection(each.parents))
    known = ModelDiff(
        subject=model.unique_id, name=model.label, outcome="same", exposures=tuple(exposures)
    )
    if isinstance(found, DoesNotBuild):
        where = f"{found.node.path}:{found.line}" if found.line else found.node.path
        return known.model_copy(
            update={"outcome": "failed", "reason": project.mask(f"{where}: {found}")}
        )
    if isinstance(found, Inconclusive):
        return _in_doubt(
            known, Inconclusive(found.code, change.base.mask(project.mask(found.reason)))
        )

    difference, builds = found.difference, found.builds
    outcome: Outcome = "same" if difference.is_same else "differs"
    rows = difference.rows
    shown = {name.lower() for name in (*builds.layout.essential(_names(difference)), *allowed)}
    not_shown, notes = "", list(compiled_from_production(change, model))
    if builds.base and builds.head:
        not_shown = " ".join(unseen(change, builds.base, builds.head))
    if not_shown and not difference.is_same:
        notes.append(not_shown)
    restated, months = _restated(difference, closed)
    compared = known.model_copy(
        update={
            "outcome": "added" if not pair.base else outcome if pair.head else "removed",
            "key": difference.layout.key or None,
            "rows": RowChanges(
                base=difference.rows_before,
                head=difference.rows_after,
                added=rows.added,
                removed=rows.removed,
                changed=rows.changed,
            ),
            "columns": tuple(_columns(difference)),
            "totals": _totals(difference.moved_totals, pii or (), months),
            "all_totals": _totals(difference.totals, pii or (), months),
            "closed_periods": restated,
            "volatile": tuple(builds.left_out),
            "since": builds.since and str(builds.since),
            "sample": None if pii is None else _sample(difference, shown.difference(pii)),
            "notes": tuple(notes),
        }
    )
    if not_shown and difference.is_same:
        return _in_doubt(compared, Inconclusive(Reason.ONLY_DBT_BUILDS, not_shown))
    return _in_doubt(compared, found.doubt) if found.doubt else compared


def _in_doubt(model: ModelDiff, why: Inconclusive) -> ModelDiff:
    update = {"outcome": "inconclusive", "reason": why.reason, "reason_code": why.code}
    return model.model_copy(update=update)


def _restated(difference: Difference, closed: Sequence[Closed]) -> tuple[tuple[str, ...], set[str]]:
    """The closed periods that differ or lose a column, and the months in which they differ."""
    days = [day for name in difference.slices if (day := day_of(name))]
    lost = {field.name.lower() for field in difference.removed_columns}
    periods = [
        each.period
        for each in closed
        if any(map(each.period.holds, days)) or not lost.isdisjoint(each.record.digests)
    ]
    months = {f"{day:%Y-%m}" for day in days if any(period.holds(day) for period in periods)}
    return tuple(dict.fromkeys(period.name for period in periods)), months


def _columns(difference: Difference) -> Iterator[ColumnChange]:
    changed = dict(difference.rows.columns)
    for old, new in difference.retyped_columns:
        rows = changed.pop(new.name, None)
        yield ColumnChange(
            name=new.name, change="retyped", rows=rows, base_type=old.type, head_type=new.type
        )
    yield from (ColumnChange(name=name, change="values", rows=n) for name, n in changed.items())
    yield from (ColumnChange(name=f.name, change="added") for f in difference.added_columns)
    yield from (ColumnChange(name=f.name, change="removed") for f in difference.removed_columns)


def _totals(
    totals: Iterable[Total], pii: Collection[str], closed: Collection[str]
) -> tuple[PeriodTotal, ...]:
    return tuple(
        PeriodTotal(
            period=total.month,
            column=total.column,
            base=total.before,
            head=total.after,
            closed=total.month in closed,
        )
        for total in totals
        if total.column.lower() not in pii
    )


def _names(difference: Difference) -> list[str]:
    return [name for row in difference.sample[:1] for name in row.before or row.after or ()]


def _sample(difference: Difference, shown: Collection[str]) -> Sample | None:
    """The key and what changed, or for rows that came or went, as many columns as fit."""
    names = [*difference.layout.key, *(name for row in difference.sample for name in row.changed)]
    if not all(row.changed for row in difference.sample):
        names += sorted(_names(difference), key=lambda name: name.lower() not in shown)
    columns = list(dict.fromkeys(names))[:_SAMPLE_COLUMNS]
    rows = []
    for row in difference.sample:
        labels = ("base", "head") if row.changed else ("removed", "added")
        for label, values in zip(labels, (row.before, row.after), strict=True):
            if values is not None:
                rows.append({_SIDE: label, **{name: values[name] for name in columns}})
    return masked_sample(rows, {*shown, _SIDE})
