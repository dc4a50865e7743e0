"""Self-contained pages in plain words, for people who do not read SQL. They hold no script."""

import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from certification_pipeline.render import entries
from certification_pipeline.report import Report
from certification_pipeline.report.claims import STATEMENTS, sentence

if TYPE_CHECKING:
    from certification_pipeline.ledger import Ledger

_CODE = re.compile(r"`([^`]+)`")


def page(report: Report, ledger: "Ledger | None" = None) -> str:
    """The ledger adds each run's policy and expiry."""
    runs = [ledger.run(r.run_id) if ledger and r.run_id else None for r in report.results]
    return render("report.html", report=report, runs=runs)


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__name__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "prose": _prose,
        "time": _time,
        "number": "{:,}".format,
        "settings": _settings,
        "sentence": sentence,
        "outcome": entries.outcome_of,
        "tally": entries.tally,
    }
    environment.globals |= {"instant": timedelta(microseconds=1), "STATEMENTS": STATEMENTS}
    return environment


def _prose(text: str | None) -> Markup:
    """Escaped, with what it has in backticks shown as code."""
    pieces = enumerate(_CODE.split(text or ""))
    code = Markup("<code>{}</code>")
    return Markup().join(code.format(piece) if index % 2 else piece for index, piece in pieces)


def _settings(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Each key of a policy that has a value, as the manual spells it, and that value as text."""
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield from _settings(inner, f"{key}.{name}" if key else name)
    elif isinstance(value, list) and any(isinstance(item, Mapping) for item in value):
        for number, item in enumerate(value, start=1):
            yield from _settings(item, f"{key}[{number}]")
    elif isinstance(value, bool):
        yield key, "yes" if value else "no"
    elif value not in (None, []):
        yield key, ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def _time(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
