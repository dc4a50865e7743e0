"""The table that people read: whether it holds its grain, and is fresh."""

from collections.abc import Iterator

from certification_pipeline.gates.sandbox.candidate import Candidate
from certification_pipeline.gates.sandbox.extent import Extent
from certification_pipeline.gates.sandbox.parents import lacks, waiting
from certification_pipeline.gates.sandbox.rules import finding
from certification_pipeline.gates.sandbox.samples import showable
from certification_pipeline.gates.sandbox.trial import Inquiry, Trial, counted, moved_column
from certification_pipeline.gates.sandbox.window import TimeColumn
from certification_pipeline.project.yaml_lines import Location
from certification_pipeline.redaction import masked_sample
from certification_pipeline.sql.queries import Query, filtered, quoted, table
from certification_pipeline.warehouses.base import FLAGGED, Answer, Probe

_ROWS = "n_records"


def check_freshness(trial: Trial, extent: Extent) -> None:
    column = extent.partitions.production
    if trial.run.dry_run or not isinstance(column, TimeColumn):
        return
    allowed = trial.policy.sandbox.max_stale_partitions
    if extent.newest is None:
        _report(trial, "stale_data", "has no partition up to today.")
    elif (age := column.number(trial.run.now) - extent.newest) > allowed:
        newest = f"{column.first_value(extent.newest)}, {counted(age, column.granularity)} ago"
        _report(
            trial, "stale_data", f"has no partition after {newest}. The policy allows {allowed}."
        )


def grain_inquiries(trial: Trial, candidate: Candidate, extent: Extent) -> Iterator[Inquiry]:
    model, built = trial.model, trial.production(trial.model.relation)
    if not model.grain or built is None:
        return
    columns = [name.partition(".")[0].lower() for name in model.grain]
    if not set(columns) <= candidate.fields.keys():
        trial.seen.notes.append("The grain is not a list of columns, so production's is unchecked.")
        return
    moved = None if moved_column(model) in built else moved_column(model)
    if missing := [name for name in columns if name not in built and name != moved]:
        if trial.run.mode == "certification":
            trial.seen.doubts.append(waiting(trial, {model.unique_id: lacks(model, missing)}))
        trial.seen.notes.append(f"Production's grain is unchecked: {lacks(model, missing)}")
        return

    # The alias keeps BigQuery from reading a column that is named like its table as the row.
    source, window = table(model.relation, trial.dialect), extent.production_window
    rows = filtered(source, window)
    if moved:
        restored = f"_PARTITIONTIME AS {quoted(moved, trial.dialect)}"
        rows = f"(SELECT *, {restored} FROM {source} WHERE {window or 'TRUE'})"
    keys = [
        ".".join(["certify__table", *(quoted(part, trial.dialect) for part in name.split("."))])
        for name in model.grain
    ]
    names = [quoted(name.replace(".", "_"), trial.dialect) for name in model.grain]
    listed = ", ".join(f"{key} AS {name}" for key, name in zip(keys, names, strict=True))
    groups = Query(
        f"SELECT {listed}, COUNT(*) AS {_ROWS}\nFROM {rows} AS certify__table\n"
        f"GROUP BY {', '.join(str(position + 1) for position in range(len(keys)))}"
    )
    bad = groups.where(" OR ".join([f"{_ROWS} > 1", *(f"{name} IS NULL" for name in names)]))
    limit = trial.policy.sandbox.sample_rows

    def hear(answer: Answer) -> None:
        if count := answer.row["n"]:
            keys = f"{counted(count, 'duplicate or null key')} of ({', '.join(model.grain)})"
            _report(trial, "production_grain", f"has {keys}. Production is wrong, not this code.")
            sample = masked_sample(answer.sample, {_ROWS, *showable(trial)})
            trial.seen.evidence["production_sample"] = sample

    counts = bad.select(f"COUNT(*) AS n, COUNT(*) > 0 AS {FLAGGED}")
    sample = str(bad.then(f"LIMIT {limit}")) if limit else None
    yield Inquiry(Probe(str(counts), sample), hear, "production's grain")


def _report(trial: Trial, rule: str, problem: str) -> None:
    """A rehearsal is about the code, which cannot mend the table."""
    name = str(trial.model.relation)
    trial.seen.findings.append(
        finding(
            rule,
            f"The production table {name} {problem}",
            Location(trial.model.path),
            name,
            "error" if trial.run.mode == "certification" else "warning",
        )
    )
