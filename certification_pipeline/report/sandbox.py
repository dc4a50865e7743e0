"""What the sandbox saw."""

from typing import Literal

from certification_pipeline.report.base import Record


class Sample(Record):
    """A few failing rows, already masked."""

    digest: str
    """Names the rows in the ledger, which keeps them outside its chain and lets them expire."""
    columns: tuple[str, ...] = ()
    rows: tuple[tuple[str | None, ...], ...] = ()
    masked: tuple[str, ...] = ()
    """The columns whose values were masked."""


class DataTestResult(Record):
    test: str
    """The test's dbt unique id."""
    status: Literal["pass", "warn", "fail", "error"]
    failures: int | None = None
    name: str | None = None
    scope: Literal["window", "model"] = "model"
    """Whether the rows of the window or of the whole model were tested."""
    message: str | None = None
    query: str | None = None
    """Finds the failing rows."""
    sample: Sample | None = None


class SandboxEvidence(Record):
    warehouse: str
    rows: int | None = None
    """How many rows of the candidate were tested."""
    bytes_billed: int | None = None
    waiting_for: tuple[str, ...] = ()
    """The unique ids whose production tables must be built first."""
