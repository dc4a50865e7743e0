"""A result for readers who may not see production's amounts and rows."""

from certification_pipeline.report import Finding, GateResult, Result

_GIVE_AMOUNTS = ("production_differs", "production_behind")


def without_figures(result: Result) -> Result:
    return result.model_copy(update={"gates": tuple(map(_gate, result.gates))})


def _gate(gate: GateResult) -> GateResult:
    hidden = dict.fromkeys(("rows", "comparison", "production_sample", "reconciliation"))
    return gate.model_copy(
        update={
            "findings": tuple(map(_finding, gate.findings)),
            "tests": gate.tests and tuple(t.model_copy(update={"sample": None}) for t in gate.tests),
            "sandbox": gate.sandbox and gate.sandbox.model_copy(update=hidden),
        }
    )


def _finding(finding: Finding) -> Finding:
    if finding.rule not in _GIVE_AMOUNTS:
        return finding
    message = f"The production table {finding.name} is not what this code gives."
    return finding.model_copy(update={"message": message, "evidence": ()})
