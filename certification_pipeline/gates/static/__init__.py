"""The static gate: a model's standards, judged from the manifest and its SQL alone."""

from certification_pipeline.gates.static import declarations, incremental, queries, required_tests
from certification_pipeline.gates.static.gate import check

__all__ = ["check", "declarations", "incremental", "queries", "required_tests"]
