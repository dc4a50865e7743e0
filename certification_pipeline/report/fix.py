"""What `certify fix` wrote, and what it left to a person."""

from typing import Literal

from certification_pipeline.report.base import Record
from certification_pipeline.report.findings import Finding

Trouble = Literal["failed", "inconclusive"]


class ModelFix(Record):
    subject: str
    name: str
    changed: tuple[str, ...] = ()
    proposed: tuple[str, ...] = ()
    """What `--accept` would write, each with its evidence."""
    declined: tuple[str, ...] = ()
    """What it did not write, and why."""
    findings: tuple[Finding, ...] = ()
    """The static errors that remain after the changes."""
    trouble: Trouble | None = None
    """Set if its SQL does not build, or if the warehouse gave no answer."""


class Fixes(Record):
    schema_version: Literal[1] = 1
    dry_run: bool
    files: tuple[str, ...]
    """Those that changed, or would."""
    patch: str
    models: tuple[ModelFix, ...]

    @property
    def exit_code(self) -> int:
        troubles = {model.trouble for model in self.models}
        return 1 if "failed" in troubles else 3 if "inconclusive" in troubles else 0
