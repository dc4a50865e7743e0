"""Self-contained pages in plain words, for people who do not read SQL. They hold no script."""

import json
import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from certification_pipeline.render import entries
from certification_pipeline.report import Report
from certification_pipeline.report.claims import STATEMENTS, sentence
from certification_pipeline.report.mutation import score_sentence
from certification_pipeline.settings import Settings

_CODE = re.compile(r"`([^`]+)`")


def page(report: Report, settings: Settings | None = None) -> str:
    """The ledger adds each recorded run's policy, expiry and mutation score."""
    runs, scores = {}, {}
    if settings and any(result.run_id for result in report.results):
        from certification_pipeline.ledger import LedgerView

        with LedgerView.of(settings) as ledger:
            runs = {r.subject: ledger.run(r.run_id) for r in report.results if r.run_id}
            for result in report.results:
                scored = ledger.state(result.subject).scored
                if scored and scored.fingerprint == result.fingerprint:
                    scores[result.subject] = scored.score
    return render("report.html", report=report, runs=runs, scores=scores)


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
        "amount": "{:,f}".format,
        "json": partial(json.dumps, ensure_ascii=False),
        "score": score_sentence,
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
