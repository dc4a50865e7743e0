"""What is recorded of some rows. `compare/digests.py` says how it is worked out."""

import math
from decimal import Decimal
from typing import Annotated, Self

from pydantic import Field

from certification_pipeline.report.base import Record

WHOLE_ROW = "*"
"""Among the digests of a relation with no key, the one that ties each row's values together."""

FLOAT_ERROR = 1e-9
"""Floats are equal within this share of their size, or within this amount if they are under 1.

That is a distance between their inverse hyperbolic sines, which no float can make overflow.
"""
FLOAT_STEPS = 10**12
"""A float's size is counted in whole steps, so that the sum is exact."""
FLOAT_WEIGHTS = 4096
"""A weight is one to two times this, with either sign. No product leaves 64 bits."""


class Digest(Record):
    """Of some rows. Compare two with `matches`, since `==` allows floats no error."""

    rows: int = 0
    totals: dict[str, Annotated[Decimal, Field(allow_inf_nan=True)]] = Field(default_factory=dict)
    columns: dict[str, str] = Field(default_factory=dict)
    """By lower-case name."""

    def changed_columns(self, other: Self) -> list[str]:
        """Of those that both have. So a new column changes nothing."""
        if self.columns == other.columns:
            return []
        names = [name for name in self.columns if name in other.columns]
        if self.columns.keys() != other.columns.keys():
            names = [name for name in names if name != WHOLE_ROW]
        rows = max(self.rows, other.rows)
        changed = [n for n in names if not _close(self.columns[n], other.columns[n], rows)]
        return [name for name in changed if name != WHOLE_ROW] or changed

    def matches(self, other: Self) -> bool:
        return self.rows == other.rows and not self.changed_columns(other)


def _close(one: str, other: str, rows: int) -> bool:
    """One row may be off by `FLOAT_ERROR`, or every row by a hundredth of it."""
    if not (one.startswith("~") and other.startswith("~")):
        return one == other
    allowed = FLOAT_ERROR * FLOAT_STEPS * 2 * FLOAT_WEIGHTS * max(1, math.sqrt(rows) / 20)
    return abs(int(one[1:]) - int(other[1:])) <= allowed
