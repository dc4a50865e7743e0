"""What the catalog gate may ask of a catalog. An outage raises `Inconclusive`."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol

TableName = tuple[str, ...]
"""Database, schema and table, as far as they are known. Unquoted, in the case they were written."""


@dataclass(frozen=True, slots=True)
class Field:
    path: tuple[str, ...]
    """One name for a column, more for a field of a struct or of an array of structs."""
    native_type: str = ""
    labels: tuple[str, ...] = ()
    """The names and ids of its tags and glossary terms."""


@dataclass(frozen=True, slots=True)
class Deprecation:
    note: str = ""
    replacement: str | None = None


@dataclass(frozen=True, slots=True)
class Dataset:
    urn: str
    """A DataHub URN. From dbt's catalog, the node's unique id."""
    name: TableName
    fields: tuple[Field, ...] | None
    """None where the catalog knows the table but not its columns."""
    deprecation: Deprecation | None = None
    siblings: tuple[str, ...] = ()
    """The other URNs of the same table that exist."""
    labels: tuple[str, ...] = ()
    """Those on the whole table."""

    @property
    def urns(self) -> tuple[str, ...]:
        return (self.urn, *self.siblings)


@dataclass(frozen=True, slots=True)
class Consumer:
    urn: str
    kind: str
    """`dataset`, `chart` or `dashboard`."""
    name: str
    owners: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class CatalogInfo:
    source: str
    """The URL or file, fit to show."""
    frozen: bool = False
    frozen_since: datetime | None = None
    cannot_serve: Mapping[str, str] = field(default_factory=dict)
    """For those of `deprecation`, `labels`, `lineage` and `queries` that it never holds, the words
    in which a report says so."""


class Catalog(Protocol):
    """One platform's tables. Every question is asked for many tables at once."""

    @property
    def info(self) -> CatalogInfo: ...

    def datasets(self, names: Collection[TableName]) -> Mapping[TableName, Dataset]:
        """The tables that it knows. Case, shards and wildcards are the catalog's business."""

    def tables_in(self, schemas: Collection[TableName]) -> Mapping[TableName, list[Dataset]]:
        """The tables of each schema, for finding near misses. Their fields need not be loaded."""

    def consumers(self, datasets: Collection[Dataset]) -> Mapping[str, list[Consumer]]:
        """By URN, everything downstream at any depth, but for the dataset's own siblings."""

    def queries(self, datasets: Collection[Dataset]) -> Mapping[str, list[str]]:
        """By URN, the SQL of the recorded queries that read it."""
