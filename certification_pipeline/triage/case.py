"""Everything that is known about one failure. Rules, the agent and `certify eval` see only this."""

import hashlib
import re
from collections.abc import Iterator

from pydantic import Field

from certification_pipeline.redaction import MASK
from certification_pipeline.report import Finding, Result
from certification_pipeline.report.base import Record
from certification_pipeline.report.sandbox import DataTestResult, Rows, Sample
from certification_pipeline.report.triage import Evidence

UNOWNED = "unowned"

_PADDING = re.compile(r"[ T]00:00:00.*|\.0+$")


class Upstream(Record):
    table: str
    owner: str | None = None


class Case(Record):
    result: Result
    certified_fingerprint: str | None = None
    """That of the last certified run."""
    files: dict[str, str] = Field(default_factory=dict)
    """The SQL that the model is made of, by its path in the repository."""
    prefix: str = ""
    """The dbt project's folder in the repository."""
    diff: str = ""
    """Of the model's inputs, since the last certified run."""
    declarations: str = ""
    """Its grain, columns, tests and parents."""
    upstream: tuple[Upstream, ...] = ()
    """Its ancestors and what its tests read, the nearest first."""
    urns: tuple[str, ...] = ()
    """DataHub's, of its own table and of those upstream."""
    standards: str = ""

    @property
    def owner(self) -> str:
        return self.result.owner or UNOWNED

    @property
    def is_unchanged(self) -> bool:
        """Whether this very code has been certified."""
        return (
            bool(self.result.fingerprint) and self.result.fingerprint == self.certified_fingerprint
        )

    @property
    def errors(self) -> list[Finding]:
        return [finding for gate in self.result.gates for finding in gate.errors]

    @property
    def errors_but_tickets(self) -> list[Finding]:
        """A patch is no commit, so it cannot mend a missing ticket."""
        gates = (gate for gate in self.result.gates if gate.gate != "traceability")
        return [finding for gate in gates for finding in gate.errors]

    @property
    def failed_tests(self) -> list[DataTestResult]:
        tests = (test for gate in self.result.gates for test in gate.tests or ())
        return [test for test in tests if test.status in ("fail", "error")]

    @property
    def key(self) -> str:
        """The same for the same failure of the same code, however many rows fail today."""
        faults = sorted((error.rule, error.name or "") for error in self.errors)
        doubts = [gate.reason_code for gate in self.result.gates]
        facts = (
            self.result.subject,
            self.result.fingerprint,
            self.files,
            self.diff,
            faults,
            doubts,
        )
        return hashlib.sha256(repr(facts).encode()).hexdigest()

    def documents(self) -> list[Evidence]:
        """What an answer may quote."""
        return [document for document in self._documents() if document.excerpt]

    def without_row_values(self, text: str) -> str:
        """Masks what only the sample rows tell. They expire, and an answer is kept for ever."""
        documents = self.documents()
        elsewhere = "\n".join(d.excerpt for d in documents if d.source != "query_rows")
        rows = (
            row for d in documents if d.source == "query_rows" for row in d.excerpt.split("\n")[1:]
        )
        cells = {cell.strip() for row in rows for cell in row.split(" | ")}
        cells |= {_PADDING.sub("", cell) for cell in cells}
        for value in sorted(cells - {MASK, "NULL", ""}, key=len, reverse=True):
            word = re.compile(rf"(?<!\w){re.escape(value)}(?!\w)", re.IGNORECASE)
            if not word.search(elsewhere):
                text = word.sub(MASK, text)
        return text

    def _documents(self) -> Iterator[Evidence]:
        for gate in self.result.gates:
            if gate.blocks and gate.status != "not_run":
                lines = [f"{gate.reason_code}: {gate.reason}"] if gate.reason else []
                lines += map(finding_text, gate.errors)
                changes = gate.sandbox and gate.sandbox.comparison
                lines += (
                    [f"Against production, {d}" for d in changes.differences] if changes else []
                )
                yield Evidence(source="log", ref=gate.gate, excerpt="\n".join(lines))
            if gate.sandbox:
                yield _rows("production", gate.sandbox.production_sample)
        for test in self.failed_tests:
            name = test.name or test.test
            yield Evidence(source="test_result", ref=name, excerpt=result_text(test))
            yield _rows(name, test.sample)
            for what, rows in ("expected", test.expected), ("actual", test.actual):
                yield Evidence(source="test_result", ref=f"{name}, {what}", excerpt=_table(rows))
        yield Evidence(source="diff", ref="since the last certification", excerpt=self.diff)
        yield Evidence(source="manifest", ref=self.result.subject, excerpt=self.declarations)
        for path, text in self.files.items():
            yield Evidence(source="manifest", ref=path, excerpt=text)


def finding_text(finding: Finding) -> str:
    return f"{finding.rule} at {finding.location}: {finding.message}"


def result_text(test: DataTestResult) -> str:
    newest = " Only the newest partition fails." if test.only_newest_partition else ""
    scope = "its fixtures" if test.kind == "unit" else f"the {test.scope}"
    return f"{test.name or test.test}: {test.status} on {scope}. {test.message}{newest}"


def _rows(ref: str, sample: Sample | None) -> Evidence:
    return Evidence(source="query_rows", ref=ref, excerpt=_table(sample))


def _table(held: Sample | Rows | None) -> str:
    rows = [held.columns, *held.rows] if held and held.rows else []
    return "\n".join(
        " | ".join("NULL" if value is None else value for value in row) for row in rows
    )
