"""What the sandbox checks of a table's rows itself, whatever the model's tests say."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from sqlglot import exp

from certification_pipeline.compare import Rows, layout_of
from certification_pipeline.compare.kinds import Kind
from certification_pipeline.gates.sandbox.context import Fields, Sandbox
from certification_pipeline.gates.sandbox.evidence import Evidence, finding, required
from certification_pipeline.gates.sandbox.extent import Extent
from certification_pipeline.gates.sandbox.sides import Side, Sides
from certification_pipeline.project.yaml_lines import column_line, model_line
from certification_pipeline.reasons import Reason
from certification_pipeline.report import Finding
from certification_pipeline.rules import rule
from certification_pipeline.sql.parsing import UnparsedSql, parse_query
from certification_pipeline.sql.queries import Query, quoted
from certification_pipeline.warehouses.base import FLAGGED, Answers, Probe
from certification_pipeline.warehouses.spelling import spelling_of
from certification_pipeline.words import counted, listed

KEY_ROWS = "n_records"
"""The column of a sample of bad keys that says how often each appears."""

# The alias keeps BigQuery from reading a column that is named like its table as the row.
_TABLE = "certify__table"
_MAY_BE_NAN = (Kind.FLOAT, Kind.DECIMAL)  # as PostgreSQL's `numeric` may


@dataclass(frozen=True)
class CandidateRows:
    sandbox: Sandbox
    extent: Extent
    count: Probe
    bad_keys: Probe | None
    floats: tuple[str, ...]
    """The measures that could be NaN or infinite."""

    @classmethod
    def of(cls, sandbox: Sandbox, sides: Sides, extent: Extent) -> Self:
        side, dialect = sides.candidate, sandbox.dialect
        rows = Rows(side.window, list(side.fields.values()))
        layout = layout_of(sandbox.model, rows.fields, dialect, "UTC")
        measures = (*layout.additive, *layout.semi_additive, *layout.non_additive)
        floats = tuple(name for name in measures if rows.has(name, _MAY_BE_NAN, dialect))
        counts = ["COUNT(*) AS n"]
        counts += (
            f"SUM(CASE WHEN {_TABLE}.{quoted(name, dialect)} * 0 <> 0 THEN 1 ELSE 0 END) AS m{at}"
            for at, name in enumerate(floats)
        )
        count = Probe(f"SELECT {', '.join(counts)} FROM {side.window} AS {_TABLE}")
        has_grain = sandbox.model.grain and not absent_from_grain(sandbox, side.fields)
        return cls(
            sandbox, extent, count, bad_keys(sandbox, side, extent) if has_grain else None, floats
        )

    @property
    def probes(self) -> list[Probe]:
        return [probe for probe in (self.count, self.bad_keys) if probe]

    def judge(self, answers: Answers, failing: Collection[tuple[str, ...]]) -> Evidence:
        """`failing` has the columns of each data test that fails."""
        sandbox, row = self.sandbox, required(self.count, answers, "its rows").row
        if not row["n"]:
            where = " in the window" if self.extent.window else ""
            reason = f"The model returns no rows{where}, so its tests prove nothing."
            return Evidence(rows=0) + Evidence.doubt(Reason.NO_ROWS, reason)
        findings = [
            non_finite_measure(sandbox, name, int(row[f"m{at}"]))
            for at, name in enumerate(self.floats)
            if row[f"m{at}"]
        ]
        keys = {name.lower() for name in sandbox.model.grain}
        is_reported = any(
            columns and keys.issuperset(map(str.lower, columns)) for columns in failing
        )
        if (count := self.bad_key_count(answers)) and not is_reported:
            findings.append(grain(sandbox, f"The model gives {keys_text(sandbox, count)}."))
        return Evidence(findings=tuple(findings), rows=row["n"])

    def bad_key_count(self, answers: Answers) -> int:
        return int(required(self.bad_keys, answers, "its grain").row["n"]) if self.bad_keys else 0


@rule("sandbox")
def grain(sandbox: Sandbox, message: str) -> Finding:
    """The model returns the columns of its grain, and no key is null or appears twice. A key in
    the window is checked against all of the model's rows.

    A uniqueness test can be narrowed or replaced until it sees nothing, so the sandbox looks
    for itself.

    Find the join that fans out or the input that repeats, or correct `meta.grain`.
    """
    where = model_line(sandbox.project, sandbox.model, "config", "meta", "grain")
    return finding(grain, message, where, ", ".join(sandbox.model.grain))


@rule("sandbox")
def non_finite_measure(sandbox: Sandbox, column: str, rows: int) -> Finding:
    """No value of a measure is NaN or infinite.

    One such value makes every total that includes it meaningless, and `not_null` passes it.

    Guard the division or the cast that gives it.
    """
    message = f"`{column}` is NaN or infinite in {counted(rows, 'row')}."
    where = column_line(sandbox.project, sandbox.model, column)
    return finding(non_finite_measure, message, where, column)


def unreadable_grain(sandbox: Sandbox, fields: Fields) -> Evidence:
    if not (absent := absent_from_grain(sandbox, fields)):
        return Evidence()
    names = listed(f"`{name}`" for name in absent)
    return Evidence.of([grain(sandbox, f"Its grain names {names}, which it does not return.")])


def absent_from_grain(sandbox: Sandbox, fields: Fields) -> list[str]:
    return [name for name in sandbox.model.grain if _key(name, fields, sandbox.dialect) is None]


def bad_keys(sandbox: Sandbox, side: Side, extent: Extent) -> Probe:
    """Counts the keys that are null or appear twice, of those that appear in the window."""
    model, dialect = sandbox.model, sandbox.dialect
    names = [quoted(_sample_name(name, dialect), dialect) for name in model.grain]
    keys = [
        f"{_key(key, side.fields, dialect)} AS {name}"
        for key, name in zip(model.grain, names, strict=True)
    ]
    rows, having = side.window, ""
    by = model.partitioning
    spans_partitions = by and by.column.lower() not in map(str.lower, model.grain)
    if spans_partitions and side.partition and extent.start is not None:
        in_window = side.partition.since(extent.start)
        rows, having = side.whole, f" HAVING MAX(CASE WHEN {in_window} THEN 1 ELSE 0 END) = 1"
    groups = Query(
        f"SELECT {', '.join(keys)}, COUNT(*) AS {KEY_ROWS}\nFROM {rows} AS {_TABLE}\n"
        f"GROUP BY {', '.join(str(at + 1) for at in range(len(keys)))}{having}"
    )
    bad = groups.where(" OR ".join([f"{KEY_ROWS} > 1", *(f"{name} IS NULL" for name in names)]))
    limit = sandbox.policy.sandbox.sample_rows
    counts = bad.select(f"COUNT(*) AS n, COUNT(*) > 0 AS {FLAGGED}")
    return Probe(str(counts), str(bad.then(f"LIMIT {limit}")) if limit else None)


def _sample_name(name: str, dialect: str) -> str:
    """As a column of a sample."""
    plain = "".join(c if c.isalnum() else "_" for c in name)
    return name if spelling_of(dialect).allows_any_name else plain


def keys_text(sandbox: Sandbox, count: int) -> str:
    return f"{counted(count, 'duplicate or null key')} of ({', '.join(sandbox.model.grain)})"


def _key(name: str, fields: Fields, dialect: str) -> str | None:
    """A column, a field of a struct, or an expression of columns, as dbt's `unique_key` may be."""
    parts = [name] if name.lower() in fields else name.split(".")
    if parts[0].lower() in fields:
        parts[0] = fields[parts[0].lower()].name
        return ".".join([_TABLE, *(quoted(part, dialect) for part in parts)])
    try:
        [expression] = parse_query(f"SELECT {name}", dialect).selects
    except (UnparsedSql, ValueError):
        return None
    columns = {column.parts[0].name.lower() for column in expression.find_all(exp.Column)}
    return (
        f"({expression.unalias().sql(dialect)})" if columns and columns <= fields.keys() else None
    )
