"""A model's standing in the past, for which what came afterwards matters too."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import takewhile
from typing import NamedTuple

from certification_pipeline.ledger.events import Entry, HeadSeen, HeadUnparsed
from certification_pipeline.ledger.fold import advance, fold
from certification_pipeline.ledger.standing import Standing, minute, standing
from certification_pipeline.ledger.state import ModelState


class Moment(NamedTuple):
    time: datetime
    state: ModelState
    standing: Standing


class _Unobserved(NamedTuple):
    """At some time in here the branch moved to code that the label was not for."""

    start: datetime
    end: datetime
    commit: str


def moment_at(subject: str, entries: Sequence[Entry], time: datetime) -> Moment:
    state = fold(subject, takewhile(lambda entry: entry.at <= time, entries))
    return _moment(time, state, _unobserved(entries))


def moments(subject: str, entries: Sequence[Entry], until: datetime) -> Iterator[Moment]:
    """After each event, and whenever the standing changed between events, up to `until`."""
    state, gaps, time = ModelState(subject), _unobserved(entries), None
    for entry, following in zip(entries, [*entries[1:], None], strict=False):
        time = max(entry.at, time or entry.at)  # one machine's clock may be behind another's
        if time > until:
            return
        state = advance(state, entry)
        yield _moment(time, state, gaps)
        turns = filter(None, (standing(state, time).expires_at, *(gap.start for gap in gaps)))
        for turn in sorted(turns):
            if time < turn <= until and (following is None or turn < following.at):
                yield _moment(turn, state, gaps)


def _moment(time: datetime, state: ModelState, gaps: Sequence[_Unobserved]) -> Moment:
    recorded = standing(state, time)
    gap = next((gap for gap in gaps if gap.start <= time < gap.end), None)
    if gap is None or not recorded.certified:
        return Moment(time, state, recorded)
    reason = (
        f"It is not known whether it was certified: the branch moved to {gap.commit[:8]} at some "
        f"time between {minute(gap.start)} and {minute(gap.end)}, and that ended its label."
    )
    return Moment(time, state, Standing("unknown", reason))


def _unobserved(entries: Sequence[Entry]) -> list[_Unobserved]:
    return [
        _Unobserved(head.unknown_since, entry.at, head.commit)
        for entry in entries
        if isinstance(head := entry.event, HeadSeen | HeadUnparsed) and head.unknown_since
    ]
