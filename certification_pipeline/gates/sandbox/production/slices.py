"""Why a slice of the production table differs from the candidate's: which side moved.

A slice is a day of the period column, or a bucket of keys. This is a pure function of the digests
that certifications recorded.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from enum import Enum, auto
from itertools import pairwise

from certification_pipeline.compare import day_of
from certification_pipeline.report.digest import Digest
from certification_pipeline.report.reconciliation import Digests, SliceDigests

_NO_ROWS = SliceDigests(candidate=Digest())


class Cause(Enum):
    INPUTS_MOVED = auto()
    """It is what this code gave in an earlier run."""
    EARLIER_CODE = auto()
    DAMAGED = auto()
    """It moved while the candidate's stood still, or it went back in time."""
    UNSETTLED = auto()
    UNKNOWN = auto()


@dataclass(frozen=True)
class Explanation:
    cause: Cause
    as_of: datetime | None = None
    """The last time at which the code gave what production has."""


@dataclass(frozen=True)
class _Look:
    """One slice, as one run saw it."""

    at: datetime
    code: str
    candidate: Digest
    production: Digest


def explain(name: str, records: Sequence[Digests], unsettled_from: date) -> Explanation:
    """`records` are oldest first, and end with this run's. The first case that fits decides."""
    *earlier, now = looks = list(_looks(name, records))
    gave = [at for at, look in enumerate(earlier) if look.candidate.matches(now.production)]
    has_gone_back = bool(gave) and gave[-1] < _furthest_reached(earlier)
    if gave and not has_gone_back:
        if own := [at for at in gave if earlier[at].code == now.code]:
            return Explanation(Cause.INPUTS_MOVED, earlier[own[-1]].at)
        return Explanation(Cause.EARLIER_CODE, earlier[gave[-1]].at)
    moves = [(a, b) for a, b in pairwise(looks) if not a.production.matches(b.production)]
    if moves and moves[-1][0].candidate.matches(moves[-1][1].candidate):
        return Explanation(Cause.DAMAGED)
    if has_gone_back and not now.production.rows:  # no build loses what its inputs still give
        return Explanation(Cause.DAMAGED)
    day = day_of(name)
    return Explanation(Cause.UNSETTLED if day and day >= unsettled_from else Cause.UNKNOWN)


def moved_since(
    records: Sequence[Digests], now: Mapping[str, SliceDigests], first_day: date | None
) -> dict[str, SliceDigests]:
    """What a new record must hold, so that it grows with the slices that change."""
    last = {name: both for record in records for name, both in record.slices.items()}
    names = sorted(name for name in {*last, *now} if is_from(name, first_day))
    return {
        name: both
        for name in names
        if not _same(both := now.get(name, _NO_ROWS), last.get(name, _NO_ROWS))
    }


def is_from(name: str, first_day: date | None) -> bool:
    day = day_of(name)
    return not (day and first_day and day < first_day)


def _looks(name: str, records: Sequence[Digests]) -> Iterator[_Look]:
    both = _NO_ROWS
    for record in records:
        both = record.slices.get(name, both)
        if is_from(name, record.first_day):
            yield _Look(record.at, record.code, both.candidate, both.production or both.candidate)


def _furthest_reached(looks: Sequence[_Look]) -> int:
    """The latest run whose candidate production has ever been seen to equal."""
    since: list[Digest] = []
    for at, look in reversed(list(enumerate(looks))):
        if not (since and since[-1].matches(look.production)):
            since.append(look.production)
        if any(map(look.candidate.matches, since)):
            return at
    return -1


def _same(one: SliceDigests, other: SliceDigests) -> bool:
    pairs = (
        (one.candidate, other.candidate),
        (one.production or one.candidate, other.production or other.candidate),
    )
    return all(a.columns.keys() == b.columns.keys() and a.matches(b) for a, b in pairs)
