"""The parts of DataHub's aspects that are read, typed once for both stores."""

from collections.abc import Mapping
from typing import Any

import msgspec

READ: Mapping[str, tuple[str, ...]] = {
    # A URN with none of the aspects asked for is left out of the answer, hence the keys.
    "dataset": (
        "datasetKey",
        "status",
        "siblings",
        "schemaMetadata",
        "editableSchemaMetadata",
        "deprecation",
        "globalTags",
        "glossaryTerms",
    ),
    "schemaField": ("globalTags", "glossaryTerms"),
    "tag": ("tagProperties",),
    "glossaryTerm": ("glossaryTermInfo",),
}
"""By kind of entity, the aspects that describe a table."""

CONSUMERS: Mapping[str, tuple[str, ...]] = {
    "dataset": ("datasetKey", "status", "siblings", "ownership"),
    "chart": ("chartKey", "status", "chartInfo", "ownership"),
    "dashboard": ("dashboardKey", "status", "dashboardInfo", "ownership"),
}
"""By kind of entity, the aspects that describe a consumer."""


class _Aspect(msgspec.Struct, rename="camel", frozen=True):
    pass


class _Tag(_Aspect, frozen=True):
    tag: str


class _Tags(_Aspect, frozen=True):
    tags: tuple[_Tag, ...] = ()


class _Term(_Aspect, frozen=True):
    urn: str


class _Terms(_Aspect, frozen=True):
    terms: tuple[_Term, ...] = ()


class Labelled(_Aspect, frozen=True):
    global_tags: _Tags | None = None
    glossary_terms: _Terms | None = None

    @property
    def label_urns(self) -> list[str]:
        tags = self.global_tags.tags if self.global_tags else ()
        terms = self.glossary_terms.terms if self.glossary_terms else ()
        return [tag.tag for tag in tags] + [term.urn for term in terms]


class SchemaField(Labelled, frozen=True, kw_only=True):
    field_path: str
    native_data_type: str = ""


class _Schema(_Aspect, frozen=True):
    fields: tuple[SchemaField, ...] = ()


class _EditedSchema(_Aspect, frozen=True):
    editable_schema_field_info: tuple[SchemaField, ...] = ()


class _Status(_Aspect, frozen=True):
    removed: bool = False


class _Siblings(_Aspect, frozen=True):
    siblings: tuple[str, ...] = ()


class _Deprecation(_Aspect, frozen=True):
    deprecated: bool = False
    note: str | None = None
    replacement: str | None = None


class _Owner(_Aspect, frozen=True):
    owner: str


class _Ownership(_Aspect, frozen=True):
    owners: tuple[_Owner, ...] = ()


class _Named(_Aspect, frozen=True):
    name: str | None = None
    title: str | None = None


class Entity(Labelled, frozen=True):
    status: _Status = _Status()
    siblings: _Siblings = _Siblings()
    schema_metadata: _Schema = _Schema()
    editable_schema_metadata: _EditedSchema = _EditedSchema()
    deprecation: _Deprecation = _Deprecation()
    ownership: _Ownership = _Ownership()
    tag_properties: _Named | None = None
    glossary_term_info: _Named | None = None
    chart_info: _Named | None = None
    dashboard_info: _Named | None = None

    @property
    def fields_as_ingested_and_edited(self) -> tuple[SchemaField, ...]:
        edited = self.editable_schema_metadata.editable_schema_field_info
        return self.schema_metadata.fields + edited

    @property
    def name(self) -> str | None:
        info = self.tag_properties or self.glossary_term_info
        info = info or self.chart_info or self.dashboard_info
        return info.name or info.title if info else None


def entity_of(aspects: Mapping[str, Any]) -> Entity:
    return msgspec.convert(aspects, Entity)
