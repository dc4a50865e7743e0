"""The sample project's DataHub metadata, as ingestion would have written it."""

from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import duckdb

from certification_pipeline.catalogs.datahub.records import (
    NO_AUDIT,
    query_entity,
    upsert_records,
    write_records,
)
from certification_pipeline.catalogs.datahub.store import Aspects
from certification_pipeline.catalogs.datahub.urns import DatasetKey
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Node

_PII = "urn:li:tag:PII"
_TYPES = {"VARCHAR": "String", "BOOLEAN": "Boolean", "DATE": "Date", "TIMESTAMP": "Time"}


def write_catalog(project: Project, database: Path, destination: Path) -> None:
    """`project` holds the compiled SQL that built `database`, which is its query history too."""
    columns = _columns(database)
    entities: dict[str, Aspects] = {_PII: {"tagProperties": {"name": "PII"}}}
    for node in project.nodes.values():
        if node.relation.parts not in columns:  # it is ephemeral
            continue
        parents = [_urn(parent) for parent in project.tables_read(node.parents)]
        entities[_urn(node)] = {
            "status": {"removed": False},
            "schemaMetadata": _schema(node, columns[node.relation.parts]),
            "upstreamLineage": {
                "upstreams": [{"dataset": p, "type": "TRANSFORMED"} for p in parents]
            },
            "ownership": _ownership(node.owner),
        }
        if sql := project.compiled.get(node.unique_id):
            entities.update([query_entity(sql, parents)])
    for exposure in project.exposures:
        entities[f"urn:li:dashboard:(looker,{exposure.name})"] = {
            "dashboardInfo": {
                "title": exposure.name.replace("_", " ").capitalize(),
                "description": "",
                "datasets": [_urn(node) for node in project.tables_read(exposure.parents)],
                "lastModified": {"created": NO_AUDIT, "lastModified": NO_AUDIT},
            },
            "ownership": _ownership(exposure.owner),
        }
    write_records(destination, upsert_records(entities, datetime.now(UTC)))


def _columns(database: Path) -> dict[tuple[str, ...], dict[str, str]]:
    with duckdb.connect(database, read_only=True) as connection:
        rows = connection.execute(
            "select table_catalog, table_schema, table_name, column_name, data_type "
            "from information_schema.columns order by ordinal_position"
        ).fetchall()
    columns: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    for *table, name, native_type in rows:
        columns[tuple(table)][name] = native_type
    return columns


def _urn(node: Node) -> str:
    return DatasetKey("duckdb", str(node.relation), "PROD").urn


def _schema(node: Node, columns: dict[str, str]) -> dict[str, Any]:
    pii = {column.name for column in node.columns if "pii" in column.tags}
    fields = [
        {
            "fieldPath": name,
            "nativeDataType": native,
            "type": {"type": {f"com.linkedin.schema.{_TYPES.get(native, 'Number')}Type": {}}},
            "globalTags": {"tags": [{"tag": _PII}] if name in pii else []},
        }
        for name, native in columns.items()
    ]
    return {
        "schemaName": str(node.relation),
        "platform": "urn:li:dataPlatform:duckdb",
        "version": 0,
        "hash": "",
        "platformSchema": {"com.linkedin.schema.OtherSchema": {"rawSchema": ""}},
        "fields": fields,
    }


def _ownership(owner: str | None) -> dict[str, Any]:
    owners = [{"owner": f"urn:li:corpGroup:{owner}", "type": "TECHNICAL_OWNER"}] if owner else []
    return {"owners": owners}
