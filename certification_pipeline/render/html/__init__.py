"""Self-contained pages in plain words, for people who do not read SQL. They hold no script."""

import json
import re
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from certification_pipeline.report import Report

_CODE = re.compile(r"`([^`]+)`")


def page(report: Report) -> str:
    return render("report.html", report=report)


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
        "settings": partial(json.dumps, ensure_ascii=False),
    }
    environment.globals["instant"] = timedelta(microseconds=1)
    return environment


def _prose(text: str | None) -> Markup:
    """Escaped, with what it has in backticks shown as code."""
    pieces = enumerate(_CODE.split(text or ""))
    code = Markup("<code>{}</code>")
    return Markup().join(code.format(piece) if index % 2 else piece for index, piece in pieces)


def _time(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
