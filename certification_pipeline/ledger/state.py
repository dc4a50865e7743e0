"""All that a model's events add up to. It grows with its closed periods, and with nothing else.

Every run in it is a certification: a rehearsal leaves no trace here.
"""

from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Literal

from certification_pipeline.ledger.events import (
    FirstChange,
    FormerName,
    HeadUnparsed,
    Hold,
    ModelAtHead,
    Outcome,
    Published,
    Retirement,
    RunSummary,
    Scored,
)
from certification_pipeline.ledger.periods import ClosedPeriod, closed_through
from certification_pipeline.report import Verdict
from certification_pipeline.report.mutation import Score

Cause = Literal["code", "policy", "upgrade", "rename"]


@dataclass(frozen=True)
class CodeVersion:
    """The unbroken series of heads in which the model has had its present fingerprint."""

    commit: str
    seen_at: datetime
    position: int
    cause: Cause
    """Why the fingerprint is new."""
    change: FirstChange | None = None


@dataclass(frozen=True)
class LabelState:
    """What the label depends on."""

    code: CodeVersion | None = None
    """None while the model is not under `applies_to` at the head."""
    interrupted_at: datetime | None = None
    """When a head that was reported late had another fingerprint."""
    unparsed: HeadUnparsed | None = None
    hold: Hold | None = None
    deciding: Outcome | None = None
    """The latest started of the runs that granted or withdrew the label of the present code."""
    last_certified: Outcome | None = None
    had_catalog: bool = False

    @property
    def verdict(self) -> Verdict | None:
        return self.deciding.verdict if self.deciding else None


@dataclass(frozen=True)
class Request:
    """The head that last called for a new run."""

    commit: str
    at: datetime
    position: int


@dataclass(frozen=True)
class Schedule:
    """What decides when the model is run next."""

    request: Request | None = None
    due: bool = False
    """No run has started in answer to `request`."""
    awaits: tuple[str, ...] = ()
    """The ancestors that changed, until the model is certified on their rebuilt tables."""
    last_started: RunSummary | None = None
    last_finished: Outcome | None = None
    """The latest started of the finished runs."""
    inconclusive_runs: int = 0
    """How many in a row since `request`."""

    @property
    def unfinished(self) -> RunSummary | None:
        """The latest run, if it is still going or was killed."""
        started = self.last_started
        return started if started and started.is_later_than(self.last_finished) else None

    @property
    def waiting_for(self) -> tuple[str, ...]:
        """The tables that must be built before a run can give a verdict."""
        finished = self.last_finished
        return finished.waiting_for if finished and self.inconclusive_runs else ()


@dataclass(frozen=True)
class Deliveries:
    """What the catalog and the owner have been told."""

    published: dict[str, Published] = field(default_factory=dict)
    """The last delivery to each destination."""
    notified: str | None = None


@dataclass(frozen=True)
class ModelState:
    subject: str
    position: int = 0
    """That of the last event."""
    model: ModelAtHead | None = None
    """As last seen in scope. It outlives a removal, so that the dataset can lose its tag."""
    formerly: tuple[FormerName, ...] = ()
    """Oldest first."""
    renamed_to: str | None = None
    retirement: Retirement | None = None
    label: LabelState = LabelState()
    schedule: Schedule = Schedule()
    untriaged: tuple[Outcome, ...] = ()
    """The latest failures with no answer yet, and the last run if it is inconclusive."""
    delivery: Deliveries = field(default_factory=Deliveries)
    scored: Scored | None = None
    """The latest, which may be of earlier code."""
    periods: tuple[ClosedPeriod, ...] = ()
    """Oldest first, with those that are reopened."""

    @property
    def name(self) -> str:
        return name_of(self.subject)

    @property
    def in_scope(self) -> bool:
        return self.label.code is not None

    @property
    def score(self) -> Score | None:
        """What `certify mutate` found of the present code's tests, if it has been asked."""
        scored, model = self.scored, self.model
        return (
            scored.score if scored and model and scored.fingerprint == model.fingerprint else None
        )

    @property
    def closed_periods(self) -> list[ClosedPeriod]:
        """Those that are not reopened."""
        return [each for each in self.periods if not each.reopening]

    @property
    def closed_through(self) -> date | None:
        return closed_through(self.periods)

    def period(self, name: str) -> ClosedPeriod | None:
        return next((each for each in self.periods if each.period.name == name), None)

    def counts(self, run: RunSummary) -> bool:
        """Whether the run was made on the present fingerprint, with no other one seen since."""
        code, interrupted_at = self.label.code, self.label.interrupted_at
        return (
            code is not None
            and self.model is not None
            and run.fingerprint == self.model.fingerprint
            and run.position > code.position
            and (interrupted_at is None or run.started_at > interrupted_at)
        )


def name_of(subject: str) -> str:
    """A unique id without its package. It keeps the version, if there is one."""
    return subject.split(".", 2)[-1]
