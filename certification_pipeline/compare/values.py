"""One column's value in SQL: as text, as a hash, and in a form that can be compared."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from certification_pipeline.compare.kinds import DATES, NUMBERS, Kind, kind_of
from certification_pipeline.sql.queries import quoted
from certification_pipeline.warehouses.base import Field
from certification_pipeline.warehouses.spelling import Spelling, spelling_of

ROW = "certify__rows"
"""The alias of the relation. It is no column's name, since BigQuery would read that as a row."""

_COMPARABLE = NUMBERS | DATES | {Kind.TEXT, Kind.BOOLEAN, Kind.TIME}
_WITH_A_FRACTION = {Kind.DECIMAL, Kind.TIME, Kind.DATETIME}


@dataclass(frozen=True)
class Value:
    sql: str
    kind: Kind
    dialect: str

    @classmethod
    def of(cls, field: Field, dialect: str) -> Self:
        return cls(f"{ROW}.{quoted(field.name, dialect)}", kind_of(field.type, dialect), dialect)

    @property
    def spelling(self) -> Spelling:
        return spelling_of(self.dialect)

    def shown(self) -> str:
        """As text for a reader."""
        cast = f"CAST({{0}} AS {self.spelling.text})"
        return self.spelling.as_text.get(self.kind.name, cast).format(self.sql)

    def text(self) -> Self:
        """In the stated text form, which digests rest on and so can never change.

        A number or a time has no zeros at the end of its fraction, an instant is its date and time
        in UTC, bytes are in lower-case hexadecimal, and arrays and structs are JSON.
        """
        if self.kind is Kind.INSTANT:
            return self.wall_clock("UTC").text()
        sql = self.shown()
        if self.kind is Kind.DECIMAL and self.spelling.trimmed_decimal:
            sql = self.spelling.trimmed_decimal.format(self.sql)
        elif self.kind in _WITH_A_FRACTION:
            trimmed = f"RTRIM(RTRIM({sql}, '0'), '.')"
            sql = f"CASE WHEN STRPOS({sql}, '.') > 0 THEN {trimmed} ELSE {sql} END"
        return replace(self, sql=sql, kind=Kind.TEXT)

    def float(self) -> Self:
        return replace(self, sql=f"CAST({self.sql} AS {self.spelling.float})", kind=Kind.FLOAT)

    def wall_clock(self, zone: str) -> Self:
        """A date or an instant as a date and time."""
        if self.kind is Kind.INSTANT:
            sql = self.spelling.wall_clock.format(self.sql, zone=self.spelling.string(zone))
        else:
            sql = f"CAST({self.sql} AS {self.spelling.datetime})"
        return replace(self, sql=sql, kind=Kind.DATETIME)


def alike(before: Field, after: Field, dialect: str, *, is_exact: bool) -> tuple[Value, Value]:
    """A column's two sides in one type that can be grouped and compared, and that loses nothing.

    Numbers that need not be exact stay numbers, so that they can be subtracted.
    """
    old, new = Value.of(before, dialect), Value.of(after, dialect)
    kinds = {old.kind, new.kind}
    if kinds <= NUMBERS and Kind.FLOAT in kinds:
        return old.float(), new.float()
    if (before.type == after.type and kinds <= _COMPARABLE) or (kinds <= NUMBERS and not is_exact):
        return old, new
    if kinds <= DATES:
        return old.wall_clock("UTC"), new.wall_clock("UTC")
    return old.text(), new.text()


def joined_text(texts: Sequence[str], spelling: Spelling) -> str:
    """Each text as its length, a colon and itself, and NULL as `~`. No two lists give the same."""
    parts = [f"COALESCE(CAST(LENGTH({t}) AS {spelling.text}) || ':' || {t}, '~')" for t in texts]
    return chained(parts, "||") if parts else "''"


def chained(terms: Sequence[str], operator: str) -> str:
    """As a balanced tree, since a chain of a thousand is nested too deeply for a warehouse."""
    if len(terms) <= 8:
        return f"({f' {operator} '.join(terms)})"
    middle = len(terms) // 2
    return f"({chained(terms[:middle], operator)} {operator} {chained(terms[middle:], operator)})"
