"""The `traceability` section of the policy."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator

from certification_pipeline.policy.base import Level, Section, Text

_LEADING_FLAGS = re.compile(r"(?:\(\?[aiLmsux]+\))*")
# `\b` would not do: there is no word boundary between a space and the `#` of `#123`.
_NOT_WITHIN_A_WORD = r"(?:(?<!\w)|(?!\w))"
_STANDARDS = (
    *("UTF-8", "UTF-16", "UTF-32", "SHA-1", "SHA-2", "SHA-224", "SHA-256", "SHA-384", "SHA-512"),
    *("MD-5", "CRC-32", "AES-128", "AES-256", "BASE-64", "LATIN-1", "ISO-639", "ISO-3166"),
    *("ISO-4217", "ISO-8601", "ISO-8859", "ISO-20022", "ISO-27001", "RFC-3339", "RFC-4180"),
    *("IEEE-754", "COVID-19", "SOC-2", "SCD-2", "ASC-606", "IFRS-*", "CVE-*", "UTC-*", "GMT-*"),
)


def on_word_boundaries(pattern: str) -> str:
    body = _LEADING_FLAGS.sub("", pattern, count=1)
    flags = pattern.removesuffix(body)
    end_of_comment = "\n" if "x" in flags else ""
    return f"{flags}{_NOT_WITHIN_A_WORD}(?:{body}{end_of_comment}){_NOT_WITHIN_A_WORD}"


def _usable_pattern(pattern: str) -> str:
    if "\b" in pattern:
        raise ValueError(r"YAML reads \b in double quotes as a backspace. Use single quotes")
    try:
        matches_nothing = re.fullmatch(pattern, "")
        re.compile(on_word_boundaries(pattern))
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"not a regular expression: {error}") from None
    if matches_nothing:
        raise ValueError("it matches empty text, so it cannot tell which commits cite a ticket")
    return pattern


def _as_typed(commit: Any) -> Any:
    return str(commit) if type(commit) is int else commit  # a short id may be all digits


class TraceabilityPolicy(Section):
    ticket_pattern: Annotated[Text, AfterValidator(_usable_pattern)] = r"[A-Z]{2,6}-\d+"
    """A regular expression for a ticket, matched on word boundaries in the whole commit message.
    For pull request numbers, write `'#\\d+'`."""
    ignore: tuple[Text, ...] = _STANDARDS
    """What looks like a ticket and is none. `*` stands for any text."""
    since: Literal["last_certification", "baseline"] = "last_certification"
    """Commits are traced from that of the model's last `certified` run, or in every run from the
    baseline."""
    baseline: Annotated[Text | None, BeforeValidator(_as_typed)] = None
    """A commit id or tag. Until a model is first certified, only later commits need a ticket.
    Null traces from the model's first commit."""
    upstream: Level = "error"
    """The severity of `untraced_upstream`."""
