"""What every catalog makes of a table's name, and of a column's."""

import re
from collections.abc import Collection

from certification_pipeline.catalogs.base import TableName

_SHARD = re.compile(r"(?P<base>.*?[^_])_?(?:(?<!\d)\d{8}|(?<!\d)\d{0,8}\*)")


def shard_names(name: TableName) -> list[TableName]:
    """What catalogs call the BigQuery table that a dated shard or a wildcard belongs to."""
    if not (shard := _SHARD.fullmatch(name[-1])):
        return []
    return [(*name[:-1], shard["base"] + suffix) for suffix in ("", "_yyyymmdd", "_*", "*")]


def folded(name: TableName) -> str:
    return ".".join(name).lower()


def field_path(dotted: str, columns: Collection[str]) -> tuple[str, ...]:
    """`a.b` is a field of `a` where there is such a column, and otherwise a name with a dot."""
    parts = tuple(dotted.split("."))
    return parts if parts[0] in columns else (dotted,)
