"""Which of a model's rows are tested."""

from dataclasses import dataclass

from certification_pipeline.gates.sandbox.candidate import Candidate
from certification_pipeline.gates.sandbox.trial import Trial, counted
from certification_pipeline.gates.sandbox.window import PartitionColumn, Partitions, TimeColumn
from certification_pipeline.report.sandbox import WindowTested
from certification_pipeline.sql.queries import table


@dataclass(frozen=True)
class Extent:
    partitions: Partitions
    newest: int | None = None
    """Production's newest partition that is not in the future, if it was asked and has one."""
    start: int | None = None
    """The window's first partition. None if the whole model is tested."""

    @property
    def window(self) -> str | None:
        """The condition on the candidate's rows."""
        column = self.partitions.candidate
        return column.since(self.start) if column and self.start is not None else None

    @property
    def production_window(self) -> str | None:
        """Without a window it keeps every row, and still satisfies `require_partition_filter`."""
        column = self.partitions.production
        return column.since(self.start or 0) if column else None


def find_extent(trial: Trial, candidate: Candidate) -> Extent:
    model, policy = trial.model, trial.policy.sandbox
    if not (by := model.partitioning):
        return Extent(Partitions())
    built = trial.production(model.relation) or {}
    partitions = Partitions.of(by, candidate.fields, built, trial.dialect, policy.time_zone)
    if not (column := partitions.candidate):
        trial.seen.notes.append(
            f"The partition column `{by.column}` is not a date, time or ranged integer that the"
            " model returns. So the whole model was tested, and its freshness was not checked."
        )
        return Extent(partitions)
    asked = None if trial.run.dry_run else partitions.production
    newest = _newest(trial, asked) if asked else None
    today = column.number(trial.run.now) if isinstance(column, TimeColumn) else None
    last, origin = (today, "today") if newest is None else (newest, "production's newest")
    if model.materialized != "incremental" or last is None:
        if trial.run.dry_run and model.materialized == "incremental":
            trial.seen.notes.append("An integer range has no today, so this is the whole model.")
        return Extent(partitions, newest)

    start = last - policy.partitions_to_test + 1
    unit = "partition" if column.granularity == "range" else column.granularity
    trial.seen.evidence["window"] = WindowTested(
        column=by.column,
        granularity=column.granularity,
        start=column.first_value(start),
        description=f"Rows with {by.column} from {column.first_value(start)} on, or with none:"
        f" {counted(policy.partitions_to_test, unit)} counted back from {origin}, and all later.",
    )
    return Extent(partitions, newest, start)


def _newest(trial: Trial, column: PartitionColumn) -> int | None:
    source = table(trial.model.relation, trial.dialect)
    past = column.not_in_future(trial.run.now)
    everywhere = f"SELECT MAX({column.sql}) AS newest FROM {source} WHERE {past}"
    value = None
    if trial.warehouse.bills and isinstance(column, TimeColumn):
        # Years of a column can cost more than the cap, and a fresh table needs only days of it.
        oldest_fresh = column.number(trial.run.now) - trial.policy.sandbox.max_stale_partitions
        value = trial.session.newest(
            f"{everywhere} AND {column.sql} >= {column.literal(oldest_fresh)}"
        )
    if value is None:
        value = trial.session.newest(everywhere)
    return None if value is None else column.number(value)
