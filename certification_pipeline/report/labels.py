"""What `status` and `history` answer."""

from datetime import datetime, timedelta
from typing import Literal

from certification_pipeline.report.base import Record
from certification_pipeline.report.results import Mode, Result

SOON = timedelta(days=7)


class Label(Record):
    subject: str
    certified: bool
    reason: str
    reason_code: str
    name: str
    owner: str | None = None
    expires_at: datetime | None = None
    """When the certificate, or a waiver that it used, runs out."""
    run_id: str | None = None
    """The run that decided it, if one did."""


class Status(Record):
    schema_version: Literal[1] = 1
    at: datetime
    head: str | None = None
    """The last head of the branch that was seen. Null in an answer about the past."""
    notes: tuple[str, ...] = ()
    """Why the answer may be out of date."""
    models: tuple[Label, ...] = ()

    @property
    def expiring_soon(self) -> list[Label]:
        return [m for m in self.models if m.expires_at and m.expires_at - self.at <= SOON]


class PastRun(Record):
    run_id: str
    mode: Mode
    verdict: str
    """As in the report, or `unfinished` for a run that is going or was killed."""
    reason: str | None = None
    commit: str | None = None
    fingerprint: str | None = None
    started_by: str | None = None
    started_at: datetime
    finished_at: datetime | None = None
    link: str | None = None
    """To the run in Dagster."""
    result: Result | None = None


class History(Record):
    schema_version: Literal[1] = 1
    subject: str
    runs: tuple[PastRun, ...] = ()
    """Newest first."""
    more: bool = False
    """Whether there are older runs than these."""
