"""Which of a model's columns the sandbox must mask."""

from threading import Lock

from certification_pipeline.catalogs.base import Catalog
from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates.catalog.knowledge import Knowledge
from certification_pipeline.gates.catalog.upstream import Upstream
from certification_pipeline.policy import Policy
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model
from certification_pipeline.reasons import Reason
from certification_pipeline.sql.lineage import Tracer
from certification_pipeline.sql.names.values import Origin
from certification_pipeline.sql.parsing import dialect_of


class PiiTracer:
    """It errs towards masking: a warning needs proof, and a shown value needs the opposite."""

    def __init__(self, project: Project, policy: Policy, catalog: Catalog | None) -> None:
        dialect = dialect_of(project.adapter)
        self._knowledge = Knowledge(catalog, dialect, policy, project.nodes.values())
        self._upstream = Upstream(project, self._knowledge, assume_worst=True)
        self._tracer = Tracer(self._is_sensitive)
        self._lock = Lock()

    def columns(self, model: Model) -> set[str]:
        """Those that hold PII, in lower case. `Inconclusive` if PII reaches one with no name."""
        with self._lock:
            self._upstream.resolve([model.unique_id])
            table, row = self._upstream.tables[model.unique_id]
            unnamed = [column.value for column in row.columns if not column.name.text]
            if any(map(self._tracer.path_to, [*unnamed, *([row.gap.value] if row.gap else [])])):
                raise Inconclusive(
                    Reason.PII_UNTRACED, f"PII may be in any column of {model.label}."
                )
            declared = [column.name.lower() for column in model.columns]
            marked = {name for name in declared if self._is_sensitive(Origin(table, (name,)))}
            structs = {name.partition(".")[0] for name in marked} & {
                c.name.key for c in row.columns
            }
            traced = {c.name.key for c in row.columns if self._tracer.path_to(c.value)}
            return marked | structs | traced

    def _is_sensitive(self, origin: Origin) -> bool:
        """A policy tag restricts who may read a column, whatever it is called."""
        knowledge = self._knowledge
        columns = (node.column(".".join(origin.path)) for node in knowledge.nodes(origin.table))
        return (
            knowledge.is_pii(origin)
            or knowledge.is_pii_table(origin.table)
            or any(column and column.policy_tags for column in columns)
        )
