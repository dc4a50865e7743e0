"""The `catalog.json` that `dbt docs generate` writes: tables and columns, and nothing more."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any

import msgspec

from certification_pipeline.catalogs.base import CatalogInfo, Consumer, Dataset, Field, TableName
from certification_pipeline.catalogs.names import field_path, folded, shard_names
from certification_pipeline.errors import InputError

_ONLY_DBT = "Only the project's own metadata was read."
_CANNOT_SERVE = {
    "deprecation": f"dbt's catalog holds no deprecations. {_ONLY_DBT}",
    "labels": f"dbt's catalog holds no tags or terms. {_ONLY_DBT}",
    "lineage": f"dbt's catalog holds no lineage. {_ONLY_DBT}",
    "queries": "dbt's catalog holds no query history.",
}


class _Column(msgspec.Struct):
    name: str
    type: str | None = None
    index: int = 0


class _Relation(msgspec.Struct):
    name: str
    schema: str
    database: str | None = None


class _Table(msgspec.Struct):
    metadata: _Relation
    columns: dict[str, _Column] = {}


class _Metadata(msgspec.Struct):
    generated_at: datetime | None = None


class _File(msgspec.Struct):
    nodes: dict[str, _Table]
    sources: dict[str, _Table] = {}
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)


class DbtCatalog:
    def __init__(self, source: str, content: Mapping[str, Any], platform: str) -> None:
        try:
            file = msgspec.convert(content, _File)
        except msgspec.ValidationError as error:
            raise InputError(f"The catalog {source} is malformed: {error}") from error
        self.info = CatalogInfo(
            source,
            frozen=True,
            frozen_since=file.metadata.generated_at,
            cannot_serve=_CANNOT_SERVE,
        )
        tables = [_dataset(*entry) for entry in (file.sources | file.nodes).items()]
        self._has_shards = platform == "bigquery"
        self._by_name = {table.name: table for table in tables}
        self._by_folded_name = {folded(table.name): table for table in tables}

    def datasets(self, names: Collection[TableName]) -> Mapping[TableName, Dataset]:
        return {name: found for name in names if (found := self._find(name))}

    def tables_in(self, schemas: Collection[TableName]) -> Mapping[TableName, list[Dataset]]:
        by_schema = defaultdict(list)
        for name, table in sorted(self._by_name.items()):
            by_schema[folded(name[:-1])].append(table)
        return {schema: by_schema[folded(schema)] for schema in schemas}

    def consumers(self, datasets: Collection[Dataset]) -> Mapping[str, list[Consumer]]:
        return {dataset.urn: [] for dataset in datasets}

    def queries(self, datasets: Collection[Dataset]) -> Mapping[str, list[str]]:
        return {dataset.urn: [] for dataset in datasets}

    def _find(self, name: TableName) -> Dataset | None:
        for alias in [name, *shard_names(name)] if self._has_shards else [name]:
            if found := self._by_name.get(alias) or self._by_folded_name.get(folded(alias)):
                return found
        return None


def _dataset(unique_id: str, table: _Table) -> Dataset:
    relation = table.metadata
    name = tuple(part for part in (relation.database, relation.schema, relation.name) if part)
    columns = sorted(table.columns.values(), key=lambda column: column.index)
    names = {column.name for column in columns}
    fields = tuple(Field(field_path(column.name, names), column.type or "") for column in columns)
    return Dataset(unique_id, name, fields or None)
