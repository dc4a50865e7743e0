"""What a dry run says that a query will cost, and the cap that it is held to."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from google.cloud.bigquery import QueryJob

from certification_pipeline.errors import Inconclusive
from certification_pipeline.policy.sandbox import SandboxPolicy
from certification_pipeline.reasons import Reason
from certification_pipeline.warehouses.bigquery.resource import Resource

MIB = 2**20
MINIMUM = 10 * MIB
"""What BigQuery bills for each table that a query reads, however little it reads."""
_TABLES_NAMED = 3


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
        hidden = processed is None or _has_row_security(dry_run)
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


@dataclass
class Cap:
    """One model's allowance of billed bytes, which all of its jobs share."""

    policy: SandboxPolicy
    size_of: Callable[[Resource], int | None]
    spent: int = 0

    @property
    def left(self) -> int:
        return max(0, self.policy.max_bytes_billed - self.spent)

    def allows(self, estimate: Estimate) -> bool:
        trusted = estimate.known or self.policy.unestimated == "run_under_cap"
        return trusted and self._has_room_for(estimate)

    def require(self, estimate: Estimate, what: str) -> None:
        if not self._has_room_for(estimate):
            limit = f"the cap of {_size(self.policy.max_bytes_billed)}"
            raise Inconclusive(
                Reason.OVER_CAP,
                f"{what} would bill {'about' if estimate.known else 'at least'}"
                f" {_size(max(estimate.at_least, MINIMUM))}, which is over"
                f" {f'the {_size(self.left)} left of {limit}' if self.spent else limit}."
                f"{self._largest(estimate)} Read fewer columns or partitions, lower"
                " `sandbox.partitions_to_test`, or raise `sandbox.max_bytes_billed` for this model"
                " under `overrides`.",
            )
        if not self.allows(estimate):
            raise Inconclusive(
                Reason.NO_ESTIMATE,
                f"{what} has no estimate from BigQuery, as happens with row-level security and"
                " external tables. To run it with only the cap to stop it, set"
                " `sandbox.unestimated: run_under_cap`.",
            )

    def _has_room_for(self, estimate: Estimate) -> bool:
        # Nothing left must never become a job's cap of 0, which means none.
        return max(estimate.at_least, MINIMUM) <= self.left

    def _largest(self, estimate: Estimate) -> str:
        """A dry run does not say what each table costs, so their stored sizes stand in."""
        sizes = {table: self.size_of(table) for table in sorted(estimate.tables)}
        largest = sorted(sizes, key=lambda table: -(sizes[table] or 0))[:_TABLES_NAMED]
        names = [f"{t} ({_size(n)})" if (n := sizes[t]) else str(t) for t in largest]
        return f" The largest tables that it reads: {', '.join(names)}." if names else ""


def _has_row_security(job: QueryJob) -> bool:
    security = _statistics(job).get("rowLevelSecurityStatistics", {})
    return bool(security.get("rowLevelSecurityApplied"))


def was_filtered(job: QueryJob) -> bool:
    masking = _statistics(job).get("dataMaskingStatistics", {})
    return _has_row_security(job) or bool(masking.get("dataMaskingApplied"))


def _size(count: int) -> str:
    for unit, power in (("TiB", 40), ("GiB", 30), ("MiB", 20)):
        if count >= 2**power:
            return f"{count / 2**power:,.1f} {unit}"
    return f"{count:,} bytes"


def _statistics(job: QueryJob) -> dict[str, Any]:
    statistics: dict[str, Any] = job._properties.get("statistics", {})  # the client shows only some
    return statistics
