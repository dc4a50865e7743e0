"""A rule's page in the manual, and in `certify explain`."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class RuleDoc:
    id: str
    standard: str
    why: str
    remedy: str

    @classmethod
    def of(cls, rule: Callable[..., object]) -> Self:
        """A rule's name is its id. Its docstring has three paragraphs: standard, why and remedy."""
        paragraphs = (inspect.getdoc(rule) or "").split("\n\n")
        return cls(rule.__name__, *(" ".join(paragraph.split()) for paragraph in paragraphs))
