"""Which tags, terms and `meta` entries mark PII."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from certification_pipeline.project.nodes import Column, Node

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_A-Za-z]+")
_DENIALS = ("false", "no", "none", "n", "0", "")


@lru_cache(maxsize=4096)
def marks_pii(label: str, pii_labels: tuple[str, ...]) -> bool:
    """`dbt:pii` and `ContainsPII` do. `Non-PII` and `Shipping` do not."""
    return any(
        re.search(rf"(?<! non)(?<! not)(?<! no){re.escape(spelling(wanted))}", spelling(label))
        for wanted in pii_labels
        for spelling in (_camel_words, _plain_words)
        if spelling(wanted).strip()
    )


def _camel_words(text: str) -> str:
    return f" {' '.join(_WORD.findall(text)).lower()} "


def _plain_words(text: str) -> str:
    return _camel_words(text.lower())


def labels_of(column: Column) -> list[str]:
    return [*column.tags, *column.policy_tags, *_asserted(column.meta)]


def labels_of_table(node: Node) -> list[str]:
    return [*node.tags, *_asserted({k: v for k, v in node.meta.items() if k != "owner"})]


def _asserted(meta: Any) -> Iterator[str]:
    """`pii: true` and `classification: pii` say so. `pii: false` and prose do not."""
    if isinstance(meta, Mapping):
        for key, value in meta.items():
            if value and str(value).strip().lower() not in _DENIALS:
                yield str(key)
                yield from _asserted(value)
    elif isinstance(meta, str):
        yield from (item for item in meta.split(",") if len(item.split()) <= 3)
    elif isinstance(meta, Sequence):
        for item in meta:
            yield from _asserted(item)
