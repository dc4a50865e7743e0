"""What the commands about periods share: the branch's head, and production as it names it."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from uuid import uuid4

from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.ledger import Ledger
from certification_pipeline.overlay import error_text
from certification_pipeline.pipeline import branch
from certification_pipeline.pipeline.branch import SeenHead
from certification_pipeline.pipeline.request import OpenWarehouse
from certification_pipeline.pipeline.warehouse import authorise, usable
from certification_pipeline.project.git import Repository
from certification_pipeline.project.nodes import Model
from certification_pipeline.project.origin import Origin
from certification_pipeline.project.workspace import Workspace
from certification_pipeline.reasons import STOPPED_BY_THE_CAP, Reason
from certification_pipeline.settings import Settings
from certification_pipeline.warehouses.base import Assignment, QueryError, Warehouse


@dataclass(frozen=True)
class ProjectAtHead:
    """With the head's own policy and target, whatever is checked out or asked for."""

    settings: Settings
    ledger: Ledger
    repository: Repository
    commit: str
    workspace: Workspace
    fingerprints: Mapping[str, str]

    @contextmanager
    def production(self, nodes: Iterable[str], opener: OpenWarehouse) -> Iterator["Production"]:
        """For reading these nodes' tables."""
        known = self.workspace.project.nodes.keys() & nodes
        with authorise(self.workspace, known, opener) as warehouse:
            yield Production(self, usable(warehouse))


@dataclass(frozen=True)
class Production:
    head: ProjectAtHead
    warehouse: Warehouse

    def assignment(self, model: Model) -> Assignment:
        """The sandbox's limits, with the cap for closing."""
        policy = self.head.workspace.policy
        limits = policy.narrowed(model.is_meant_by).sandbox
        assignment = Assignment(model.unique_id, limits, uuid4().hex, self.head.commit)
        return assignment.with_cap(policy.close.max_bytes_billed or limits.max_bytes_billed)


@contextmanager
def project_at_head(settings: Settings, ledger: Ledger) -> Iterator[ProjectAtHead]:
    head = find_head(settings, ledger)
    opening = branch.open_head(replace(settings, target=None, policy=None), head, ledger)
    with opening as (workspace, prints):
        yield ProjectAtHead(
            settings, ledger, head.origin.repository, head.commit, workspace, prints
        )


def find_head(settings: Settings, ledger: Ledger) -> SeenHead:
    if not (origin := Origin.of(settings)):
        raise InputError("The project is not in a git repository. Check --project-dir or --repo.")
    return branch.look_up(origin, ledger)


def with_advice(trouble: Inconclusive | QueryError) -> Inconclusive:
    if isinstance(trouble, QueryError):
        return Inconclusive(Reason.WAREHOUSE_ERROR, error_text(trouble, ""))
    if trouble.code in STOPPED_BY_THE_CAP:
        advice = "For closing and verifying alone, set `close.max_bytes_billed`."
        return Inconclusive(trouble.code, f"{trouble} {advice}")
    return trouble
