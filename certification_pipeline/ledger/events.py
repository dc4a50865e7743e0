"""What the ledger records. A stored field never changes its meaning: that takes a new version."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar

from pydantic import Field, model_validator

from certification_pipeline.ledger.periods import ClosedPeriod
from certification_pipeline.report import AppliedWaiver, Mode, Result, Verdict
from certification_pipeline.report.base import Record
from certification_pipeline.report.claims import Claims
from certification_pipeline.report.mutation import Score
from certification_pipeline.report.periods import Code, Period, PeriodCheck, Signature


class Event(Record):
    kind: ClassVar[str]
    version: ClassVar[int] = 1


# Runs


class RunStarted(Event):
    kind = "run_started"
    run_id: str
    mode: Mode
    commit: str | None = None
    fingerprint: str | None = None
    on_last_head: bool = False
    """Whether its commit was the newest head that the ledger knew."""
    started_by: str | None = None
    link: str | None = None
    policy: dict[str, Any]
    """The part of the policy that applied to the model."""


class RunSummary(Record):
    """As much of a run as a label depends on."""

    run_id: str
    mode: Mode
    commit: str | None = None
    fingerprint: str | None = None
    link: str | None = None
    position: int
    """Where its start is in the model's chain. This orders runs, as machines' clocks differ."""
    started_at: datetime

    def is_later_than(self, other: "RunSummary | None") -> bool:
        return other is None or self.position > other.position


class UsedWaiver(AppliedWaiver):
    rule: str


class Outcome(RunSummary):
    verdict: Verdict
    finished_at: datetime
    reason: str | None = None
    """What failed, or could not be found out."""
    reason_code: str | None = None
    """The inconclusive gate's code."""
    waiting_for: tuple[str, ...] = ()
    not_rebuilt: tuple[str, ...] = ()
    """The changed ancestors whose old tables it was tested on."""
    nothing_to_read: bool = False
    """The table is gone or broken, or the code gives no rows. No label outlives that."""
    had_catalog: bool = False
    bytes_billed: int = 0
    valid_until: datetime | None = None
    waived_until: datetime | None = None
    """When the first of the waivers that it used stops holding."""
    waivers: tuple[UsedWaiver, ...] = ()
    claims: Claims = Field(default_factory=dict)
    reconciled_scope: str | None = None
    relation: str | None = None
    database: str | None = None

    @property
    def expires_at(self) -> datetime | None:
        return min(filter(None, (self.valid_until, self.waived_until)), default=None)


class RunFinished(Event):
    kind = "run_finished"
    outcome: Outcome
    result: dict[str, Any]
    """As in the JSON report, without the rows of its samples."""

    @model_validator(mode="before")
    @classmethod
    def _complete_an_older_outcome(cls, event: dict[str, Any]) -> dict[str, Any]:
        outcome = event.get("outcome")
        if not isinstance(outcome, dict) or "claims" in outcome:
            return event
        return event | {"outcome": outcome | grounds_of(Result.model_validate(event.get("result")))}


def grounds_of(result: Result) -> dict[str, Any]:
    """The fields of an outcome that say what the run showed, and of which table."""
    waivers = (UsedWaiver(rule=f.rule, **dict(f.waiver)) for f in result.findings if f.waiver)
    grounds = result.model_dump(include={"claims", "relation", "database"})
    return grounds | {
        "waivers": tuple(dict.fromkeys(waivers)),
        "reconciled_scope": result.reconciled_scope,
    }


class Triaged(Event):
    kind = "triaged"
    run_id: str
    failure_key: str | None = None
    triage: dict[str, Any]
    """Without the sample rows that it quotes."""
    evidence_digest: str | None = None
    """Names its evidence with those rows, which is kept among the samples."""


class Scored(Event):
    """`certify mutate` measured the model's tests at a clean head. It moves no label."""

    kind = "scored"
    commit: str
    fingerprint: str
    score: Score


# Heads


class ModelAtHead(Record):
    """A model under `applies_to`, as one commit has it."""

    fingerprint: str
    name: str
    path: str | None = None
    owner: str | None = None
    relation: str | None = None
    platform: str | None = None


class BranchMoved(Event):
    """The branch has a new head. It is in the project's own chain."""

    kind = "branch_moved"
    commit: str
    seen_at: datetime
    problem: str | None = None
    """Why the commit does not parse."""
    changed: dict[str, str | None]
    """The new fingerprint of each node that changed, in scope or not. Null for a removed one."""
    joined: tuple[str, ...] = ()
    """The models that came under `applies_to`. An audit expects a chain for each."""
    project: str | None = None
    """The dbt project's name."""
    fingerprint_version: str = "v1"
    ephemeral: tuple[str, ...] | None = None
    """The models under `applies_to` that have no table to certify."""


class FirstChange(Record):
    """The first commit that changed a model since the head before, and the file."""

    commit: str
    path: str


class Retirement(Record):
    """The commit that removed a model."""

    commit: str
    author: str
    tickets: tuple[str, ...] = ()


class Hold(Record):
    by: str
    reason: str
    at: datetime


class FormerName(Record):
    subject: str
    through: int
    """The last event of that chain that is about this model."""


class Rename(Record):
    """What a model brings along from its former chain. Its runs there are at position 0 here."""

    formerly: tuple[FormerName, ...]
    hold: Hold | None = None
    deciding: Outcome | None = None
    last_certified: Outcome | None = None
    had_catalog: bool = False
    periods: tuple[ClosedPeriod, ...] = ()


class HeadSeen(Event):
    """A head that matters to this model: it changed, is new, or something upstream changed."""

    kind = "head_seen"
    commit: str
    seen_at: datetime
    model: ModelAtHead | None = None
    """Null if the model is gone, or no longer under `applies_to`."""
    upstream_changed: bool = False
    changed_ancestors: tuple[str, ...] = ()
    change: FirstChange | None = None
    """With the fingerprint of before, the change has been reverted since."""
    unknown_since: datetime | None = None
    """The earliest time at which the branch can have moved, if that ended the label."""
    rename: Rename | None = None
    """Set where the model arrives under this unique id."""
    renamed_to: str | None = None
    """Set where it leaves for another."""
    retirement: Retirement | None = None


class HeadUnparsed(Event):
    kind = "head_unparsed"
    commit: str
    seen_at: datetime
    problem: str
    unknown_since: datetime | None = None


class EarlierHeadSeen(Event):
    """A head with another fingerprint, reported only after a newer head had been recorded."""

    kind = "earlier_head_seen"
    commit: str
    seen_at: datetime


# Deliveries and people


class Published(Event):
    kind = "published"
    destination: str
    through: int
    """Runs that finished at or before this position of the chain have been delivered."""
    label: str
    """The publisher's own mark for the label that it delivered."""


class Notified(Event):
    kind = "notified"
    about: str
    """The notifier's own mark for what the owner was told."""


class Held(Event):
    kind = "held"
    by: str
    reason: str


class Released(Event):
    kind = "released"
    by: str
    reason: str


# Periods


class CloseRecorded(Event):
    """In the project's chain, as is its approval."""

    kind = "close_recorded"
    text: str
    """A `Close` in JSON. It is kept as text, so that a signature holds in every later release."""
    signature: Signature | None = None


class CloseApproved(Event):
    kind = "close_approved"
    close: str
    signature: Signature


class PeriodClosed(Event):
    kind = "period_closed"
    period: Period
    close: str
    by: str
    code: Code


class PeriodApproved(Event):
    kind = "period_approved"
    period: str
    close: str
    by: str


class PeriodReopened(Event):
    kind = "period_reopened"
    period: str
    by: str
    reason: str


class PeriodsChecked(Event):
    kind = "periods_checked"
    checks: tuple[PeriodCheck, ...]
    run_id: str | None = None
    """Null if `certify verify` looked."""


KINDS: dict[tuple[str, int], type[Event]] = {
    (kind.kind, kind.version): kind
    for kind in (
        BranchMoved,
        HeadSeen,
        HeadUnparsed,
        EarlierHeadSeen,
        RunStarted,
        RunFinished,
        Triaged,
        Scored,
        Published,
        Notified,
        Held,
        Released,
        CloseRecorded,
        CloseApproved,
        PeriodClosed,
        PeriodApproved,
        PeriodReopened,
        PeriodsChecked,
    )
}


@dataclass(frozen=True, slots=True)
class Entry:
    """An event in its place in a chain."""

    position: int
    at: datetime
    event: Event | None
    """None for a kind or version that only a later release knows."""
