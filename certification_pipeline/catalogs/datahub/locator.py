"""From a table's name to the DataHub datasets that stand for it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

from certification_pipeline.catalogs.base import TableName
from certification_pipeline.catalogs.datahub.aspects import READ, Entity
from certification_pipeline.catalogs.datahub.store import Store, load
from certification_pipeline.catalogs.datahub.urns import DBT, DatasetKey, is_dbt
from certification_pipeline.catalogs.names import folded, shard_names
from certification_pipeline.errors import Inconclusive
from certification_pipeline.policy.datahub import DataHubPolicy
from certification_pipeline.reasons import Reason

_PLATFORM_NAMES = {"sqlserver": "mssql", "synapse": "mssql", "tsql": "mssql"}

Siblings = dict[str, Entity]
"""One table's datasets by URN: those with a schema first, and the warehouse's before dbt's."""


class Locator:
    def __init__(
        self, store: Store, platform: str, policy: DataHubPolicy, shards: bool = True
    ) -> None:
        """Without `shards`, `fees_20240101` is never taken for `fees`."""
        self._store = store
        self._env = policy.env
        self._platform = policy.platform or _PLATFORM_NAMES.get(platform, platform)
        self._has_shards = shards and self._platform == "bigquery"
        self._instances = {
            self._platform: policy.platform_instance,
            DBT: policy.dbt_platform_instance,
        }
        self._asked: set[str] = set()
        self._entities: dict[str, Entity] = {}

    def locate(self, names: Collection[TableName]) -> dict[TableName, Siblings]:
        """Ask for the likely URNs, and search only where that misses the warehouse's schema."""
        urns = {name: self._likely_urns(name) for name in names}
        found = self._first_existing(urns)
        if missed := [name for name in names if not _has_own_schema(found.get(name, {}))]:
            found |= self._first_existing({name: self._listed_urns(name) for name in missed})
        if names and not self._entities and not self.tables:
            raise self._nothing_in_scope()
        return found

    def case_twins(self, tables: Mapping[TableName, Siblings]) -> dict[TableName, Siblings]:
        """The datasets that differ only in case from each one found, and may be the same table."""
        twins = {}
        for name, (urn, *_) in tables.items():
            is_certain = self._platform == "bigquery" and self.name_of(urn) == name
            alike = () if is_certain else self.tables.get(folded(self.name_of(urn)), ())
            twins[name] = [other for other in alike if is_dbt(other) == is_dbt(urn)]
        self._load(urn for urns in twins.values() for urn in urns)
        return {
            name: {urn: self._entities[urn] for urn in urns if self._is_ours(urn)}
            for name, urns in twins.items()
        }

    def name_of(self, urn: str) -> TableName:
        key = DatasetKey.of(urn)
        name = key.name
        if (instance := self._instances.get(key.platform)) and _is_under(name, instance):
            name = name[len(instance) + 1 :]
        # A BigQuery project may have a domain, and so dots, in its name.
        return tuple(name.rsplit(".", 2) if ":" in name else name.split(".")[-3:])

    @cached_property
    def tables(self) -> dict[str, list[str]]:
        """By folded name, the URNs of every table in this environment and instance."""
        tables = defaultdict(list)
        for platform, instance in self._instances.items():
            keys = [k for k in self._listing if k.platform == platform and k.env == self._env]
            for key in _in_instance(keys, instance):
                tables[folded(self.name_of(key.urn))].append(key.urn)
        return dict(tables)

    @cached_property
    def _listing(self) -> list[DatasetKey]:
        return sorted(map(DatasetKey.of, self._store.dataset_urns(list(self._instances))))

    def _aliases(self, name: TableName) -> list[TableName]:
        return [name, *shard_names(name)] if self._has_shards else [name]

    def _likely_urns(self, name: TableName) -> list[list[str]]:
        """For each alias, its URNs as written and in lower case."""
        return [
            [
                DatasetKey(platform, spelling, self._env).urn
                for platform, instance in self._instances.items()
                for spelling in _spellings(alias, instance)
            ]
            for alias in self._aliases(name)
        ]

    def _listed_urns(self, name: TableName) -> list[list[str]]:
        return [
            [*likely, *self.tables.get(folded(alias), ())]
            for alias, likely in zip(self._aliases(name), self._likely_urns(name), strict=True)
        ]

    def _first_existing(
        self, urns: Mapping[TableName, list[list[str]]]
    ) -> dict[TableName, Siblings]:
        self._load(urn for groups in urns.values() for group in groups for urn in group)
        self._load([urn for entity in self._entities.values() for urn in entity.siblings.siblings])
        found = {}
        for name, groups in urns.items():
            if existing := [siblings for group in groups if (siblings := self._siblings(group))]:
                found[name] = next(filter(_has_schema, existing), existing[0])
        return found

    def _load(self, urns: Iterable[str]) -> None:
        new = set(urns) - self._asked
        self._entities |= load(self._store, new, READ)
        self._asked |= new

    def _siblings(self, urns: list[str]) -> Siblings:
        ours = [urn for urn in dict.fromkeys(urns) if self._is_ours(urn)]
        # Two tables may differ only in case. The one spelled as written comes first, and is meant.
        twins = [urn for urn in ours if not is_dbt(urn) and self._has_fields(urn)][1:]
        members = [urn for urn in ours if urn not in twins]
        members += [other for urn in members for other in self._entities[urn].siblings.siblings]
        members = [urn for urn in members if urn in self._entities]
        members.sort(key=lambda urn: (not self._has_fields(urn), is_dbt(urn)))
        return {urn: self._entities[urn] for urn in members}

    def _is_ours(self, urn: str) -> bool:
        """It exists, and is no dbt model that is built in another kind of warehouse."""
        if urn not in self._entities:
            return False
        built_in = {DatasetKey.of(s).platform for s in self._entities[urn].siblings.siblings}
        return not is_dbt(urn) or not built_in or self._platform in built_in

    def _has_fields(self, urn: str) -> bool:
        return bool(self._entities[urn].schema_metadata.fields)

    def _nothing_in_scope(self) -> Inconclusive:
        instance = self._instances[self._platform]
        scope = f"{self._env}, instance {instance}" if instance else self._env
        example = f" It has {self._listing[0].urn}." if self._listing else ""
        return Inconclusive(
            Reason.CATALOG_EMPTY,
            f"{self._store.info.source} has no {self._platform} table in {scope}.{example} "
            "Check `platform`, `env` and `platform_instance` under `datahub` in the policy.",
        )


def _has_schema(siblings: Siblings) -> bool:
    return any(entity.schema_metadata.fields for entity in siblings.values())


def _has_own_schema(siblings: Siblings) -> bool:
    return _has_schema({urn: entity for urn, entity in siblings.items() if not is_dbt(urn)})


def _spellings(name: TableName, instance: str | None) -> list[str]:
    prefix = f"{instance}." if instance else ""
    return [prefix + ".".join(name), prefix + folded(name), prefix.lower() + folded(name)]


def _is_under(name: str, instance: str) -> bool:
    return name.lower().startswith(f"{instance.lower()}.")


def _in_instance(keys: list[DatasetKey], instance: str | None) -> list[DatasetKey]:
    if instance:
        return [key for key in keys if _is_under(key.name, instance)]
    by_instance = defaultdict(list)
    for key in keys:
        by_instance["" if ":" in key.name else ".".join(key.name.split(".")[:-3])].append(key)
    return keys if len(by_instance) == 1 else by_instance[""]
