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
            row = self._upstream.tables[model.unique_id].row
            unnamed = [column.value for column in row.columns if not column.name.text]
            if any(map(self._tracer.path_to, [*unnamed, *([row.gap.value] if row.gap else [])])):
                raise Inconclusive(
                    Reason.PII_UNTRACED, f"PII may be in any column of {model.label}."
                )
            table = self._upstream.tables[model.unique_id].name
            declared = [tuple(column.name.lower().split(".")) for column in model.columns]
            marked = {path[0] for path in declared if self._is_sensitive(Origin(table, path))}
            return marked | {c.name.key for c in row.columns if self._tracer.path_to(c.value)}

    def _is_sensitive(self, origin: Origin) -> bool:
        """A policy tag restricts who may read a column, whatever it is called."""
        columns = (
            node.column(".".join(origin.path)) for node in self._knowledge.nodes(origin.table)
        )
        return self._knowledge.is_pii(origin) or any(c and c.policy_tags for c in columns)
