"""Which of a model's rows are tested."""

from dataclasses import dataclass, field

from certification_pipeline.gates.sandbox.candidate import Candidate
from certification_pipeline.gates.sandbox.context import Sandbox
from certification_pipeline.gates.sandbox.evidence import Evidence
from certification_pipeline.gates.sandbox.window import PartitionColumn, Partitions, TimeColumn
from certification_pipeline.report.sandbox import WindowTested
from certification_pipeline.sql.queries import table
from certification_pipeline.words import counted


@dataclass(frozen=True)
class Extent:
    partitions: Partitions
    newest: int | None = None
    """Production's newest partition that is not in the future, if it was asked and has one."""
    start: int | None = None
    """The window's first partition. None if the whole model is tested."""
    evidence: Evidence = field(default_factory=Evidence)

    @property
    def window(self) -> str | None:
        """The condition on the candidate's rows."""
        column = self.partitions.candidate
        return column.since(self.start) if column and self.start is not None else None


def find_extent(sandbox: Sandbox, candidate: Candidate) -> Extent:
    model, policy = sandbox.model, sandbox.policy.sandbox
    if not (by := model.partitioning):
        return Extent(Partitions())
    built = sandbox.production(model) or {}
    partitions = Partitions.of(by, candidate.fields, built, sandbox.dialect, policy.time_zone)
    if not (column := partitions.candidate):
        note = (
            f"The partition column `{by.column}` is not a date, time or ranged integer that the"
            " model returns, so the whole model was tested."
        )
        return Extent(partitions, evidence=Evidence.note(note))
    asked = None if sandbox.run.dry_run else partitions.production
    newest = _newest(sandbox, asked) if asked else None
    today = column.number(sandbox.run.now) if isinstance(column, TimeColumn) else None
    last, origin = (today, "today") if newest is None else (newest, "production's newest")
    if not model.is_incremental or last is None:
        if sandbox.run.dry_run and model.is_incremental:
            note = "An integer range has no today, so this is the whole model."
            return Extent(partitions, evidence=Evidence.note(note))
        return Extent(partitions, newest)

    start = last - policy.partitions_to_test + 1
    unit = "partition" if column.granularity == "range" else column.granularity
    window = WindowTested(
        column=by.column,
        granularity=column.granularity,
        start=column.first_value(start),
        description=f"Rows with {by.column} from {column.first_value(start)} on, or with none:"
        f" {counted(policy.partitions_to_test, unit)} counted back from {origin}, and all later.",
    )
    return Extent(partitions, newest, start, Evidence(window=window))


def _newest(sandbox: Sandbox, column: PartitionColumn) -> int | None:
    source = table(sandbox.model.relation, sandbox.dialect)
    past = column.not_in_future(sandbox.run.now)
    everywhere = f"SELECT MAX({column.sql}) AS newest FROM {source} WHERE {past}"
    value = None
    if sandbox.warehouse.bills and isinstance(column, TimeColumn):
        # Years of a column can cost more than the cap, and a fresh table needs only days of it.
        oldest_fresh = column.number(sandbox.run.now) - sandbox.policy.sandbox.max_stale_partitions
        value = sandbox.session.newest(
            f"{everywhere} AND {column.sql} >= {column.literal(oldest_fresh)}"
        )
    if value is None:
        value = sandbox.session.newest(everywhere)
    return None if value is None else column.number(value)
