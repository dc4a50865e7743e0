"""A result as Dagster's five checks. What an on-call engineer needs first is shown inline."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import dagster as dg

from certification_pipeline.ledger import Ledger
from certification_pipeline.ledger.standing import ModelState, minute, standing
from certification_pipeline.render import markdown
from certification_pipeline.render.markdown_text import fenced, inline
from certification_pipeline.report import Finding, GateName, GateResult, Result
from certification_pipeline.report.sandbox import SandboxEvidence
from certification_pipeline.report.triage import Triage

CERTIFIED = "certified"
GATE_OF_CHECK: dict[str, GateName] = {
    "static_gates": "static",
    "catalog": "catalog",
    "sandbox": "sandbox",
    "traceability": "traceability",
}
QUESTIONS = {
    "static_gates": "Does the model meet the team's standards?",
    "catalog": "Is every table and column that the model names in the catalog?",
    "sandbox": "Does the model pass its tests on production's inputs, and is its table sound?",
    "traceability": "Does every change to the model cite a ticket?",
    CERTIFIED: "Does the model hold its label?",
}
RUN_ID = "run id"

_MOST_ROWS = 50
_MOST_SAMPLES = 3

Metadata = dict[str, Any]
"""The UI sorts the keys by name."""


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    description: str
    severity: dg.AssetCheckSeverity = dg.AssetCheckSeverity.ERROR
    metadata: Metadata = field(default_factory=dict)

    def as_result(self, key: dg.AssetKey) -> dg.AssetCheckResult:
        return dg.AssetCheckResult(
            asset_key=key,
            check_name=self.name,
            passed=self.passed,
            severity=self.severity,
            description=self.description,
            metadata=self.metadata,
        )


def not_run(name: str, why: str | None) -> Check:
    """Dagster has no such state, and this must not look like a pass."""
    return Check(name, False, inline(f"Not run. {why}"), dg.AssetCheckSeverity.WARN)


def gate_check(name: str, result: Result) -> Check:
    gate = result.gate(GATE_OF_CHECK[name])
    if gate is None or gate.status in ("not_run", "skipped"):
        return not_run(name, gate.reason if gate else "It was not asked for.")
    metadata = _about(result) | _trouble([gate]) | _figures(gate)
    metadata["full report"] = dg.MetadataValue.md(markdown.gate(gate))
    severity = dg.AssetCheckSeverity("WARN" if gate.status == "inconclusive" else "ERROR")
    return Check(name, gate.status == "passed", inline(_summary(gate)), severity, metadata)


def label_check(ledger: Ledger, state: ModelState, latest: Result | None) -> Check:
    """It follows the label, which an outage does not withdraw and a commit does."""
    held = standing(state, ledger.now())
    run = ledger.run(held.run_id) if held.run_id else None
    result = run.result if run else latest if held.code == "inconclusive" else None
    description = held.reason
    metadata: Metadata = {"standing": held.code, "owner": state.model and state.model.owner}
    if held.expires_at:
        metadata["valid until"] = minute(held.expires_at)
    if result:
        metadata |= _about(result) | _trouble([gate for gate in result.gates if gate.blocks])
    if latest and latest.triage and held.code in ("failed", "inconclusive"):
        metadata |= triage_metadata(latest.triage)
    if latest and latest.mode_reason:
        description += f" This run was a rehearsal, which moves no label. {latest.mode_reason}"
    return Check(CERTIFIED, held.certified, inline(description), metadata=metadata)


def certificate(result: Result) -> Metadata:
    return _about(result) | {"fingerprint": result.fingerprint, "table": result.relation}


def what_went_wrong(result: Result | None) -> str:
    gates = [gate for gate in result.gates if gate.blocks] if result else []
    return " ".join(_summary(gate) for gate in gates if gate.status != "not_run")


def triage_metadata(triage: Triage) -> Metadata:
    if not triage.decided_by:
        return {"triage": triage.reason}
    by = f"{triage.category}, by {triage.decided_by}, with {triage.confidence} confidence"
    metadata: Metadata = {
        "triage": f"{triage.summary} ({by})",
        "triage: evidence": table(
            ("source", "excerpt"), ((e.source, _breakable(e.excerpt)) for e in triage.evidence)
        ),
    }
    if triage.proposed_patch:
        metadata["triage: patch"] = dg.MetadataValue.md(fenced(triage.proposed_patch, "diff"))
    else:
        metadata["triage: ask"] = triage.escalate_to
    if verified := triage.verification:
        metadata["triage: verification"] = " ".join([verified.reason, "; ".join(verified.effect)])
    return metadata | ({"triage: agent": str(triage.agent)} if triage.agent else {})


def table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> dg.TableMetadataValue:
    schema = dg.TableSchema([dg.TableColumn(name) for name in columns])
    records = [dg.TableRecord(dict(zip(columns, map(_cell, row), strict=True))) for row in rows]
    return dg.MetadataValue.table(records, schema=schema)


def _breakable(text: str) -> str:
    """dbt's test names are longer than the screen is wide."""
    return re.sub(r"\w{60}(?=\w)", "\\g<0>\n", text)


def _cell(value: Any) -> str:
    return "null" if value is None else str(value)


def _summary(gate: GateResult) -> str:
    if errors := gate.errors:
        more = f" And {len(errors) - 1:,} more." if errors[1:] else ""
        return f"{errors[0].message}{more}"
    if gate.reason:
        return f"Inconclusive ({gate.reason_code}). {gate.reason}"
    tests = f"All {len(gate.tests):,} tests passed." if gate.tests else "Passed."
    warnings = sum(finding.severity == "warning" for finding in gate.findings)
    return f"Passed. Warnings: {warnings:,}." if warnings else tests


def _about(result: Result) -> Metadata:
    return {"commit": result.commit, "owner": result.owner or "unowned", RUN_ID: result.run_id}


def _trouble(gates: Sequence[GateResult]) -> Metadata:
    findings = sorted((f for g in gates for f in g.findings), key=lambda f: f.severity != "error")
    metadata: Metadata = {}
    if findings:
        # One column, as more would push the page wider than the screen.
        rows = ([_finding(finding)] for finding in findings[:_MOST_ROWS])
        metadata["findings"] = table(["what, where and what to do"], rows)
    samples = [(test.name, test.sample) for gate in gates for test in gate.tests or ()]
    samples += [("production_grain", g.sandbox.production_sample) for g in gates if g.sandbox]
    with_rows = [(name, sample) for name, sample in samples if sample and sample.rows]
    for number, (name, sample) in enumerate(with_rows[:_MOST_SAMPLES], start=1):
        metadata[f"rows {number}"] = table(sample.columns, sample.rows)
        if with_rows[1:]:
            metadata[f"rows {number} fail"] = _breakable(name or "")
    return metadata


def _finding(finding: Finding) -> str:
    head = f"{finding.severity} {finding.rule} at {finding.location}:"
    return " ".join([head, finding.message, *finding.evidence, finding.remedy or ""])


def _figures(gate: GateResult) -> Metadata:
    evidence: SandboxEvidence | None = gate.sandbox
    if evidence is None:
        return {}
    changes = evidence.comparison and "; ".join(evidence.comparison.differences)
    jobs = [
        (
            job.id,
            job.purpose,
            *(
                "no figure" if n is None else f"{n:,}"
                for n in (job.bytes_estimated, job.bytes_billed)
            ),
        )
        for job in evidence.jobs
    ]
    figures = {
        "against production": changes or None,
        "tested rows": evidence.rows,
        "tested window": evidence.window and evidence.window.description,
        "bytes estimated": evidence.bytes_estimated,
        "bytes billed": evidence.bytes_billed,
        "cost in USD": evidence.cost_usd,
        "jobs": table(("job", "for", "bytes estimated", "bytes billed"), jobs) if jobs else None,
        **{f"job {job.id}": dg.MetadataValue.url(job.url) for job in evidence.jobs if job.url},
    }
    return {name: value for name, value in figures.items() if value is not None}
