"""From findings to a gate's status, and from those to a verdict."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, Literal, Self, get_args

from certification_pipeline.errors import Inconclusive
from certification_pipeline.report.base import ABSENT, Record
from certification_pipeline.report.findings import Finding
from certification_pipeline.report.sandbox import DataTestResult, SandboxEvidence
from certification_pipeline.report.triage import Triage

GateName = Literal["static", "catalog", "sandbox", "traceability"]
GateStatus = Literal["passed", "failed", "inconclusive", "not_run", "skipped"]
Mode = Literal["certification", "rehearsal"]
Verdict = Literal["certified", "passed", "failed", "inconclusive"]

GATES: tuple[GateName, ...] = get_args(GateName)


class TracedCommit(Record):
    commit: str
    subject: str
    author: str
    tickets: tuple[str, ...] = ()
    via: str | None = None
    """The merge or later commit that supplied the tickets."""


class GateResult(Record):
    gate: GateName
    status: GateStatus
    reason: str | None = ABSENT
    reason_code: str | None = ABSENT
    findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()
    """What a reader must know about how the gate looked, in plain sentences."""
    rules_off: tuple[str, ...] | None = ABSENT
    """Rules that the policy turns off."""
    rules_not_run: dict[str, str] | None = ABSENT
    """Rules that had nothing to go on, and why."""
    tests: tuple[DataTestResult, ...] | None = ABSENT
    sandbox: SandboxEvidence | None = ABSENT
    commits: tuple[TracedCommit, ...] | None = ABSENT

    @classmethod
    def judge(
        cls,
        gate: GateName,
        findings: Iterable[Finding] = (),
        doubt: Inconclusive | None = None,
        **details: Any,
    ) -> Self:
        """An error fails the gate, whatever else it could not check."""
        found = tuple(findings)
        if any(finding.severity == "error" for finding in found):
            details["status"] = "failed"
        elif doubt:
            details |= {"status": "inconclusive", "reason": doubt.reason, "reason_code": doubt.code}
        else:
            details["status"] = "passed"
        return cls(gate=gate, findings=found, **details)

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    @property
    def blocks(self) -> bool:
        return self.status not in ("passed", "skipped")


def verdict_of(gates: Iterable[GateResult], mode: Mode) -> Verdict:
    statuses = {gate.status for gate in gates}
    if "failed" in statuses:
        return "failed"
    if statuses - {"skipped"} != {"passed"}:  # also when no gate looked at anything
        return "inconclusive"
    return "certified" if mode == "certification" else "passed"


class Result(Record):
    subject: str
    """A dbt unique id, or the path of a SQL file."""
    verdict: Verdict
    mode: Mode
    mode_reason: str | None = ABSENT
    """Why this is a rehearsal."""
    commit: str | None = None
    fingerprint: str | None = None
    gates: tuple[GateResult, ...] = ()
    name: str | None = None
    path: str | None = None
    owner: str | None = None
    relation: str | None = None
    """The production table, as `database.schema.table`."""
    platform: str | None = None
    """The dbt adapter's type, which is also DataHub's name for the platform."""
    compiled_sha256: str | None = None
    run_id: str | None = None
    started_by: str | None = None
    started_at: datetime | None = None
    finished_at: datetime | None = None
    triage: Triage | None = ABSENT

    def gate(self, name: GateName) -> GateResult | None:
        return next((gate for gate in self.gates if gate.gate == name), None)

    @property
    def findings(self) -> list[Finding]:
        return [finding for gate in self.gates for finding in gate.findings]


class Report(Record):
    schema_version: Literal[1] = 1
    results: tuple[Result, ...] = ()

    def to_json(self) -> str:
        return self.model_dump_json(indent=2)

    @property
    def exit_code(self) -> int:
        verdicts = {result.verdict for result in self.results}
        return 1 if "failed" in verdicts else 3 if "inconclusive" in verdicts else 0
