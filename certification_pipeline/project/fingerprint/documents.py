"""YAML as the values that JSON can hold, made straight from the parser's events.

PyYAML's nodes and constructors take three times as long, and every file is read in every run.
"""

from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import Any

import yaml

from certification_pipeline import yaml_text
from certification_pipeline.yaml_text import mapping, mappings

Entry = dict[str, Any]

_resolver = yaml.resolver.Resolver()


def load(content: bytes, name: str) -> Entry:
    return mapping(next(iter(_values(yaml_text.events(content, name), {})), None))


def without(entry: Entry, keys: Collection[str]) -> Entry:
    return {key: value for key, value in entry.items() if key not in keys}


def _values(events: Iterator[Any], anchors: dict[str | None, Any]) -> list[Any]:
    """Those up to the end of the collection that is open."""
    values = []
    for event in events:
        match type(event):
            case yaml.ScalarEvent:
                value = _unquoted_scalar(event.value) if event.implicit[0] else event.value
            case yaml.MappingStartEvent:
                value = _merged(_values(events, anchors))
            case yaml.SequenceStartEvent:
                value = _values(events, anchors)
            case yaml.AliasEvent:
                value = anchors.get(event.anchor)
            case yaml.MappingEndEvent | yaml.SequenceEndEvent:
                break
            case _:
                continue
        anchors[event.anchor] = value
        values.append(value)
    return values


@lru_cache(maxsize=4096)
def _unquoted_scalar(text: str) -> Any:
    tag = _resolver.resolve(yaml.ScalarNode, text, (True, False))  # type: ignore[no-untyped-call]
    is_json = tag.endswith((":null", ":bool", ":int", ":float"))
    return yaml_text.construct(yaml.ScalarNode(tag, text), text) if is_json else text


def _merged(keys_and_values: list[Any]) -> Entry:
    own = dict(zip(map(str, keys_and_values[::2]), keys_and_values[1::2], strict=True))
    if (bases := own.pop("<<", None)) is None:
        return own
    return {
        k: v for base in reversed(mappings(bases) or [mapping(bases)]) for k, v in base.items()
    } | own
