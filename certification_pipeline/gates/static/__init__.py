"""The static gate: a model's standards, judged from the manifest and its SQL alone."""

from certification_pipeline.gates.static.gate import RULES, check

__all__ = ["RULES", "check"]
