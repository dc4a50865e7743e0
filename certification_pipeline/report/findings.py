"""What a rule has to say."""

from datetime import date
from typing import Literal

from certification_pipeline.report.base import ABSENT, Record

Severity = Literal["error", "warning", "unknown", "info"]


class AppliedWaiver(Record):
    reason: str
    approver: str
    expires: date
    """The last day, in UTC, on which the waiver holds."""


class Finding(Record):
    rule: str
    severity: Severity
    message: str
    """What is wrong."""
    name: str | None = None
    """The offending column, table, test or commit."""
    path: str | None = None
    """The file that the author edits, relative to the dbt project."""
    line: int | None = None
    remedy: str | None = ABSENT
    """What to do."""
    fix: str | None = ABSENT
    """The `certify fix` command that mends it, or that proposes how."""
    suggestion: str | None = ABSENT
    """The real name that was probably meant."""
    near_misses: tuple[str, ...] | None = ABSENT
    """Every real name that is one edit away."""
    urn: str | None = ABSENT
    """The catalog entity that proves the finding."""
    evidence: tuple[str, ...] = ()
    """Supporting lines, such as the path that a PII value takes or who is downstream."""
    waiver: AppliedWaiver | None = ABSENT

    @property
    def location(self) -> str:
        return f"{self.path}:{self.line}" if self.path and self.line else self.path or ""
