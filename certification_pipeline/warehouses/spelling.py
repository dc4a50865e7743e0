"""The few things that the sandbox's own SQL must spell in each warehouse's way."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module

from sqlglot import exp

from certification_pipeline.sql.queries import quoted


@dataclass(frozen=True)
class Spelling:
    """Names of types, and templates for `str.format`."""

    dialect: str
    """sqlglot's name for the warehouse's SQL."""
    text: str
    float: str
    datetime: str
    wide_integer: str
    """Holds any sum of 64-bit integers."""
    wall_clock: str
    """An instant as a date and time in a zone."""
    day_number: str
    """A date as the days since 1970-01-01."""
    hash: str
    """The first 7 bytes of a text's MD5, as a little-endian integer."""
    joins: str
    """Whether two values are equal, or both NULL, in a form that a FULL JOIN takes."""
    as_text: Mapping[str, str]
    """By the name of a `compare.kinds.Kind`, where a cast does not give the stated form."""
    trimmed_decimal: str = ""
    """A decimal as text with no zeros at the end of its fraction, if a function gives that."""
    allows_any_name: bool = True
    """Whether a quoted column's name may hold a dot or a bracket."""
    nests_columns: bool = False
    """Whether dbt takes `parent.child` in a contract for a field of a struct."""
    wraps_views: bool = True
    """Whether dbt puts brackets around a view's SQL, as it does around a table's."""
    keeps_ctes: bool = False
    """Whether a CTE that is read twice is worked out once."""
    once: str = ""
    """Ends a subquery whose columns would otherwise be worked out again for each use."""

    def quoted(self, *parts: str) -> str:
        return ".".join(quoted(part, self.dialect) for part in parts)

    def string(self, text: str) -> str:
        return exp.Literal.string(text).sql(self.dialect)


def spelling_of(dialect: str) -> Spelling:
    spelling: Spelling = import_module(f"{__package__}.{dialect}.spelling").SPELLING
    return spelling
