"""DataHub's JSON patches, whose paths name a list's items by key and not by position."""

from collections.abc import Mapping, Sequence
from typing import Any

_ITEM_KEYS = {
    "tags": "tag",
    "terms": "urn",
    "owners": "owner",
    "upstreams": "dataset",
    "editableSchemaFieldInfo": "fieldPath",
    "inputEdges": "destinationUrn",
    "chartEdges": "destinationUrn",
    "datasetEdges": "destinationUrn",
    "dashboards": "destinationUrn",
    "inputDatasetEdges": "destinationUrn",
    "outputDatasetEdges": "destinationUrn",
}


def apply_patch(aspect: dict[str, Any], patch: Sequence[Any] | Mapping[str, Any]) -> None:
    """Change `aspect` in place. Lists that nothing here reads are left as they are."""
    for change in patch["patch"] if isinstance(patch, Mapping) else patch:
        path = [p.replace("~1", "/").replace("~0", "~") for p in change["path"].split("/")[1:]]
        _apply(aspect, path, None if change["op"] == "remove" else change["value"])


def _apply(record: dict[str, Any], path: list[str], value: Any) -> None:
    name, *rest = path
    if not rest and value is None:
        record.pop(name, None)
    elif not rest:
        record[name] = value
    elif name == "editableSchemaFieldInfo" and rest[1:]:
        fields = record.setdefault(name, [])
        field = next((field for field in fields if field["fieldPath"] == rest[0]), None)
        if field is None:
            fields.append(field := {"fieldPath": rest[0]})
        _apply(field, rest[1:], value)
    elif key := _ITEM_KEYS.get(name):
        others = [item for item in record.get(name) or () if item[key] not in rest]
        record[name] = others if value is None else [*others, value]
    elif name in ("globalTags", "glossaryTerms"):
        record[name] = record.get(name) or {}
        _apply(record[name], rest, value)
