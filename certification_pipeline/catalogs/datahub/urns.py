"""URNs as text. The SDK's classes for them take half a second to import."""

import re
from typing import NamedTuple, Self

DBT = "dbt"

_DATASET = re.compile(r"urn:li:dataset:\(urn:li:dataPlatform:([^,]+),(.+),(\w+)\)")
_ESCAPES = str.maketrans({",": "%2C", "(": "%28", ")": "%29"})


class DatasetKey(NamedTuple):
    platform: str
    name: str
    """With its platform instance in front, if it has one."""
    env: str

    @classmethod
    def of(cls, urn: str) -> Self:
        parts = _DATASET.fullmatch(urn)
        return cls(*parts.groups()) if parts else cls("", urn, "")

    @property
    def urn(self) -> str:
        platform = f"urn:li:dataPlatform:{self.platform}"
        return f"urn:li:dataset:({platform},{_escaped(self.name)},{self.env})"


def field_urn(dataset: str, path: str) -> str:
    return f"urn:li:schemaField:({dataset},{_escaped(path)})"


def is_dbt(urn: str) -> bool:
    return urn.startswith(f"urn:li:dataset:(urn:li:dataPlatform:{DBT},")


def kind_of(urn: str) -> str:
    return urn.removeprefix("urn:li:").partition(":")[0]


def id_of(urn: str) -> str:
    return urn.split(":", 3)[-1]


def _escaped(text: str) -> str:
    return text.translate(_ESCAPES)
