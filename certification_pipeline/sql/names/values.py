"""What is known of a value and of a row: their shape, and what flows into them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

MAX_NESTED_FIELDS = 10_000
"""A struct that doubles in each CTE would never end. Past this its shape is forgotten."""

TableName = tuple[str, ...]
Kind = Literal["scalar", "json", "unknown"]


class Name(NamedTuple):
    text: str
    key: str
    """In lower case."""
    exact: bool
    """Whether its case is known, and matters."""

    @classmethod
    def loose(cls, text: str) -> "Name":
        return cls(text, text.lower(), False)

    def means(self, other: "Name") -> bool:
        both_exact = self.exact and other.exact
        return self.text == other.text if both_exact else self.key == other.key


UNNAMED = Name.loose("")


class Origin(NamedTuple):
    """A table's column, or a field of one. The path is in lower case."""

    table: TableName
    path: tuple[str, ...]

    def __str__(self) -> str:
        return ".".join((self.table[-1], *self.path))


@dataclass(slots=True, eq=False, repr=False)
class Value:
    """A node of the lineage graph. An array is taken for its elements, which have the names."""

    inputs: tuple["Value", ...] = ()
    kind: Kind = "unknown"
    fields: "Row | None" = None
    origin: Origin | None = None
    is_copy: bool = False
    """Whether it equals its one input."""
    size: int = 1


class Column(NamedTuple):
    name: Name
    value: Value
    line: int | None = None
    """Where a select list last named it."""


@dataclass(frozen=True, slots=True)
class Gap:
    """Why a row may have more columns than are known."""

    reason: str
    value: Value = field(default_factory=Value)
    """What those columns hold."""
    is_told: bool = False
    """Whether a finding about the table already says so."""


@dataclass(slots=True, eq=False, repr=False)
class Row:
    columns: Sequence[Column] = ()
    gap: Gap | None = None
    value: Value | None = None
    """Of a value table, such as `SELECT AS STRUCT`: each row as one value."""
    _index: dict[str, Column] | None = None

    def find(self, name: Name) -> Value | None:
        if self._index is None:
            self._index = {column.name.key: column for column in reversed(self.columns)}
        if (first := self._index.get(name.key)) is None:
            return None
        if not name.exact or first.name.means(name):
            return first.value
        return next((column.value for column in self.columns if column.name.means(name)), None)

    @property
    def values(self) -> tuple[Value, ...]:
        known = tuple(column.value for column in self.columns)
        return (*known, self.gap.value) if self.gap else known


NULL = Value()
SCALAR = Value(kind="scalar")


def struct_of(row: Row) -> Value:
    size = 1 + sum(column.value.size for column in row.columns)
    if size > MAX_NESTED_FIELDS:
        return Value(row.values)
    return Value(row.values, fields=row, size=size)


def value_table(value: Value, what: str) -> Row:
    """Rows that are each one value. The fields of a struct are their columns."""
    if value.fields:
        return Row(value.fields.columns, value.fields.gap, value)
    gap = Gap(f"the type of {what} is not known", value) if value.kind == "unknown" else None
    return Row((), gap, value)


def either(alternatives: Iterable[Value]) -> Value:
    """One of several values of the same type, as from a CASE or a UNION."""
    values = tuple(dict.fromkeys(value for value in alternatives if value is not NULL))
    if len(values) < 2:
        return values[0] if values else NULL
    rows = [value.fields for value in values if value.fields]
    if len(rows) == len(values) and all(_is_alike(rows[0], row) for row in rows):
        return struct_of(stacked(rows))
    kinds = {value.kind for value in values}
    return Value(values, kinds.pop() if len(kinds) == 1 else "unknown")


def _is_alike(first: Row, other: Row) -> bool:
    return len(first.columns) == len(other.columns) and all(
        theirs.name.key in (ours.name.key, "")
        for ours, theirs in zip(first.columns, other.columns, strict=True)
    )


def stacked(rows: Sequence[Row]) -> Row:
    """Rows combined by position, under the first one's names."""
    first = rows[0]
    if any(row.gap or len(row.columns) != len(first.columns) for row in rows):
        return _stacked_blind(rows)
    columns = [
        Column(same[0].name, either(column.value for column in same), same[0].line)
        for same in zip(*(row.columns for row in rows), strict=True)
    ]
    return Row(columns, value=first.value and either(r.value or struct_of(r) for r in rows))


def _stacked_blind(rows: Sequence[Row]) -> Row:
    """A star over unknown columns hides the positions, so the names are the best guide."""
    first, *others = rows
    strays = [
        Value(Row([c for c in row.columns if not first.find(c.name)], row.gap).values)
        for row in others
    ]
    columns = []
    for column in first.columns:
        theirs = [row.find(column.name) or stray for row, stray in zip(others, strays, strict=True)]
        columns.append(column._replace(value=either([column.value, *theirs])))
    return Row(columns, first.gap and replace(first.gap, value=Value((first.gap.value, *strays))))


def stacked_by_name(rows: Sequence[Row]) -> Row:
    named: dict[Name, list[Column]] = {}
    for row in rows:
        for column in row.columns:
            name = column.name if column.name.exact else Name.loose(column.name.key)
            named.setdefault(name, []).append(column)
    columns = [same[0]._replace(value=either(c.value for c in same)) for same in named.values()]
    return Row(columns, joint_gap(row.gap for row in rows))


def joint_gap(candidates: Iterable[Gap | None]) -> Gap | None:
    gaps = [gap for gap in candidates if gap]
    if len(gaps) < 2:
        return gaps[0] if gaps else None
    value = Value(tuple(gap.value for gap in gaps))
    return Gap(gaps[0].reason, value, all(gap.is_told for gap in gaps))


def renamed(row: Row, names: Sequence[Name]) -> Row:
    """With its first columns named anew, as by `AS t (a, b)`."""
    if not names:
        return row
    if row.gap or len(names) > len(row.columns):
        anything = Value(row.values)
        return Row([*(Column(name, anything) for name in names), *row.columns], row.gap)
    first = [column._replace(name=name) for name, column in zip(names, row.columns, strict=False)]
    return Row([*first, *row.columns[len(names) :]])


def stored(row: Row, table: TableName, path: tuple[str, ...] = ()) -> Row:
    """The row as the columns of a table, which lineage then passes through."""
    columns = []
    for name, value, _ in row.columns:
        origin = Origin(table, (*path, name.key))
        fields = value.fields and stored(value.fields, table, origin.path)
        inputs = fields.values if fields else (value,)
        kept = Value(inputs, value.kind, fields, origin, not fields, value.size)
        columns.append(Column(name, kept))
    if not row.gap:
        return Row(columns)
    rest = Value((row.gap.value,), origin=Origin(table, (*path, "*")))
    return Row(columns, replace(row.gap, value=rest))
