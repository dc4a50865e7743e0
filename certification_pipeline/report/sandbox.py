"""What the sandbox saw."""

from decimal import Decimal
from typing import Literal

from pydantic import Field

from certification_pipeline.report.base import ABSENT, Record
from certification_pipeline.report.claims import Claims
from certification_pipeline.report.periods import PeriodCheck
from certification_pipeline.report.reconciliation import Digests, Reconciliation

Scope = Literal["window", "model"]


class Sample(Record):
    """A few failing rows, already masked."""

    digest: str
    """Names the rows in the ledger, which keeps them outside its chain and lets them expire."""
    columns: tuple[str, ...] = ()
    rows: tuple[tuple[str | None, ...], ...] = ()
    masked: tuple[str, ...] = ()
    """The columns whose values were masked."""


class Rows(Record):
    """Rows of a unit test. They come from its fixtures, so nothing is masked."""

    columns: tuple[str, ...] = ()
    rows: tuple[tuple[str | None, ...], ...] = ()


class DataTestResult(Record):
    """Of a data test or a unit test."""

    test: str
    """The test's dbt unique id."""
    status: Literal["pass", "warn", "fail", "error", "not_run"]
    """A test is `not_run` if the policy excludes it or it cannot be pointed at the candidate."""
    kind: Literal["data", "unit"] = "data"
    failures: int | None = None
    name: str | None = None
    scope: Scope = "model"
    """Whether the rows of the window or of the whole model were tested."""
    message: str | None = None
    reason_code: str | None = None
    """Set on an `error` that is no fault of the model or the test: the test is inconclusive."""
    rows_excused: int | None = None
    """Failing rows that `landing_lag` left out."""
    only_newest_partition: bool | None = None
    """For a failing test that works row by row: whether the older partitions pass."""
    query: str | None = None
    """Finds the failing rows. It builds the candidate itself, so it runs as it stands."""
    sample: Sample | None = None
    expected: Rows | None = ABSENT
    """Of a failing unit test: the expected rows that the model did not return."""
    actual: Rows | None = ABSENT
    """Of a failing unit test: the rows that the model returned and that were not expected."""


class WindowTested(Record):
    column: str
    granularity: str
    """`hour`, `day`, `month`, `year`, or `range` for integers."""
    start: str
    """The first value in the window. Later rows and rows with no partition are in it too."""
    description: str
    """The window in words."""


class Total(Record):
    """The sum of an additive measure. Null where there was nothing to add."""

    column: str
    production: Decimal | None = None
    candidate: Decimal | None = None


class Retyped(Record):
    column: str
    production: str
    candidate: str


class Comparison(Record):
    """How the candidate differs from the production table over the rows reconciled."""

    production_rows: int | None = None
    """Null where production was not read, as when that did not fit under the cap."""
    candidate_rows: int | None = None
    totals: tuple[Total, ...] = ()
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    retyped: tuple[Retyped, ...] = ()

    @property
    def differences(self) -> list[str]:
        """One phrase for each, such as `fee_usd: 1,000 to 1,030 (+3.00%)`."""
        figures = [(total.column, total.production, total.candidate) for total in self.totals]
        if self.production_rows is not None and self.candidate_rows is not None:
            figures.insert(0, ("rows", Decimal(self.production_rows), Decimal(self.candidate_rows)))
        return [
            *(f"{name}: {_movement(old, new)}" for name, old, new in figures if old != new),
            *(f"{column}: added" for column in self.added),
            *(f"{column}: removed" for column in self.removed),
            *(f"{each.column}: {each.production} to {each.candidate}" for each in self.retyped),
        ]


def _movement(old: Decimal | None, new: Decimal | None) -> str:
    words = " to ".join("nothing" if value is None else f"{value:,f}" for value in (old, new))
    return f"{words} ({(new - old) / abs(old):+.2%})" if old and new is not None else words


class Job(Record):
    id: str
    purpose: str
    """Such as `newest partition` or `tests`."""
    url: str | None = None
    """Its page in the warehouse's console."""
    bytes_estimated: int | None = None
    bytes_billed: int | None = None


class Script(Record):
    """What a dry run would have submitted."""

    sql: str
    bytes_estimated: int | None = None


class Access(Record):
    """The check that the sandbox can write nowhere."""

    identity: str
    scope: tuple[str, ...] = ()
    """The projects, datasets and tables that were checked."""


class SandboxEvidence(Record):
    warehouse: str
    rows: int | None = None
    """How many rows of the candidate were tested: those of the window, if there is one."""
    window: WindowTested | None = None
    """Null if the whole model was tested."""
    waiting_for: tuple[str, ...] = ()
    """The unique ids whose production tables must be built first."""
    table_missing: bool = False
    """Whether the model has no production table."""
    overlaid: tuple[str, ...] = ()
    """The unique ids of the ancestors that were built from this code, not read from production."""
    not_rebuilt: tuple[str, ...] = ()
    """Of the ancestors whose change made the run due, those that production does not show yet."""
    claims: Claims = Field(default_factory=dict)
    """What the sandbox found out about the production table."""
    comparison: Comparison | None = None
    reconciliation: Reconciliation | None = None
    digests: Digests | None = ABSENT
    periods: tuple[PeriodCheck, ...] = ()
    """How production's rows stand to each closed period."""
    production_sample: Sample | None = None
    """Rows of the production table that differ, or else its duplicate or null keys."""
    access: Access | None = None
    jobs: tuple[Job, ...] = ()
    bytes_estimated: int | None = None
    bytes_billed: int | None = None
    """By all jobs together. Null on a warehouse that bills nothing."""
    cost_usd: float | None = None
    """The billed bytes at the policy's price."""
    scripts: tuple[Script, ...] = ()
    """Only in a dry run."""
