"""What the ledger records. A stored field never changes its meaning: that takes a new version."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar

from certification_pipeline.report import Mode, Verdict
from certification_pipeline.report.base import Record


class Event(Record):
    kind: ClassVar[str]
    version: ClassVar[int] = 1


class ModelAtHead(Record):
    """A model under `applies_to`, as one commit has it."""

    fingerprint: str
    name: str
    path: str | None = None
    owner: str | None = None
    relation: str | None = None
    platform: str | None = None


class BranchMoved(Event):
    """The branch has a new head. The only kind in the project's own chain."""

    kind = "branch_moved"
    commit: str
    seen_at: datetime
    problem: str | None = None
    """Why the commit does not parse."""
    changed: dict[str, str | None]
    """The new fingerprint of each model that changed, in scope or not. Null for a removed one."""
    joined: tuple[str, ...] = ()
    """The models that came under `applies_to`. An audit expects a chain for each."""


class HeadSeen(Event):
    """A head that matters to this model: it changed, is new, or something upstream changed."""

    kind = "head_seen"
    commit: str
    seen_at: datetime
    model: ModelAtHead | None = None
    """Null if the model is gone, or no longer under `applies_to`."""
    upstream_changed: bool = False


class HeadUnparsed(Event):
    kind = "head_unparsed"
    commit: str
    seen_at: datetime
    problem: str


class EarlierHeadSeen(Event):
    """A head with another fingerprint, reported only after a newer head had been recorded."""

    kind = "earlier_head_seen"
    commit: str
    seen_at: datetime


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


class Outcome(RunSummary):
    verdict: Verdict
    finished_at: datetime
    reason: str | None = None
    """What failed, or could not be found out."""
    reason_code: str | None = None
    """The inconclusive gate's code."""
    waiting_for: tuple[str, ...] = ()
    had_catalog: bool = False
    bytes_billed: int = 0
    valid_until: datetime | None = None
    waived_until: datetime | None = None
    """When the first of the waivers that it used stops holding."""

    @property
    def expires_at(self) -> datetime | None:
        return min(filter(None, (self.valid_until, self.waived_until)), default=None)


class RunFinished(Event):
    kind = "run_finished"
    outcome: Outcome
    result: dict[str, Any]
    """As in the JSON report, without the rows of its samples."""


class Triaged(Event):
    kind = "triaged"
    run_id: str
    failure_key: str | None = None
    triage: dict[str, Any]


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
        Published,
        Notified,
        Held,
        Released,
    )
}


@dataclass(frozen=True, slots=True)
class Entry:
    """An event in its place in a chain."""

    position: int
    at: datetime
    event: Event | None
    """None for a kind or version that only a later release knows."""
