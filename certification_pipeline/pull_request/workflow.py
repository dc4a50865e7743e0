"""GitHub's workflow commands, in which users' text stays text."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import get_args

from certification_pipeline.render.mutation import MOST_SHOWN
from certification_pipeline.report import Report, Severity
from certification_pipeline.report.mutation import Mutation

_LEVELS = {"error": "error", "warning": "warning", "unknown": "notice", "info": "notice"}
_IN_TEXT = {ord(character): f"%{ord(character):02X}" for character in "%\r\n"}
_IN_PROPERTY = _IN_TEXT | {ord(":"): "%3A", ord(","): "%2C"}


@contextmanager
def commands_stopped(say: Callable[[str], None]) -> Iterator[None]:
    """Meanwhile the runner obeys nothing in the log, whatever a file name or message holds."""
    token = secrets.token_hex(16)
    say(f"::stop-commands::{token}")
    try:
        yield
    finally:
        say(f"::{token}::")


def annotation(level: str, text: str, **properties: object) -> str:
    given = (f"{k}={str(v).translate(_IN_PROPERTY)}" for k, v in properties.items() if v)
    return f"::{level} {','.join(given)}::{text.translate(_IN_TEXT)}"


def annotations(report: Report) -> Iterator[str]:
    """The worst first, since GitHub shows only the first few of each level."""
    for severity in get_args(Severity):
        for result in report.results:
            for finding in (f for f in result.findings if f.severity == severity):
                lines = (finding.message, *finding.evidence, finding.urn, finding.remedy)
                yield annotation(
                    _LEVELS[severity],
                    "\n".join(filter(None, lines)),
                    title=finding.rule,
                    file=finding.path or result.path,
                    line=finding.line,
                )
    for result in report.results:
        for gate in result.gates:
            if gate.status == "inconclusive":
                title = f"{gate.gate} is inconclusive ({gate.reason_code})"
                yield annotation("error", gate.reason or "", title=title, file=result.path)


def survivors(mutation: Mutation, prefix: str) -> Iterator[str]:
    """The mistakes that no test would notice, each on its line."""
    for mutant in (each for model in mutation.models for each in model.missed[:MOST_SHOWN]):
        text = f"No test fails if `{mutant.original}` becomes `{mutant.mutated}`."
        yield annotation(
            "notice", text, title="A missed mutant", file=prefix + mutant.path, line=mutant.line
        )
