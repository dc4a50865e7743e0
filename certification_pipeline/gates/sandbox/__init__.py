"""The sandbox gate: builds a model on production's inputs, tests it and keeps nothing."""

from certification_pipeline.gates.sandbox.context import SandboxRun
from certification_pipeline.gates.sandbox.gate import Preview, check, cost_of, preview
from certification_pipeline.gates.sandbox.parents import missing_parents

__all__ = ["Preview", "SandboxRun", "check", "cost_of", "missing_parents", "preview"]
