"""Readies the warehouse for the sandbox gate, and holds all models to one daily budget."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from threading import Lock
from typing import Any
from uuid import uuid4

from certification_pipeline.catalogs.base import Catalog
from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates import sandbox
from certification_pipeline.gates.catalog import PiiTracer
from certification_pipeline.policy import Policy
from certification_pipeline.policy.sandbox import SandboxPolicy
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model
from certification_pipeline.project.target import Target
from certification_pipeline.project.workspace import Workspace
from certification_pipeline.reasons import Reason
from certification_pipeline.report import GateResult, Mode
from certification_pipeline.warehouses import open_warehouse
from certification_pipeline.warehouses.base import Warehouse

OpenWarehouse = Callable[[Target, SandboxPolicy], Warehouse]

_OVER_BUDGET = Inconclusive(
    Reason.DAILY_BUDGET,
    "Too little of today's `daily_byte_budget` is left. It renews at 00:00 UTC.",
)


@dataclass
class Sandbox:
    """`compile` in a workspace, then `check` each model."""

    open_warehouse: OpenWarehouse = open_warehouse
    dry_run: bool = False
    commit: str | None = None
    runs: dict[str, tuple[str, Mode]] = field(default_factory=dict)
    """Each model's run id and mode. Without an entry, it is an unrecorded rehearsal."""
    bytes_left: int | None = None
    """What remains of the daily budget."""

    def __post_init__(self) -> None:
        self._warehouse: Warehouse | None = None
        self._refusal = Inconclusive(Reason.NOT_AUTHORIZED, "The warehouse has not been checked.")
        self._authorized = False
        self._pii: PiiTracer | None = None
        self._budget = Lock()

    @property
    def concurrency(self) -> int:
        return self._warehouse.concurrency if self._warehouse else 1

    def compile(self, workspace: Workspace, models: Sequence[Model]) -> Project:
        """dbt gets a connection only once the warehouse has shown that it cannot be written to."""
        connection = None
        try:
            target = workspace.production_target()
            self._warehouse = self.open_warehouse(target, workspace.policy.sandbox)
            self._warehouse.authorize(sandbox.relations_touched(models, workspace.project))
            self._authorized = True
            connection = None if self.dry_run else self._warehouse.compile_output()
        except Inconclusive as refusal:
            self._refusal = refusal
        project = workspace.compile((model.unique_id for model in models), connection)
        return workspace.compile_tests(project, models, {}, connection)

    def check(
        self, model: Model, project: Project, policy: Policy, catalog: Catalog | None
    ) -> GateResult:
        if not self._warehouse or not self._authorized:
            raise self._refusal
        self._pii = self._pii or PiiTracer(project, policy, catalog)
        try:
            pii = frozenset(self._pii.columns(model))
        except Inconclusive:  # with the catalog out, nobody knows what must be masked
            pii, policy = frozenset(), _with_sandbox(policy, sample_rows=0)
        run_id, mode = self.runs.get(model.unique_id) or (uuid4().hex, "rehearsal")
        run = sandbox.SandboxRun(
            mode=mode,
            run_id=run_id,
            now=datetime.now(UTC),
            commit=self.commit,
            dry_run=self.dry_run,
            pii_columns=pii,
        )
        if self.bytes_left is None or not self._warehouse.bills:
            return sandbox.check(model, project, policy, self._warehouse, run)
        # Under a budget, one at a time: each must know what the others have spent.
        with self._budget:
            if self.bytes_left <= 0:
                raise _OVER_BUDGET
            cap = min(policy.sandbox.max_bytes_billed, self.bytes_left)
            capped = _with_sandbox(policy, max_bytes_billed=cap)
            result = sandbox.check(model, project, capped, self._warehouse, run)
            self.bytes_left -= (result.sandbox and result.sandbox.bytes_billed) or 0
        if cap < policy.sandbox.max_bytes_billed and "cap" in (result.reason_code or ""):
            return result.model_copy(
                update={"reason": _OVER_BUDGET.reason, "reason_code": _OVER_BUDGET.code}
            )
        return result

    def cancel(self) -> None:
        if self._warehouse:
            self._warehouse.cancel()


def _with_sandbox(policy: Policy, **settings: Any) -> Policy:
    return policy.model_copy(update={"sandbox": policy.sandbox.model_copy(update=settings)})
