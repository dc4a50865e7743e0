"""The catalog gate: every table and column that SQL names, judged by what the catalog knows."""

from collections.abc import Sequence
from datetime import date

from certification_pipeline.catalogs.base import Catalog
from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates.rule import RuleDoc
from certification_pipeline.policy import Policy
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model
from certification_pipeline.report import GateResult

RULES: tuple[RuleDoc, ...] = ()


def check_models(
    project: Project, models: Sequence[Model], policy: Policy, catalog: Catalog, today: date
) -> dict[str, GateResult]:
    raise Inconclusive("not_implemented", "The catalog gate has no rules yet.")


class PiiTracer:
    def __init__(self, project: Project, policy: Policy, catalog: Catalog | None) -> None:
        pass

    def columns(self, model: Model) -> set[str]:
        """The model's columns that hold PII, in lower case."""
        raise Inconclusive("not_implemented", "PII is not traced yet.")
