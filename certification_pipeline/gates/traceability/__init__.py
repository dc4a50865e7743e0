"""The traceability gate: every commit that changed a model's inputs cites a ticket."""

from certification_pipeline.gates.traceability.gate import check_models

__all__ = ["check_models"]
