"""What a DataHub server and a metadata file can both be asked."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol

from certification_pipeline.catalogs.base import CatalogInfo
from certification_pipeline.catalogs.datahub.aspects import Entity, entity_of
from certification_pipeline.catalogs.datahub.urns import kind_of

Aspects = dict[str, Any]
"""One entity's aspects by name, as JSON."""


class Store(Protocol):
    @property
    def info(self) -> CatalogInfo: ...

    def aspects(self, kind: str, urns: Sequence[str], names: Sequence[str]) -> dict[str, Aspects]:
        """Those aspects of the entities that exist, soft-deleted or not."""

    def dataset_urns(self, platforms: Sequence[str]) -> list[str]:
        """Every dataset of those platforms that is not soft-deleted."""

    def downstream(self, urns: Sequence[str]) -> dict[str, set[str]]:
        """What depends on each, at any depth."""

    def queries(self, urns: Sequence[str]) -> dict[str, list[str]]:
        """The SQL recorded for each dataset."""


def read(
    store: Store, urns: Collection[str], wanted: Mapping[str, Sequence[str]]
) -> dict[str, Aspects]:
    """The entities that exist, of the kinds that `wanted` names, with the aspects that it names."""
    entities: dict[str, Aspects] = {}
    for kind, names in wanted.items():
        entities |= store.aspects(kind, sorted(u for u in urns if kind_of(u) == kind), names)
    return entities


def load(
    store: Store, urns: Collection[str], wanted: Mapping[str, Sequence[str]]
) -> dict[str, Entity]:
    """The same typed, and without the soft-deleted ones."""
    entities = {urn: entity_of(aspects) for urn, aspects in read(store, urns, wanted).items()}
    return {urn: entity for urn, entity in entities.items() if not entity.status.removed}
