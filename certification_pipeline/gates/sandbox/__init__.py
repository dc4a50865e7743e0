"""The sandbox gate: builds a model on production's inputs, tests it and keeps nothing."""

from certification_pipeline.gates.sandbox.gate import check
from certification_pipeline.gates.sandbox.parents import relations_touched
from certification_pipeline.gates.sandbox.trial import SandboxRun

__all__ = ["SandboxRun", "check", "relations_touched"]
