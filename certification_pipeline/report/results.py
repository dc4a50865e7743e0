"""From findings to a gate's status, and from those to a verdict."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Any, Literal, Self, get_args

from pydantic import Field

from certification_pipeline.errors import Inconclusive
from certification_pipeline.reasons import Reason
from certification_pipeline.report.base import ABSENT, Record
from certification_pipeline.report.claims import CLAIMS, Claim, Claims, ClaimState
from certification_pipeline.report.findings import Finding
from certification_pipeline.report.sandbox import DataTestResult, SandboxEvidence
from certification_pipeline.report.triage import Triage

GateName = Literal["static", "catalog", "sandbox", "traceability"]
GateStatus = Literal["passed", "failed", "inconclusive", "not_run", "skipped"]
Mode = Literal["certification", "rehearsal"]
Verdict = Literal["certified", "passed", "failed", "inconclusive"]

GATES: tuple[GateName, ...] = get_args(GateName)

_CLAIM_OF_GATE: dict[GateName, Claim] = {
    "static": "standards",
    "catalog": "names",
    "traceability": "tickets",
}
_FREE_TEXTS = {"reason", "message", "evidence", "notes", "query", "sql"}
_STATE_OF_STATUS: dict[GateStatus, ClaimState] = {"passed": "held", "failed": "broken"}


class TracedCommit(Record):
    commit: str
    subject: str
    author: str
    tickets: tuple[str, ...] = ()
    via: str | None = None
    """The merge or later commit that supplied the tickets."""
    upstream: bool | None = ABSENT
    """Whether it changed only an ancestor."""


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

    def with_texts(self, edit: Callable[[str], str]) -> Self:
        """With every free text that may quote SQL passed through `edit`."""
        return self.model_validate(_edited(self.model_dump(), edit))

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    @property
    def blocks(self) -> bool:
        return self.status not in ("passed", "skipped")


def _edited(value: Any, edit: Callable[[str], str], is_text: bool = False) -> Any:
    if isinstance(value, dict):
        return {key: _edited(item, edit, key in _FREE_TEXTS) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(_edited(item, edit, is_text) for item in value)
    return edit(value) if is_text and isinstance(value, str) else value


def verdict_of(gates: Iterable[GateResult], mode: Mode) -> Verdict:
    statuses = {gate.status for gate in gates}
    if "failed" in statuses:
        return "failed"
    if statuses - {"skipped"} != {"passed"}:  # also when no gate looked at anything
        return "inconclusive"
    return "certified" if mode == "certification" else "passed"


def claims_of(gates: Iterable[GateResult]) -> Claims:
    claims: Claims = dict.fromkeys(CLAIMS, "unchecked")
    for gate in gates:
        if gate.gate in _CLAIM_OF_GATE:
            claims[_CLAIM_OF_GATE[gate.gate]] = _STATE_OF_STATUS.get(gate.status, "unchecked")
        elif gate.sandbox:
            tests = gate.tests or ()
            claims["data_tests"] = _state_of_tests([t for t in tests if t.kind == "data"])
            claims["unit_tests"] = _state_of_tests([t for t in tests if t.kind == "unit"])
            claims |= gate.sandbox.claims
    return claims


def _state_of_tests(tests: Sequence[DataTestResult]) -> ClaimState:
    if any(test.status in ("fail", "error") and not test.reason_code for test in tests):
        return "broken"
    statuses = {test.status for test in tests} - {"not_run"}
    return "held" if statuses and "error" not in statuses else "unchecked"


class Hold(Record):
    by: str
    reason: str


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
    claims: Claims = Field(default_factory=lambda known: claims_of(known.get("gates", ())))
    hold: Hold | None = ABSENT
    """While a model is on hold it has no label, whatever the verdict."""
    retired: bool | None = ABSENT
    """Whether the change removes the model, or takes it out of the policy."""
    name: str | None = None
    path: str | None = None
    owner: str | None = None
    relation: str | None = None
    """The production table, as `database.schema.table`."""
    database: str | None = None
    """What holds that table: a BigQuery project, or the path of a DuckDB file."""
    platform: str | None = None
    """The dbt adapter's type, which is also DataHub's name for the platform."""
    compiled_sha256: str | None = None
    compiled_sql: str | None = ABSENT
    """Of a recorded run, with the values of environment variables masked."""
    versions: dict[str, str] | None = ABSENT
    """Of this package, dbt and the adapter, by the name of their distribution."""
    run_id: str | None = None
    started_by: str | None = None
    started_at: datetime | None = None
    finished_at: datetime | None = None
    triage: Triage | None = ABSENT

    def gate(self, name: GateName) -> GateResult | None:
        return next((gate for gate in self.gates if gate.gate == name), None)

    @property
    def reconciled_scope(self) -> str | None:
        """The dates that the claim `reconciled` covers and as of when, if it holds."""
        gate = self.gate("sandbox")
        found = gate and gate.sandbox and gate.sandbox.reconciliation
        return found.scope if found and self.claims.get("reconciled") == "held" else None

    def without_digests(self) -> Self:
        """They are many, and of use only to a later certification."""
        gates = tuple(
            gate.model_copy(update={"sandbox": gate.sandbox.model_copy(update={"digests": None})})
            if gate.sandbox
            else gate
            for gate in self.gates
        )
        return self.model_copy(update={"gates": gates})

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
        gates = [gate for result in self.results for gate in result.gates]
        if {gate.reason_code for gate in gates if gate.blocks} == {Reason.DRY_RUN}:
            return 0  # it showed every script, which is all that was asked
        verdicts = {result.verdict for result in self.results}
        return 1 if "failed" in verdicts else 3 if "inconclusive" in verdicts else 0
