"""One list for each model: what happened to it, in order, and whether it held its label then."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from certification_pipeline.ledger.events import (
    Entry,
    Event,
    HeadSeen,
    HeadUnparsed,
    Held,
    Outcome,
    PeriodApproved,
    PeriodClosed,
    PeriodReopened,
    PeriodsChecked,
    Released,
    RunFinished,
    RunStarted,
    Scored,
)
from certification_pipeline.ledger.standing import NOT_YET, Standing
from certification_pipeline.ledger.state import ModelState
from certification_pipeline.ledger.timeline import moments
from certification_pipeline.report.mutation import score_sentence
from certification_pipeline.report.periods import PeriodCheck


@dataclass(frozen=True)
class Dates:
    start: datetime
    end: datetime
    """The first moment after it."""


@dataclass(frozen=True)
class Stretch(Dates):
    """From one thing that happened to the next."""

    state: ModelState
    standing: Standing
    happened: str = ""
    """What began it, unless the standing's reason says that already."""
    run_id: str | None = None
    """The run that began it, if one did."""


def timeline(subject: str, entries: Sequence[Entry], dates: Dates) -> list[Stretch]:
    """Covers the dates without gaps."""
    stretches = [Stretch(dates.start, dates.end, ModelState(subject), NOT_YET)]
    for stretch in _stretches(subject, entries, dates.end):
        if stretch.start < dates.start:
            stretches = [Stretch(dates.start, dates.end, stretch.state, stretch.standing)]
        elif stretch.start < dates.end:
            stretches.append(stretch)
    return _end_to_end(stretches, dates.end)


def across_renames(own: Sequence[Stretch], former: Iterable[Stretch]) -> list[Stretch]:
    """`former` are the stretches under the model's earlier names."""
    before = [stretch for stretch in former if not stretch.state.renamed_to]
    if not before:
        return list(own)
    since = [s for s in own if s.standing != NOT_YET and not s.state.renamed_to]
    return _end_to_end(sorted(before + since, key=lambda stretch: stretch.start), own[-1].end)


def _end_to_end(stretches: Sequence[Stretch], end: datetime) -> list[Stretch]:
    ends = [*(stretch.start for stretch in stretches[1:]), end]
    return [replace(stretch, end=end) for stretch, end in zip(stretches, ends, strict=True)]


def _stretches(subject: str, entries: Sequence[Entry], end: datetime) -> Iterator[Stretch]:
    unseen = {entry.position: entry.event for entry in entries}
    finished = {e.outcome.run_id for e in unseen.values() if isinstance(e, RunFinished)}
    before = Stretch(end, end, ModelState(subject), NOT_YET)
    waivers: list[dict[str, Any]] = []
    for time, state, standing in moments(subject, entries, end):
        now = Stretch(time, end, state, standing if state.model else NOT_YET)
        has_changed = now.standing != before.standing
        match event := unseen.pop(state.position, None):
            case RunStarted():
                if event.mode == "certification":
                    granted = event.policy.get("waivers", [])
                    yield from (replace(now, happened=text) for text in _waivers(waivers, granted))
                    waivers = granted
                if event.run_id not in finished:
                    text = "A run started, and has not finished."
                    yield replace(now, happened=text, run_id=event.run_id)
            case RunFinished(outcome=run):
                is_told = has_changed and standing.run_id == run.run_id and not standing.certified
                text = "" if is_told else _run(run, before.standing, standing)
                yield replace(now, happened=text, run_id=run.run_id)
            case HeadSeen():
                is_told = has_changed and standing.code in ("code_changed", "not_in_scope")
                yield now if is_told else replace(now, happened=_head(event, before.state, state))
            case HeadUnparsed() if not has_changed:
                yield replace(now, happened=f"Commit {event.commit[:8]} does not parse.")
            case Held() if has_changed:
                yield now
            case _ if (text := _told(event)) or has_changed:
                yield replace(now, happened=text)
        before = now


def _told(event: Event | None) -> str:
    match event:
        case Held():
            return f"Put on hold by {event.by}: {event.reason}"
        case Released():
            return f"Released from its hold by {event.by}: {event.reason}"
        case Scored():
            return score_sentence(event.score)
        case PeriodClosed():
            return f"{event.by} closed {event.period.name}."
        case PeriodApproved():
            return f"{event.by} approved the close of {event.period}."
        case PeriodReopened():
            return f"{event.by} reopened {event.period}: {event.reason}"
        case PeriodsChecked():
            return " ".join(map(_found, event.checks))
    return ""


def _found(check: PeriodCheck) -> str:
    if check.found == "changed":
        columns = f", in {', '.join(check.changed_columns)}" if check.changed_columns else ""
        return f"{check.period} was found to have changed since its close{columns}."
    if check.found == "expired":
        return f"The table's declared retention has removed {check.period}."
    cleared = f" Commit {check.cleared.commit[:8]} does not restate it." if check.cleared else ""
    return f"{check.period} was found as it was closed.{cleared}"


def _waivers(before: list[dict[str, Any]], after: list[dict[str, Any]]) -> Iterator[str]:
    """A policy is recorded with each run, so that is when the record learns of a waiver."""
    for waiver in after:
        if waiver not in before:
            yield "{approver} waived `{rule}` through {expires}: {reason}".format_map(waiver)
    for waiver in before:
        if waiver not in after:
            yield "The waiver of `{rule}` through {expires} left the policy.".format_map(waiver)


def _run(run: Outcome, before: Standing, after: Standing) -> str:
    if run.verdict == "certified" and after.run_id == run.run_id:
        renewed = "Its certificate was renewed" if before.certified else "It was certified"
        return f"{renewed} at commit {(run.commit or '')[:8]}."
    verdict = {"certified": "passed", "inconclusive": "was inconclusive"}.get(
        run.verdict, run.verdict
    )
    kind = "rehearsal" if run.mode == "rehearsal" else "run"
    return f"A {kind} {verdict}: {run.reason}" if run.reason else f"A {kind} {verdict}."


def _head(head: HeadSeen, before: ModelState, after: ModelState) -> str:
    commit = (head.change or head).commit[:8]
    if head.rename:
        return f"Commit {commit} renamed it from {head.rename.formerly[-1].subject}."
    if not before.in_scope:
        return f"The record first saw it under the policy at commit {commit}."
    if head.change:
        return f"Commit {commit} changed {head.change.path}."
    if before.label.code != after.label.code:
        return f"Its fingerprint changed at commit {commit}."
    if head.upstream_changed:
        return f"Something that it reads had changed by commit {commit}."
    return f"The branch was read again at commit {commit}."
