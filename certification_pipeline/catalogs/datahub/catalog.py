"""The catalog's questions, answered from DataHub's aspects wherever they are stored."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from datahub.utilities.urns.field_paths import get_simple_field_path_from_v2_field_path as simple

from certification_pipeline.catalogs.base import (
    Consumer,
    Dataset,
    Deprecation,
    Field,
    TableName,
)
from certification_pipeline.catalogs.datahub.aspects import CONSUMERS, READ, Entity, SchemaField
from certification_pipeline.catalogs.datahub.locator import Locator, Siblings
from certification_pipeline.catalogs.datahub.store import Store, load
from certification_pipeline.catalogs.datahub.urns import (
    DatasetKey,
    field_urn,
    id_of,
    is_dbt,
    kind_of,
)
from certification_pipeline.catalogs.names import field_path, folded
from certification_pipeline.policy.datahub import DataHubPolicy

_TABLE = ""
"""In the place of a field's path."""


class DataHubCatalog:
    def __init__(self, store: Store, platform: str, policy: DataHubPolicy) -> None:
        self.info = store.info
        self._store = store
        self._locator = Locator(store, platform, policy)

    def datasets(self, names: Collection[TableName]) -> Mapping[TableName, Dataset]:
        tables = self._locator.locate(names)
        twins = self._locator.case_twins(tables)
        groups = (*tables.values(), *twins.values())
        labels = self._labels({urn: entity for group in groups for urn, entity in group.items()})
        return {name: self._dataset(tables[name], twins[name], labels) for name in tables}

    def tables_in(self, schemas: Collection[TableName]) -> Mapping[TableName, list[Dataset]]:
        if not schemas:
            return {}
        by_schema = defaultdict(list)
        for _, (urn, *siblings) in sorted(self._locator.tables.items()):
            name = self._locator.name_of(urn)
            by_schema[folded(name[:-1])].append(Dataset(urn, name, None, siblings=tuple(siblings)))
        return {schema: by_schema[folded(schema)] for schema in schemas}

    def consumers(self, datasets: Collection[Dataset]) -> Mapping[str, list[Consumer]]:
        downstream = self._store.downstream(sorted({urn for d in datasets for urn in d.urns}))
        entities = load(self._store, set().union(*downstream.values()), CONSUMERS)
        consumers = self._consumers(entities)
        answer = {}
        for dataset in datasets:
            reached = {urn for own in dataset.urns for urn in downstream[own] if urn in consumers}
            others = {consumers[urn].urn for urn in reached} - set(dataset.urns)
            answer[dataset.urn] = [consumers[urn] for urn in sorted(others)]
        return answer

    def queries(self, datasets: Collection[Dataset]) -> Mapping[str, list[str]]:
        recorded = self._store.queries(
            sorted({urn for dataset in datasets for urn in dataset.urns if not is_dbt(urn)})
        )
        return {
            dataset.urn: sorted({sql for urn in dataset.urns for sql in recorded.get(urn, ())})
            for dataset in datasets
        }

    def _dataset(
        self, siblings: Siblings, twins: Siblings, labels: Mapping[tuple[str, str], set[str]]
    ) -> Dataset:
        """Nothing tells which of two case twins is up to date, so a column of either exists."""

        def labels_at(path: str) -> tuple[str, ...]:
            return tuple(sorted({n for s in siblings | twins for n in labels.get((s, path), ())}))

        urn, *others = siblings
        columns = {
            simple(field.field_path): field
            for holder, entity in ({urn: siblings[urn]} | twins).items()
            for field in _whole_schema(holder, entity)
        }
        fields = tuple(
            Field(field_path(path, columns), field.native_data_type, labels_at(path.lower()))
            for path, field in columns.items()
        )
        name, deprecation = self._locator.name_of(urn), self._deprecation(siblings)
        return Dataset(urn, name, fields or None, deprecation, tuple(others), labels_at(_TABLE))

    def _deprecation(self, siblings: Siblings) -> Deprecation | None:
        for entity in siblings.values():
            if entity.deprecation.deprecated:
                urn = entity.deprecation.replacement
                replacement = ".".join(self._locator.name_of(urn)) if urn else None
                return Deprecation(entity.deprecation.note or "", replacement)
        return None

    def _labels(self, datasets: Mapping[str, Entity]) -> dict[tuple[str, str], set[str]]:
        """By dataset and folded field path, the names of its tags and terms."""
        fields = {
            (urn, field): field_urn(urn, field.field_path)
            for urn, entity in datasets.items()
            for field in entity.fields_as_ingested_and_edited
        }
        field_entities = load(self._store, set(fields.values()), READ)
        urns = defaultdict(set, {(urn, _TABLE): set(e.label_urns) for urn, e in datasets.items()})
        for (urn, field), own_urn in fields.items():
            for holder in (field, field_entities.get(own_urn)):
                if holder and (label_urns := holder.label_urns):
                    urns[urn, simple(field.field_path).lower()].update(label_urns)
        labels = load(self._store, set().union(*urns.values()), READ)
        names = {urn: label.name for urn, label in labels.items() if label.name}
        # The id counts too: the term `PII.Email` is named just `Email`.
        return {
            column: {*map(id_of, found), *(names[urn] for urn in found if urn in names)}
            for column, found in urns.items()
        }

    def _consumers(self, entities: Mapping[str, Entity]) -> dict[str, Consumer]:
        """By URN. A dbt model and the table that it builds are one consumer."""
        tables = {folded(self._locator.name_of(u)): u for u in sorted(entities) if not is_dbt(u)}
        groups = defaultdict(list)
        for urn, entity in entities.items():
            built = [*entity.siblings.siblings, tables.get(folded(self._locator.name_of(urn)), urn)]
            groups[next(s for s in built if s in entities) if is_dbt(urn) else urn].append(urn)
        consumers: dict[str, Consumer] = {}
        for urn, group in groups.items():
            owners = {id_of(o.owner) for member in group for o in entities[member].ownership.owners}
            name = entities[urn].name or DatasetKey.of(urn).name
            consumer = Consumer(urn, kind_of(urn), name, tuple(sorted(owners)))
            consumers |= dict.fromkeys([urn, *group], consumer)
        return consumers


def _whole_schema(urn: str, entity: Entity) -> tuple[SchemaField, ...]:
    """Given no catalog.json, DataHub's dbt source lists only the documented columns, untyped."""
    fields = entity.schema_metadata.fields
    return () if is_dbt(urn) and not all(field.native_data_type for field in fields) else fields
