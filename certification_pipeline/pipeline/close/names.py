"""From what a user types to a period, and to the models that have it."""

import re
from calendar import monthrange
from collections.abc import Iterable, Sequence
from datetime import date

from certification_pipeline.errors import InputError, did_you_mean
from certification_pipeline.ledger import Ledger
from certification_pipeline.ledger.selection import known_models, select
from certification_pipeline.ledger.state import ModelState
from certification_pipeline.report.periods import Period

_CALENDAR = re.compile(r"([1-9]\d{3})(?:-(0[1-9]|1[0-2])|-Q([1-4]))?", re.ASCII)
_NAME = re.compile(r"\w(?:[\w .+/-]{0,62}\w)?")
_EARLIEST = date(1000, 1, 1)


def period_named(
    typed: str, first: date | None, last: date | None, known: Iterable[Period]
) -> Period:
    """A name keeps the dates that it was first closed with."""
    name = spelt(typed)
    meant = _of_the_calendar(name) or next((each for each in known if each.name == name), None)
    if meant:
        if (first or meant.first, last or meant.last) != (meant.first, meant.last):
            raise InputError(
                f"{name} runs from {meant.first} to {meant.last}. Give other dates another name."
            )
        return meant
    if not (first and last):
        raise InputError(
            f"`{typed}` is not a period such as 2026-11, 2026-Q4 or 2026. "
            "Any other name needs --from and --to."
        )
    if not _NAME.fullmatch(name):
        raise InputError("A period's name has up to 64 letters, digits, spaces and . + / - _.")
    if last < first:
        raise InputError(f"--to {last} is before --from {first}.")
    if first < _EARLIEST:
        raise InputError(f"--from {first} is before {_EARLIEST}.")
    return Period(name=name, first=first, last=last)


def recorded_name(typed: str, known: Iterable[Period]) -> str:
    names = {each.name for each in known}
    if (name := spelt(typed)) in names:
        return name
    hint = "" if _of_the_calendar(name) else did_you_mean(name, names)
    raise InputError(f"{name} has not been closed.{hint} `certify periods` lists those that have.")


def known_periods(ledger: Ledger) -> list[Period]:
    return [each.period for state in ledger.states().values() for each in state.periods]


def states_with(name: str | None, selectors: Sequence[str], ledger: Ledger) -> list[ModelState]:
    """The models that have this period, or any. Each selector must mean at least one of them."""
    having = {
        subject: state
        for subject, state in ledger.states().items()
        if (state.period(name) if name else state.periods)
    }
    chosen = {}
    for selector in selectors:
        meant = [s for s in select(known_models(ledger), [selector]) if s.subject in having]
        if not meant:
            what = f"{name} has not" if name else "No period has"
            raise InputError(f"{what} been closed for `{selector}`.")
        chosen.update({state.subject: state for state in meant})
    return list((chosen or having).values())


def spelt(typed: str) -> str:
    name = typed.strip()
    return name.upper() if _CALENDAR.fullmatch(name.upper()) else name


def _of_the_calendar(name: str) -> Period | None:
    if not (match := _CALENDAR.fullmatch(name)):
        return None
    year, month, quarter = (int(part or 0) for part in match.groups())
    start, end = (3 * quarter - 2, 3 * quarter) if quarter else (month or 1, month or 12)
    last = date(year, end, monthrange(year, end)[1])
    return Period(name=name, first=date(year, start, 1), last=last)
