"""The warehouse that a command may use, once it has shown that it cannot be written to."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from certification_pipeline import logs
from certification_pipeline.errors import Inconclusive
from certification_pipeline.overlay import relations_read
from certification_pipeline.pipeline.request import OpenWarehouse
from certification_pipeline.project.workspace import Workspace
from certification_pipeline.warehouses import open_warehouse
from certification_pipeline.warehouses.base import Warehouse


@dataclass(frozen=True)
class Refusal:
    why: Inconclusive
    database: str | None


def usable(warehouse: Warehouse | Refusal) -> Warehouse:
    if isinstance(warehouse, Refusal):
        raise warehouse.why
    return warehouse


@contextmanager
def authorise(
    workspace: Workspace, nodes: Iterable[str], opener: OpenWarehouse = open_warehouse
) -> Iterator[Warehouse | Refusal]:
    """For building and testing these nodes. Leaving it stops whatever still runs."""
    with ExitStack() as stack:
        warehouse: Warehouse | Refusal | None = None
        try:
            warehouse = opener(workspace.production_target(), workspace.policy.sandbox)
            stack.callback(warehouse.close)
            with logs.step("Check the warehouse's permissions"):
                warehouse.authorize(relations_read(workspace.project, nodes))
        except Inconclusive as why:
            warehouse = Refusal(why, warehouse.database if warehouse else None)
        yield warehouse
