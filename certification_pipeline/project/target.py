"""The warehouse that a dbt profile points at."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from certification_pipeline.redaction import SHORTEST_SECRET

_SECRET_KEY = re.compile("(pass(word|phrase)?|secret|token|key)$", re.IGNORECASE)


@dataclass(frozen=True)
class Target:
    profile: str
    name: str
    output: Mapping[str, Any] = field(repr=False)
    """The target's block of `profiles.yml`, with its Jinja rendered. It may hold secrets."""
    base_dir: Path
    """What a relative path in it is relative to: the user's project, never an export of it."""
    incomplete: str | None = None
    """Why it cannot be connected with, such as a password's variable that is not set."""

    @property
    def type(self) -> str:
        return str(self.output["type"])

    @property
    def secrets(self) -> set[str]:
        return set(_secrets(self.output, secret=False))


def _secrets(value: Any, *, secret: bool) -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _secrets(item, secret=bool(_SECRET_KEY.search(str(key))))
    elif isinstance(value, list):
        for item in value:
            yield from _secrets(item, secret=secret)
    elif secret and len(str(value)) >= SHORTEST_SECRET:
        yield str(value)
