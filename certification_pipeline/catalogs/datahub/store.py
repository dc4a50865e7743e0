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


def load(
    store: Store, urns: Collection[str], wanted: Mapping[str, Sequence[str]]
) -> dict[str, Entity]:
    """The entities that exist and are not soft-deleted, of the kinds that `wanted` names."""
    entities = {}
    for kind, names in wanted.items():
        if of_kind := sorted(urn for urn in urns if kind_of(urn) == kind):
            found = store.aspects(kind, of_kind, names)
            entities |= {urn: entity_of(aspects) for urn, aspects in found.items()}
    return {urn: entity for urn, entity in entities.items() if not entity.status.removed}
