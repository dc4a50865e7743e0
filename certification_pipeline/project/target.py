"""The warehouse that a dbt profile points at."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Target:
    profile: str
    name: str
    output: Mapping[str, Any] = field(repr=False)
    """The target's block of `profiles.yml`, with its Jinja rendered. It may hold secrets."""
    base_dir: Path
    """What a relative path in it is relative to: the user's project, never an export of it."""

    @property
    def type(self) -> str:
        return str(self.output["type"])
