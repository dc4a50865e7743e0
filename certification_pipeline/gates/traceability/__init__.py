"""The traceability gate: every commit that changed a model's inputs cites a ticket."""

from certification_pipeline.gates.rule import RuleDoc
from certification_pipeline.gates.traceability.gate import check_models
from certification_pipeline.gates.traceability.rule import untraced_commit

__all__ = ["RULES", "check_models"]

RULES = (RuleDoc.of(untraced_commit),)
