"""What resolving some SQL needs to be told, and what it finds."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from sqlglot import exp

from certification_pipeline.sql.names.values import Row, TableName, Value


class Table(NamedTuple):
    name: TableName
    """The same for every spelling and shard of it."""
    row: Row


class Tables(Protocol):
    def table(self, name: TableName) -> Table:
        """One that is not known has a row with a gap."""

    def cte(self, name: str, row: Row) -> Row:
        """The CTE as its readers see it. dbt writes ephemeral models as CTEs."""


class Place(NamedTuple):
    """Where a name was sought."""

    label: str
    row: Row
    table: TableName | None = None


@dataclass(frozen=True, slots=True)
class Miss:
    """A name that none of its places is known to have."""

    name: str
    line: int | None
    places: tuple[Place, ...]
    noun: str = "column"
    doubt: str | None = None
    """Why it may exist all the same."""


@dataclass(frozen=True, slots=True)
class Use:
    """A mention of a table that has to exist already."""

    name: TableName
    line: int | None
    is_read: bool = True
    is_implied: bool = False
    """Whether only dbt's graph tells of it."""


@dataclass(frozen=True, slots=True)
class Write:
    table: TableName
    line: int | None
    row: Row = field(default_factory=Row)
    """The new values, under the table's names for them."""


@dataclass(frozen=True, slots=True)
class Equality:
    left: Value
    right: Value
    line: int | None
    is_join: bool
    """Otherwise it correlates a subquery, or filters rows that are already joined."""


class Unread(NamedTuple):
    reason: str
    line: int | None


@dataclass
class Resolution:
    misses: list[Miss] = field(default_factory=list)
    uses: list[Use] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
    equalities: list[Equality] = field(default_factory=list)
    unread: list[Unread] = field(default_factory=list)
    output: Row | None = None
    """Of the last query."""


def line_in(node: exp.Expr) -> int | None:
    """Only names and literals know their line."""
    return next((line for part in node.dfs() if (line := part.meta_get("line"))), None)
