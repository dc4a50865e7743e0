"""One model's allowance of billed bytes, which all of its jobs share."""

from collections.abc import Callable
from dataclasses import dataclass

from certification_pipeline.errors import Inconclusive
from certification_pipeline.policy.sandbox import SandboxPolicy
from certification_pipeline.reasons import Reason
from certification_pipeline.warehouses.bigquery.estimates import MINIMUM, Estimate, size
from certification_pipeline.warehouses.bigquery.resource import Resource

_TABLES_NAMED = 3


@dataclass
class Cap:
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
            limit = f"the cap of {size(self.policy.max_bytes_billed)}"
            raise Inconclusive(
                Reason.OVER_CAP,
                f"{what} would bill {'about' if estimate.known else 'at least'}"
                f" {size(max(estimate.at_least, MINIMUM))}, which is over"
                f" {f'the {size(self.left)} left of {limit}' if self.spent else limit}."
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
        names = [f"{t} ({size(n)})" if (n := sizes[t]) else str(t) for t in largest]
        return f" The largest tables that it reads: {', '.join(names)}." if names else ""
