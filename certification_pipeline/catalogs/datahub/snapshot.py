"""Copy what the catalog gate reads from a server into a metadata file's records."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

from certification_pipeline.catalogs.datahub.aspects import CONSUMERS, READ, entity_of
from certification_pipeline.catalogs.datahub.records import query_entity, upsert_records
from certification_pipeline.catalogs.datahub.server import ServerStore
from certification_pipeline.catalogs.datahub.store import Aspects, read
from certification_pipeline.catalogs.datahub.urns import DatasetKey, field_urn, is_dbt, kind_of
from certification_pipeline.sql.parsing import dialect_of
from certification_pipeline.sql.scripts import without_values

_LINEAGE_ONLY = {
    "dataset": (*CONSUMERS["dataset"], "upstreamLineage"),
    "chart": CONSUMERS["chart"],
    "dashboard": CONSUMERS["dashboard"],
    "dataJob": ("status", "dataJobInputOutput"),
}


def snapshot(
    store: ServerStore, platforms: Collection[str], with_queries: bool, now: datetime
) -> list[dict[str, Any]]:
    """The tables of `platforms`, or of all, with their dbt siblings and all lineage."""
    everything = store.search(["DATASET", "CHART", "DASHBOARD", "DATA_JOB"])
    tables = [
        urn
        for urn in everything
        if kind_of(urn) == "dataset"
        and (not platforms or is_dbt(urn) or DatasetKey.of(urn).platform in platforms)
    ]
    entities = read(store, everything, _LINEAGE_ONLY)
    for urn, aspects in _described(store, tables).items():
        entities[urn] = entities.get(urn, {}) | aspects
    if with_queries:
        entities |= _queries(store, [urn for urn in tables if not is_dbt(urn)])
    return upsert_records(entities, now)


def _described(store: ServerStore, tables: Sequence[str]) -> dict[str, Aspects]:
    """The tables, the fields that have entities, and every tag and term on either."""
    datasets = read(store, tables, READ)
    fields = [
        (urn, field)
        for urn, aspects in datasets.items()
        for field in entity_of(aspects).fields_as_ingested_and_edited
    ]
    field_entities = read(store, {field_urn(urn, field.field_path) for urn, field in fields}, READ)
    labelled = [
        *(field for _, field in fields),
        *map(entity_of, (datasets | field_entities).values()),
    ]
    labels = read(store, {urn for holder in labelled for urn in holder.label_urns}, READ)
    return datasets | field_entities | labels


def _queries(store: ServerStore, tables: Sequence[str]) -> dict[str, Aspects]:
    subjects = defaultdict(set)
    for urn, statements in store.queries(tables).items():
        for sql in statements:
            if kept := without_values(sql, dialect_of(DatasetKey.of(urn).platform)):
                subjects[kept].add(urn)
    return dict(query_entity(sql, urns) for sql, urns in subjects.items())
