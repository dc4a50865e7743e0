"""The events that a new head of the branch calls for. Pure, so that `status` can ask as well."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime

from certification_pipeline.ledger import renames
from certification_pipeline.ledger.chain import PROJECT
from certification_pipeline.ledger.events import (
    BranchMoved,
    EarlierHeadSeen,
    Event,
    FirstChange,
    HeadSeen,
    HeadUnparsed,
    ModelAtHead,
    Retirement,
)
from certification_pipeline.ledger.fold import cause_of
from certification_pipeline.ledger.heads import Head
from certification_pipeline.ledger.state import ModelState

MAX_PROBLEM_CHARACTERS = 500  # it is copied into every model's chain


@dataclass(frozen=True)
class ParsedHead:
    fingerprints: Mapping[str, str]
    """Of every node, by unique id: one outside `applies_to` may have descendants inside."""
    in_scope: Mapping[str, ModelAtHead]
    """The models under `applies_to`, less the ephemeral ones."""
    descendants: Callable[[Collection[str]], Iterable[str]]
    """Everything downstream of any of these nodes."""
    project: str | None = None
    ephemeral: tuple[str, ...] = ()
    successors: Mapping[str, str] = field(default_factory=dict)
    """For each new model that takes over another's closed periods, that one's unique id."""


@dataclass(frozen=True)
class Commits:
    """What git says of the commits since an earlier head. It may know nothing."""

    since: str | None = None
    first_at: datetime | None = None
    """When the oldest of them was made."""
    changes: Mapping[str, tuple[FirstChange, datetime]] = field(default_factory=dict)
    retirements: Mapping[str, Retirement] = field(default_factory=dict)
    shows_reverts: bool = False
    """Whether a model that changed, and has the fingerprint of before, was changed back."""


@dataclass(frozen=True)
class Recorded:
    """The ledger before the new head."""

    head: Head | None
    fingerprints: Mapping[str, str]
    states: Mapping[str, ModelState]
    now: datetime


@dataclass(frozen=True)
class HeadUpdate:
    events: Mapping[str, Event] = field(default_factory=dict)
    """At most one for each chain."""
    head: Head | None = None
    """None if the ledger's head stays the head."""
    fingerprints: Mapping[str, str] = field(default_factory=dict)


def parsed_update(known: Recorded, head: Head, parsed: ParsedHead, commits: Commits) -> HeadUpdate:
    head = replace(head, project=parsed.project, ephemeral=parsed.ephemeral)
    if _is_superseded(known, head):
        return HeadUpdate(_late_events(known, head, parsed))
    if _has_parsed(known, head):  # under another profile, dbt may enable fewer models
        staying = {
            s: state.model for s, state in known.states.items() if state.in_scope and state.model
        }
        parsed = replace(
            parsed,
            fingerprints={**known.fingerprints, **parsed.fingerprints},
            in_scope={**staying, **parsed.in_scope},
        )
    commits = _still_true(commits, known)
    before = {subject: state.model for subject, state in known.states.items() if state.in_scope}
    former_names = renames.former_names(known.states, parsed.in_scope, parsed.successors)
    new_names = {old: new for new, old in former_names.items()}
    changed_ancestors = _changed_ancestors(known.fingerprints, parsed)

    def left(subject: str) -> HeadSeen:
        return HeadSeen(
            commit=head.commit,
            seen_at=head.seen_at,
            renamed_to=new_names.get(subject),
            retirement=None if subject in new_names else commits.retirements.get(subject),
            unknown_since=_unknown_since(known, commits.first_at) if subject in before else None,
        )

    def present(subject: str, model: ModelAtHead) -> HeadSeen | None:
        old, former = before.get(subject), former_names.get(subject)
        change, changed_at = commits.changes.get(subject, (None, commits.first_at))
        cause = cause_of(old.fingerprint, model.fingerprint) if old else None
        is_same = old is not None and old.fingerprint == model.fingerprint
        if old and is_same:
            change = change if commits.shows_reverts else None
            # The same code names another table only under another profile.
            model = model.model_copy(update={"relation": old.relation, "platform": old.platform})
        ancestors = changed_ancestors.get(subject, ())
        if model == old and not (change or ancestors or known.states[subject].label.unparsed):
            return None
        ends_label = old and (change or not (is_same or cause == "upgrade"))
        is_successor = subject in parsed.successors
        rename = renames.carried_from(known.states[former], is_successor) if former else None
        return HeadSeen(
            commit=head.commit,
            seen_at=head.seen_at,
            model=model,
            upstream_changed=bool(ancestors),
            changed_ancestors=ancestors,
            change=change,
            unknown_since=_unknown_since(known, changed_at) if ends_label else None,
            rename=rename,
        )

    events: dict[str, Event] = {s: left(s) for s in {*before, *new_names} - parsed.in_scope.keys()}
    events |= {s: seen for s, model in parsed.in_scope.items() if (seen := present(s, model))}
    return _moved(known, head, parsed.fingerprints, events, parsed.in_scope.keys() - before.keys())


def unparsed_update(known: Recorded, head: Head, commits: Commits) -> HeadUpdate:
    # A commit that has parsed once is sound, and the fault is in this caller's environment.
    if _has_parsed(known, head) or _is_superseded(known, head):
        return HeadUpdate()
    words = (head.problem or "").replace("\0", " ").split()
    problem = " ".join(words)[:MAX_PROBLEM_CHARACTERS] or "no reason"
    event = HeadUnparsed(
        commit=head.commit,
        seen_at=head.seen_at,
        problem=problem,
        unknown_since=_unknown_since(known, _still_true(commits, known).first_at),
    )
    events: dict[str, Event] = {
        subject: event
        for subject, state in known.states.items()
        if state.in_scope
        and not (state.label.unparsed and state.label.unparsed.commit == head.commit)
    }
    head = replace(head, problem=problem)
    if last := known.head:
        head = replace(head, project=last.project, ephemeral=last.ephemeral)
    return _moved(known, head, known.fingerprints, events, ())


def _moved(
    known: Recorded,
    head: Head,
    fingerprints: Mapping[str, str],
    events: dict[str, Event],
    joined: Collection[str],
) -> HeadUpdate:
    changed = {
        node: fingerprints.get(node)
        for node in sorted(known.fingerprints.keys() | fingerprints.keys())
        if known.fingerprints.get(node) != fingerprints.get(node)
    }
    if changed or joined or not known.head or replace(known.head, seen_at=head.seen_at) != head:
        events[PROJECT] = BranchMoved(**vars(head), changed=changed, joined=sorted(joined))
    return HeadUpdate(events, head, fingerprints)


def _changed_ancestors(before: Mapping[str, str], parsed: ParsedHead) -> dict[str, tuple[str, ...]]:
    """By descendant. A new policy or a new release changes no ancestor's rows."""
    causes = {
        node: cause_of(before[node], fingerprint)
        for node, fingerprint in parsed.fingerprints.items()
        if before.get(node, fingerprint) != fingerprint
    }
    ancestors: dict[str, tuple[str, ...]] = defaultdict(tuple)
    for node in sorted(node for node, cause in causes.items() if cause == "code"):
        for descendant in set(parsed.descendants([node])):
            ancestors[descendant] += (node,)
    return ancestors


def _still_true(commits: Commits, known: Recorded) -> Commits:
    """Another process may have recorded a head while git was being asked."""
    return commits if known.head and commits.since == known.head.commit else Commits()


def _unknown_since(known: Recorded, committed_at: datetime | None) -> datetime | None:
    """A commit reaches the branch after it is made, and after the head before it was last seen."""
    if known.head is None:
        return None
    is_credible = committed_at is not None and committed_at <= known.now
    return (
        max(known.head.seen_at, committed_at)
        if committed_at and is_credible
        else known.head.seen_at
    )


def _has_parsed(known: Recorded, head: Head) -> bool:
    last = known.head
    return last is not None and last.is_current_reading_of(head.commit) and not last.problem


def _is_superseded(known: Recorded, head: Head) -> bool:
    last = known.head
    if last is None or (last.commit == head.commit and last.problem and not head.problem):
        return False
    # A head that was seen in the future came from a wrong clock, and must not freeze every label.
    return head.seen_at < last.seen_at <= known.now


def _late_events(known: Recorded, head: Head, parsed: ParsedHead) -> dict[str, Event]:
    """A change that has been reverted since still ends the runs that started before it."""
    if known.head and known.head.commit == head.commit:
        return {}

    def is_interrupted(state: ModelState) -> bool:
        if state.label.code is None or state.model is None:
            return False
        then = parsed.in_scope.get(state.subject)
        differs = then is None or then.fingerprint != state.model.fingerprint
        return differs and head.seen_at > (state.label.interrupted_at or state.label.code.seen_at)

    event = EarlierHeadSeen(commit=head.commit, seen_at=head.seen_at)
    return {subject: event for subject, state in known.states.items() if is_interrupted(state)}
