"""Values as people type them. What has one reading is accepted."""

import re
from contextlib import suppress
from datetime import date, datetime
from typing import Any

_DAY_FORMS = (
    *("%Y %m %d", "%d %m %Y", "%m %d %Y"),
    *("%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y", "%Y %B %d", "%Y %b %d"),
)


def word(typed: Any) -> Any:
    """One of a key's few words, in any case."""
    if not isinstance(typed, str):
        return typed
    plain = typed.strip().lower()
    return "warning" if plain == "warn" else plain  # as dbt's tests call it


def day(typed: Any) -> date:
    if isinstance(typed, date):
        return typed.date() if isinstance(typed, datetime) else typed
    with suppress(ValueError):
        return datetime.fromisoformat(str(typed).strip()).date()
    parts = " ".join(re.findall(r"\d+|[^\W\d]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", str(typed))))
    readings = set()
    for form in _DAY_FORMS:
        with suppress(ValueError):
            readings.add(datetime.strptime(parts, form).date())  # noqa: DTZ007
    if len(readings) > 1:
        either = " or ".join(map(str, sorted(readings)))
        raise ValueError(f"`{typed}` may be {either}. Write the one that you mean.")
    if not readings:
        raise ValueError(f"`{typed}` is no day of the calendar. Write it as in 2027-03-31.")
    return readings.pop()
