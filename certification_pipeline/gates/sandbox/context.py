"""What the steps of one model's sandbox are given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime

from certification_pipeline.gates.sandbox.production.closed_figures import Closed, Recoded
from certification_pipeline.policy import Policy
from certification_pipeline.policy.sandbox import today_in
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model, Node, Relation
from certification_pipeline.report import Mode
from certification_pipeline.report.reconciliation import Digests
from certification_pipeline.warehouses.base import Assignment, Field, Session, Warehouse, by_name

Fields = Mapping[str, Field]
"""A table's columns in their order, by lower-case name."""


@dataclass(frozen=True)
class SandboxRun:
    mode: Mode
    run_id: str
    now: datetime
    commit: str | None = None
    dry_run: bool = False
    pii_columns: frozenset[str] = frozenset()
    """The model's columns, in lower case, that lineage says hold PII."""
    changed: frozenset[str] = frozenset()
    """The nodes that a rehearsal builds from this code, because production's are other or none."""
    awaited: frozenset[str] = frozenset()
    """The ancestors whose change made a certification due."""
    code: str = ""
    """A digest of the code that decides the model's rows, its ancestors' included."""
    earlier: Sequence[Digests] = ()
    """What the table's certifications recorded, oldest first."""
    closed: Sequence[Closed] = ()
    recoded: Sequence[Recoded] = ()

    @property
    def certifies(self) -> bool:
        return self.mode == "certification"

    def assignment(self, model: Model, policy: Policy) -> Assignment:
        return Assignment(model.unique_id, policy.sandbox, self.run_id, self.commit)


@dataclass(frozen=True)
class Sandbox:
    model: Model
    project: Project
    policy: Policy
    """Narrowed to the model."""
    run: SandboxRun
    warehouse: Warehouse
    session: Session
    _tables: dict[Relation, Fields | None] = field(default_factory=dict)

    @property
    def dialect(self) -> str:
        return self.warehouse.dialect

    @property
    def today(self) -> date:
        return today_in(self.policy.sandbox.time_zone, self.run.now)

    def production(self, node: Node) -> Fields | None:
        """The columns of the node's production table, or None if it has none."""
        if node.relation not in self._tables:
            fields = self.session.columns(node.relation)
            self._tables[node.relation] = None if fields is None else by_name(fields)
        return self._tables[node.relation]


def moved_column(node: Node) -> str | None:
    """In lower case. Partitioning by ingestion time moves it from the table to a pseudocolumn."""
    by = node.partitioning
    return by.column.lower() if by and by.ingestion_time else None
