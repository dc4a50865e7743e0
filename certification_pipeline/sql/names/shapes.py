"""From a type to the shape of its values."""

import re
from functools import lru_cache

from sqlglot import exp
from sqlglot.errors import SqlglotError

from certification_pipeline.sql.names.values import (
    SCALAR,
    UNNAMED,
    Column,
    Name,
    Row,
    Value,
    struct_of,
)

_SCALAR = re.compile(
    r"(u?(tiny|small|big|huge)?int(eger|\d+)?|(big)?(numeric|decimal)|number|float\d*|real"
    r"|double( precision)?|bool(ean)?|string|text|n?(var)?char(acter( varying)?)?|bytes"
    r"|(var)?binary|date|(date)?time(stamp)?[\w ]*|uuid|geography)(\([\d, ]*\))?(\[\])*",
    re.IGNORECASE,
)
_JSON = Value(kind="json")
_UNKNOWN = Value()


@lru_cache(maxsize=4096)
def shape_of_text(native_type: str, dialect: str) -> Value:
    if _SCALAR.fullmatch(native_type):
        return SCALAR
    try:
        return shape_of(exp.DataType.build(native_type, dialect=dialect))
    except (SqlglotError, ValueError, RecursionError):
        return _UNKNOWN


def shape_of(data_type: exp.Expr | None) -> Value:
    if not isinstance(data_type, exp.DataType) or not isinstance(data_type.this, exp.DType):
        return _UNKNOWN
    name, members = data_type.this.name, data_type.expressions
    if name in ("ARRAY", "LIST") and members:
        return shape_of(members[0])
    if name == "STRUCT" and members:
        return struct_of(Row([_field(member) for member in members]))
    if name in ("JSON", "JSONB", "VARIANT"):
        return _JSON
    return SCALAR if _SCALAR.fullmatch(name) else _UNKNOWN


def _field(member: exp.Expr) -> Column:
    if isinstance(member, exp.ColumnDef):
        return Column(Name.loose(member.name), shape_of(member.args.get("kind")))
    return Column(UNNAMED, shape_of(member))


def cast(value: Value, shape: Value) -> Value:
    """The value in another type. A struct's fields keep their own lineage where they line up."""
    if not shape.fields:
        return Value((value,), shape.kind, is_copy=True)
    wanted = shape.fields.columns
    given = value.fields.columns if value.fields else ()
    parts = [column.value for column in given] if len(given) == len(wanted) else None
    return struct_of(
        Row(
            [
                Column(column.name, cast(parts[index] if parts else value, column.value))
                for index, column in enumerate(wanted)
            ]
        )
    )
