"""Closed periods: the record that people sign, and what the commands say of it."""

import hashlib
from collections.abc import Collection, Iterable, Iterator
from datetime import date, datetime
from decimal import Decimal
from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, PlainSerializer

from certification_pipeline.report.base import ABSENT, Record
from certification_pipeline.report.digest import WHOLE_ROW, Digest

NAMESPACE = "certify-close"
"""Of every signature, so that one made for another purpose, such as a commit, is of no use here."""

State = Literal["closed", "approved", "changed", "reopened", "expired"]
Stop = Literal["open", "refused", "inconclusive"]
"""Only in a command's answer. `open` could have closed, had another model not been refused."""


Amount = Annotated[
    Decimal, Field(allow_inf_nan=True), PlainSerializer("{:f}".format, str, when_used="json")
]


class Period(Record):
    name: str
    first: date
    last: date

    def holds(self, day: date | None) -> bool:
        return day is not None and self.first <= day <= self.last

    def overlaps(self, first: date, last: date) -> bool:
        return self.first <= last and first <= self.last


class Figures(Record):
    rows: int
    totals: dict[str, Amount]

    @classmethod
    def of(cls, digest: Digest) -> Self:
        return cls(rows=digest.rows, totals=digest.totals)

    def moves_to(self, later: "Figures", was: str, becomes: str) -> Iterator[str]:
        """A sentence for the row count and for each total, where they differ."""
        if self.rows != later.rows:
            yield f"The row count {was} {self.rows:,}, and {becomes} {later.rows:,}."
        totals = {name.lower(): total for name, total in later.totals.items()}
        for name, old in self.totals.items():
            if (new := totals.get(name.lower())) is not None and new != old:
                yield f"{name} {was} {old:,f}, and {becomes} {new:,f}."


class Code(Record):
    """A version of a model and its ancestors."""

    commit: str
    digest: str


class PeriodCheck(Record):
    """How production's rows stand to one close."""

    period: str
    close: str
    found: Literal["same", "changed", "expired"]
    changed_columns: tuple[str, ...] = ()
    now: Figures | None = ABSENT
    cleared: Code | None = ABSENT
    """New code that was shown to restate nothing."""


class Method(Record):
    """How the digests were taken. They are taken so ever after, whatever the model then says."""

    period_column: str
    time_zone: str
    key: tuple[str, ...] = ()
    additive: tuple[str, ...] = ()
    semi_additive: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    """The columns that differ from build to build, or that the policy ignores."""


class Source(Record):
    """A source, seed or snapshot, or a model that the rebuild read as production has it."""

    subject: str
    relation: str
    rows: int | None = None
    """Null if they could not be counted."""
    period_column: str | None = None
    rows_in_period: int | None = None
    digest: str | None = None
    """Of its rows up to the period's end. Null if that did not fit the cap."""


class KeptHistory(Record):
    """Days that an incremental model has kept, and that today's inputs no longer give."""

    days: tuple[date, ...]
    matched_at: datetime
    """Certifications at this time or later recorded that the code gave exactly these rows."""
    rebuilt: Figures
    """What today's inputs give for the whole period."""


class Reopening(Record):
    by: str
    reason: str
    at: datetime


class Restatement(Record):
    """How a close stands to the one that was reopened. Its `changes` are the commits in between."""

    before: Figures
    changed_columns: tuple[str, ...]
    reopening: Reopening
    changed_sources: tuple[str, ...]


class CitedCommit(Record):
    commit: str
    subject: str
    author: str
    tickets: tuple[str, ...] = ()


class PreviousClose(Record):
    period: str
    close: str
    commit: str


class ModelClose(Record):
    subject: str
    name: str
    relation: tuple[str | None, str | None, str]
    figures: Figures
    digests: dict[str, str]
    """By lower-case column."""
    method: Method
    run_id: str
    """The certification that its label rested on."""
    fingerprints: dict[str, str]
    """Of the model and each of its ancestors."""
    code: dict[str, str]
    """For the same nodes, a digest of only the code that decides their rows."""
    built: tuple[str, ...]
    """The nodes that were rebuilt, parents first. The close has the SQL of the models."""
    vars: dict[str, JsonValue]
    sources: tuple[Source, ...]
    previous: PreviousClose | None = None
    """The close that this one replaces, or else the model's latest."""
    changes: tuple[CitedCommit, ...] = ()
    """To the model and its ancestors, since the previous close if there is one. Newest first."""
    kept_history: KeptHistory | None = None
    restatement: Restatement | None = None

    @property
    def digest(self) -> Digest:
        return Digest(rows=self.figures.rows, totals=self.figures.totals, columns=self.digests)

    @property
    def code_digest(self) -> str:
        return code_digest(self.code.values())

    def lost_period_column(self, now: Figures, changed: Collection[str]) -> str | None:
        """Its name, if that is why no rows were found. A table that is gone has lost them all."""
        column, lost = self.method.period_column, {name.lower() for name in changed}
        is_gone = lost >= self.digests.keys() - {WHOLE_ROW}
        return column if not now.rows and column.lower() in lost and not is_gone else None


def code_digest(parts: Iterable[str]) -> str:
    return hashlib.sha256(" ".join(sorted(parts)).encode()).hexdigest()[:32]


class Close(Record):
    """One `certify close`. A period has several if its models were closed apart, or reopened."""

    schema_version: Literal[1] = 1
    period: Period
    project: str
    ledger: str | None
    database: str
    commit: str
    prepared_by: str
    """A claim. The preparer's signature is the proof."""
    prepared_at: datetime
    versions: dict[str, str]
    models: tuple[ModelClose, ...]
    sql: dict[str, str]
    """By unique id, as it ran, with the values of environment variables masked."""

    def model(self, subject: str) -> ModelClose:
        return next(model for model in self.models if model.subject == subject)


class Signature(Record):
    by: str
    """The key's principal in `signers`."""
    key: str
    """Its fingerprint."""
    at: datetime
    armored: str
    """As `ssh-keygen -Y sign` wrote it."""
    signers: str
    """The text of the allowed_signers file at `commit`."""
    commit: str
    """The branch's head at the time."""


class ModelPeriod(Record):
    subject: str
    name: str
    state: State | Stop
    reason: str | None = ABSENT
    rows: int | None = None
    totals: dict[str, Amount] = Field(default_factory=dict)
    changed_columns: tuple[str, ...] = ()
    now: Figures | None = ABSENT
    """What production has, where that is not what was closed."""
    close: str | None = ABSENT
    """The SHA-256 of the signed record."""
    commit: str | None = ABSENT
    closed_at: datetime | None = ABSENT
    prepared_by: str | None = ABSENT
    approved_by: str | None = ABSENT
    reopening: Reopening | None = ABSENT
    kept_history: KeptHistory | None = ABSENT
    restatement: Restatement | None = ABSENT
    changes: tuple[CitedCommit, ...] | None = ABSENT
    """The commits between a close that was reopened and this one."""


class PeriodAnswer(Record):
    period: str
    first: date = Field(serialization_alias="from")
    last: date = Field(serialization_alias="to")
    state: State | Stop
    models: tuple[ModelPeriod, ...]


_WORST_FIRST: tuple[State | Stop, ...] = (
    *("refused", "changed", "inconclusive", "open", "reopened", "closed", "approved", "expired"),
)


def answer_for(period: Period, models: list[ModelPeriod]) -> PeriodAnswer:
    return PeriodAnswer(
        period=period.name,
        first=period.first,
        last=period.last,
        state=min((model.state for model in models), key=_WORST_FIRST.index),
        models=tuple(sorted(models, key=lambda model: model.name)),
    )


class Periods(Record):
    schema_version: Literal[1] = 1
    periods: tuple[PeriodAnswer, ...] = ()
    left_out: tuple[str, ...] = ()
    """The models under the policy that have no period column."""
    notes: tuple[str, ...] = ()

    @property
    def exit_code(self) -> int:
        states = {period.state for period in self.periods}
        return 1 if states & {"refused", "changed"} else 3 if "inconclusive" in states else 0
