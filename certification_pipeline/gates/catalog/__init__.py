"""The catalog gate: every table and column that SQL names, judged by what the catalog knows."""

from certification_pipeline.gates.catalog import blast_radius, name_rules, usage_rules
from certification_pipeline.gates.catalog.masking import PiiTracer
from certification_pipeline.gates.catalog.models import check_models
from certification_pipeline.gates.catalog.texts import SqlChecker

__all__ = ["PiiTracer", "SqlChecker", "blast_radius", "check_models", "name_rules", "usage_rules"]
