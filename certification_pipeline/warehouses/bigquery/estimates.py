"""What a dry run says that a query will cost."""

from dataclasses import dataclass
from typing import Any, Self

from google.cloud.bigquery import QueryJob

from certification_pipeline.warehouses.bigquery.resource import Resource

MIB = 2**20
MINIMUM = 10 * MIB
"""What BigQuery bills for each table that a query reads, however little it reads."""


@dataclass(frozen=True)
class Estimate:
    at_least: int
    """In billed bytes. If the estimate is not `known`, only the part that is."""
    known: bool = True
    tables: frozenset[Resource] = frozenset()
    hidden: bool = False
    """Row-level security hides the bill too, even from the script's own running total."""

    @classmethod
    def of(cls, dry_run: QueryJob, temp_tables: int = 0) -> Self:
        """Nothing says how large a temp table will be, so each counts at the minimum."""
        tables = {Resource(t.project, t.dataset_id, t.table_id) for t in dry_run.referenced_tables}
        processed = dry_run.total_bytes_processed
        rounded = -(-(processed or 0) // MIB) * MIB
        # All but one of the tables could be tiny, and each be billed at the minimum.
        billed = max(rounded, MINIMUM) + MINIMUM * (len(tables) - 1) if tables else rounded
        accuracy = _statistics(dry_run).get("query", {}).get("totalBytesProcessedAccuracy")
        hidden = processed is None or has_row_security(dry_run)
        known = not hidden and accuracy not in ("LOWER_BOUND", "UNKNOWN")
        return cls(billed + MINIMUM * temp_tables, known, frozenset(tables), hidden)

    @property
    def figure(self) -> int | None:
        return self.at_least if self.known else None

    def __add__(self, other: "Estimate") -> "Estimate":
        return Estimate(
            self.at_least + other.at_least,
            self.known and other.known,
            self.tables | other.tables,
            self.hidden or other.hidden,
        )


def has_row_security(job: QueryJob) -> bool:
    security = _statistics(job).get("rowLevelSecurityStatistics", {})
    return bool(security.get("rowLevelSecurityApplied"))


def was_filtered(job: QueryJob) -> bool:
    masking = _statistics(job).get("dataMaskingStatistics", {})
    return has_row_security(job) or bool(masking.get("dataMaskingApplied"))


def size(count: int) -> str:
    for unit, power in (("TiB", 40), ("GiB", 30), ("MiB", 20)):
        if count >= 2**power:
            return f"{count / 2**power:,.1f} {unit}"
    return f"{count:,} bytes"


def _statistics(job: QueryJob) -> dict[str, Any]:
    statistics: dict[str, Any] = job._properties.get("statistics", {})  # the client shows only some
    return statistics
