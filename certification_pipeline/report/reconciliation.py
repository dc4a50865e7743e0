"""How the production table stands to what the code gives, and what is kept to tell that later."""

from datetime import date, datetime

from pydantic import Field

from certification_pipeline.report.base import ABSENT, Record
from certification_pipeline.report.digest import Digest


class Reconciliation(Record):
    first_day: date | None = None
    """The dates that were reconciled. Both are null for a table with no period column."""
    last_day: date | None = None
    as_of: datetime | None = None
    """The table is what the code gave at this time. It is null where the claim does not hold."""
    rows_added: int = 0
    """Rows that the code gives and production lacks."""
    rows_removed: int = 0
    rows_changed: int = 0
    left_out: tuple[str, ...] = ()
    """The columns that differ from build to build, or that the policy ignores."""

    @property
    def scope(self) -> str:
        """Such as `from 2026-01-01 to 2026-03-31, as of 2026-04-01 06:00 UTC`."""
        days = f"from {self.first_day} to {self.last_day}" if self.first_day else "in every row"
        return f"{days}, as of {self.as_of:%Y-%m-%d %H:%M} UTC" if self.as_of else days


class SliceDigests(Record):
    candidate: Digest
    production: Digest | None = ABSENT
    """Left out where it is the candidate's."""


class Digests(Record):
    """A certification's record of both sides. Only the ledger keeps it."""

    at: datetime
    code: str
    first_day: date | None = None
    """Earlier slices were not looked at."""
    slices: dict[str, SliceDigests] = Field(default_factory=dict)
    """Only those that have moved since the record before."""
    volatile: tuple[str, ...] = ()
    """The columns that were found to differ from build to build."""
    unexplained_since: datetime | None = None
    ancestors: dict[str, Digest] = Field(default_factory=dict)
    """Of the production tables whose rebuild is awaited."""
