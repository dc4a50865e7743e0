"""A result for readers who may not see production's amounts and rows."""

from certification_pipeline.report import Finding, GateResult, Result
from certification_pipeline.report.sandbox import SandboxEvidence

_GIVE_AMOUNTS = ("production_differs", "production_behind")


def without_figures(result: Result) -> Result:
    return result.model_copy(update={"gates": tuple(map(_gate, result.gates))})


def _gate(gate: GateResult) -> GateResult:
    """Only what is known to hold no figure is kept, so that a new kind of evidence is hidden."""
    if gate.gate != "sandbox":
        return gate
    tests = gate.tests and tuple(test.model_copy(update={"sample": None}) for test in gate.tests)
    kept = gate.sandbox and SandboxEvidence(
        warehouse=gate.sandbox.warehouse, window=gate.sandbox.window, overlaid=gate.sandbox.overlaid
    )
    findings = tuple(map(_finding, gate.findings))
    return gate.model_copy(update={"findings": findings, "tests": tests, "sandbox": kept})


def _finding(finding: Finding) -> Finding:
    message = finding.message
    if finding.rule in _GIVE_AMOUNTS:
        message = f"The production table {finding.name} is not what this code gives."
    return finding.model_copy(update={"message": message, "evidence": ()})
