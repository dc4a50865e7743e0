"""What is asked of a run."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from uuid import UUID

from certification_pipeline.policy.sandbox import SandboxPolicy
from certification_pipeline.project.target import Target
from certification_pipeline.report import GATES, GateName
from certification_pipeline.warehouses import open_warehouse
from certification_pipeline.warehouses.base import Warehouse

OpenWarehouse = Callable[[Target, SandboxPolicy], Warehouse]


@dataclass(frozen=True)
class RunRequest:
    models: Sequence[str] = ()
    gates: Collection[GateName] = GATES
    keep_going: bool = False
    dry_run: bool = False
    at_head: bool = False
    """Read the branch's head whatever is checked out, as a deployment does."""
    before_merge: bool = False
    """Skip a sandbox that waits for what only the merge can build."""
    skip_missing: bool = False
    """Leave out unique ids that the commit no longer has."""
    started_by: str | None = None
    link: str | None = None
    batch: UUID | None = None
    """Decides the run ids, and so the warehouse's job ids: a repeat bills nothing twice."""
    one_at_a_time: bool = False
    """Start a model's sandbox only when its result is asked for."""
    open_warehouse: OpenWarehouse = open_warehouse
