"""A result as Dagster's five checks. What an on-call engineer needs first is shown inline.

Dagster keeps its event log for ever, so no sample row goes into it.
"""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Self, get_args

import dagster as dg

from certification_pipeline.ledger import Run
from certification_pipeline.ledger.answers import label_of
from certification_pipeline.ledger.standing import minute
from certification_pipeline.ledger.state import ModelState
from certification_pipeline.render import markdown
from certification_pipeline.render.entries import tests_counted
from certification_pipeline.render.markdown_text import fenced, inline
from certification_pipeline.report import Finding, GateName, GateResult, Result
from certification_pipeline.report.claims import GATE_CHECKS, Claims, ClaimState, sentence
from certification_pipeline.report.mutation import score_sentence
from certification_pipeline.report.sandbox import DataTestResult, SandboxEvidence
from certification_pipeline.report.triage import Triage

CERTIFIED = "certified"
GATE_OF_CHECK: dict[str, GateName] = {
    "static_gates": "static",
    "catalog": "catalog",
    "sandbox": "sandbox",
    "traceability": "traceability",
}
DESCRIPTIONS = GATE_CHECKS | {
    CERTIFIED: "Checks that the model holds its label, and says what the label claims."
}
RUN_ID = "run id"

_MOST_ROWS = 50
_MOST_TESTS = 3

Metadata = dict[str, Any]
"""The UI sorts the keys by name."""


@dataclass(frozen=True)
class Check:
    """The fields that a step's result and an evaluation from outside a run have in common."""

    check_name: str
    passed: bool
    description: str
    severity: dg.AssetCheckSeverity = dg.AssetCheckSeverity.ERROR
    metadata: Metadata = field(default_factory=dict)

    def as_result(self, key: dg.AssetKey) -> dg.AssetCheckResult:
        return dg.AssetCheckResult(asset_key=key, **vars(self))

    def with_remark(self, remark: str) -> Self:
        return replace(self, description=f"{self.description} {inline(remark)}")


def not_run(name: str, why: str | None) -> Check:
    """Dagster has no such state, and this must not look like a pass."""
    return Check(name, False, inline(f"Not run. {why}"), dg.AssetCheckSeverity.WARN)


def gate_check(name: str, result: Result) -> Check:
    gate = result.gate(GATE_OF_CHECK[name])
    if gate is None or gate.status in ("not_run", "skipped"):
        return not_run(name, gate.reason if gate else "It was not asked for.")
    metadata = _about(result) | _trouble(result, [gate]) | _figures(gate)
    metadata["full report"] = dg.MetadataValue.md(markdown.gate(_without_rows(gate)))
    severity = dg.AssetCheckSeverity("WARN" if gate.status == "inconclusive" else "ERROR")
    return Check(name, gate.status == "passed", inline(_summary(gate)), severity, metadata)


def label_check(state: ModelState, now: datetime, read_run: Callable[[str], Run | None]) -> Check:
    """It follows the label, which an outage does not withdraw and a commit does."""
    label, last = label_of(state, now), state.schedule.last_finished
    run_id = last.run_id if last and label.reason_code == "inconclusive" else label.run_id
    run = read_run(run_id) if run_id else None
    metadata: Metadata = {
        "standing": label.reason_code,
        "owner": label.owner,
        "mutation score": str(state.score or score_sentence(None)),
    }
    if state.periods:
        metadata["closed through"] = str(label.closed_through or "none")
        metadata["periods"] = one_column("periods", map(str, reversed(state.periods)))
    if label.expires_at:
        metadata["valid until"] = minute(label.expires_at)
    if result := run and run.result:
        metadata |= _about(result) | _trouble(result, [g for g in result.gates if g.blocks])
        metadata |= _claims(result, label.claims) if label.certified else {}
        metadata |= triage_metadata(result.triage) if result.triage else {}
    return Check(CERTIFIED, label.certified, inline(label.reason), metadata=metadata)


def certificate(result: Result) -> Metadata:
    facts = {"fingerprint": result.fingerprint, "table": result.relation}
    return _about(result) | _claims(result, result.claims) | facts


def what_went_wrong(result: Result | None) -> str:
    gates = [gate for gate in result.gates if gate.blocks] if result else []
    return " ".join(_summary(gate) for gate in gates if gate.status != "not_run")


def triage_metadata(triage: Triage) -> Metadata:
    if not triage.decided_by:
        return {"triage": triage.reason}
    by = f"{triage.category}, by {triage.decided_by}, with {triage.confidence} confidence"
    evidence = ((e.source, _breakable(e.excerpt)) for e in triage.without_rows().evidence)
    metadata: Metadata = {
        "triage": f"{triage.summary} ({by})",
        "triage: evidence": table(("source", "excerpt"), evidence),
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


def one_column(title: str, lines: Iterable[str]) -> dg.TableMetadataValue | str:
    """The UI cuts off a table that is wider than the screen."""
    rows = [[_breakable(line)] for line in lines]
    return table([title], rows) if rows else "none"


def _without_rows(gate: GateResult) -> GateResult:
    """Samples are found by their shape, so that one in a new place of the report is emptied too."""

    def emptied(value: dict[str, Any]) -> dict[str, Any]:
        return value | {"rows": []} if "digest" in value else value

    return GateResult.model_validate(json.loads(gate.model_dump_json(), object_hook=emptied))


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
    warnings = sum(finding.severity == "warning" for finding in gate.findings)
    counts = [tests_counted(gate), f"warnings: {warnings:,}" if warnings else ""]
    return f"Passed ({', '.join(filter(None, counts))})." if any(counts) else "Passed."


def _about(result: Result) -> Metadata:
    about = {"commit": result.commit, "owner": result.owner or "unowned", RUN_ID: result.run_id}
    return about | ({"rehearsal": result.mode_reason} if result.mode_reason else {})


def _claims(result: Result, claims: Claims) -> Metadata:
    said = {f"claims {state}": sentence(claims, state) for state in get_args(ClaimState)}
    said["reconciled"] = result.reconciled_scope or ""
    waived = sorted({finding.rule for finding in result.findings if finding.waiver})
    return {name: text for name, text in (said | {"waivers": ", ".join(waived)}).items() if text}


def _trouble(result: Result, gates: Sequence[GateResult]) -> Metadata:
    findings = sorted((f for g in gates for f in g.findings), key=lambda f: f.severity != "error")
    metadata: Metadata = {}
    if findings:
        lines = map(_finding, findings[:_MOST_ROWS])
        metadata["findings"] = one_column("what, where and what to do", lines)
    failed = [test for gate in gates for test in gate.tests or () if test.status == "fail"]
    for number, test in enumerate(failed[:_MOST_TESTS], start=1):
        metadata |= _failure(f"test {number}", test)
    if any(test.sample for test in failed):
        command = f"certify history {result.name} --format json"
        metadata["rows"] = f"Until they expire, `{command}` shows a few of those that fail."
    return metadata


def _failure(title: str, test: DataTestResult) -> Metadata:
    """A unit test's rows come from its fixtures, and so may be kept."""
    metadata: Metadata = {title: _breakable(test.name or test.test)}
    if test.query:
        metadata[f"{title}: query"] = dg.MetadataValue.md(fenced(test.query, "sql"))
    for name, rows in (("expected", test.expected), ("actual", test.actual)):
        if rows and rows.rows:
            metadata[f"{title}: {name}"] = table(rows.columns, rows.rows)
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
    skipped = [
        f"{test.name or test.test}: {test.message}"
        for test in gate.tests or ()
        if test.status == "not_run"
    ]
    figures = {
        "against production": changes or None,
        "built from this code": ", ".join(evidence.overlaid) or None,
        "not rebuilt in production": ", ".join(evidence.not_rebuilt) or None,
        "tests not run": one_column("test, and why", skipped) if skipped else None,
        "tested rows": evidence.rows,
        "tested window": evidence.window and evidence.window.description,
        "bytes estimated": evidence.bytes_estimated,
        "bytes billed": evidence.bytes_billed,
        "cost in USD": evidence.cost_usd,
        "jobs": table(("job", "for", "bytes estimated", "bytes billed"), jobs) if jobs else None,
        **{f"job {job.id}": dg.MetadataValue.url(job.url) for job in evidence.jobs if job.url},
    }
    return {name: value for name, value in figures.items() if value is not None}
