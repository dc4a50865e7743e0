"""When a model held its label, and why not in between."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from certification_pipeline.ledger.events import Entry
from certification_pipeline.ledger.standing import ModelState, Standing, advance, standing


@dataclass(frozen=True)
class Period:
    start: datetime
    end: datetime
    """The first moment after it."""


@dataclass(frozen=True)
class Stretch(Period):
    standing: Standing
    """As it was at the start. A renewed certificate continues the stretch."""


def timeline(subject: str, entries: Iterable[Entry], period: Period) -> list[Stretch]:
    """Covers the period without gaps."""
    stretches = [
        Stretch(period.start, period.end, standing(ModelState(subject=subject), period.start))
    ]
    for time, then in _moments(subject, entries):
        if time >= period.end:
            break
        if time <= stretches[-1].start:
            stretches[-1] = replace(stretches[-1], standing=then)
        elif not _continues(stretches[-1].standing, then):
            stretches[-1] = replace(stretches[-1], end=time)
            stretches.append(Stretch(time, period.end, then))
    return stretches


def _continues(before: Standing, after: Standing) -> bool:
    return before == after or (before.certified and after.certified)


def _moments(subject: str, entries: Iterable[Entry]) -> Iterator[tuple[datetime, Standing]]:
    """The standing after each event, and at each expiry that came before the next event."""
    state = ModelState(subject=subject)
    time: datetime | None = None
    expiry = None
    for entry in entries:
        time = max(entry.at, time or entry.at)  # one machine's clock may be behind another's
        if expiry and expiry < time:
            yield expiry, standing(state, expiry)
        state = advance(state, entry)
        then = standing(state, time)
        expiry = then.expires_at
        yield time, then
    if expiry:
        yield expiry, standing(state, expiry)
