"""The traceability gate: every commit that changed a model or its ancestors cites a ticket."""

from certification_pipeline.gates.traceability.first_changes import FirstChange, first_changes
from certification_pipeline.gates.traceability.gate import check_models
from certification_pipeline.gates.traceability.retirement import check_retired

__all__ = ["FirstChange", "check_models", "check_retired", "first_changes"]
