"""What a dry run says that a query will cost."""

from collections.abc import Collection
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

    @classmethod
    def of(cls, dry_run: QueryJob, in_temp_table: Collection[Resource] | None = None) -> Self:
        """`in_temp_table` are tables for which the real statement reads just the temp table."""
        tables = {Resource(t.project, t.dataset_id, t.table_id) for t in dry_run.referenced_tables}
        charged = len(tables) if in_temp_table is None else 1 + len(tables - set(in_temp_table))
        processed = dry_run.total_bytes_processed
        rounded = -(-(processed or 0) // MIB) * MIB
        # All but one of the tables could be tiny, and each be billed at the minimum.
        billed = max(rounded, MINIMUM) + MINIMUM * (charged - 1) if charged else rounded
        accuracy = _statistics(dry_run).get("query", {}).get("totalBytesProcessedAccuracy")
        known = processed is not None and accuracy not in ("LOWER_BOUND", "UNKNOWN")
        return cls(billed, known, frozenset(tables))

    @property
    def figure(self) -> int | None:
        return self.at_least if self.known else None

    def __add__(self, other: "Estimate") -> "Estimate":
        known = self.known and other.known
        return Estimate(self.at_least + other.at_least, known, self.tables | other.tables)


def was_filtered(job: QueryJob) -> bool:
    statistics = _statistics(job)
    return bool(
        statistics.get("rowLevelSecurityStatistics", {}).get("rowLevelSecurityApplied")
        or statistics.get("dataMaskingStatistics", {}).get("dataMaskingApplied")
    )


def size(count: int) -> str:
    for unit, power in (("TiB", 40), ("GiB", 30), ("MiB", 20)):
        if count >= 2**power:
            return f"{count / 2**power:,.1f} {unit}"
    return f"{count:,} bytes"


def _statistics(job: QueryJob) -> dict[str, Any]:
    statistics: dict[str, Any] = job._properties.get("statistics", {})  # the client shows only some
    return statistics
