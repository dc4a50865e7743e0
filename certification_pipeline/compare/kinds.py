"""The kinds of value that a warehouse's types hold."""

from enum import Enum, auto
from functools import cache

from sqlglot import exp
from sqlglot.errors import SqlglotError


class Kind(Enum):
    TEXT = auto()
    BOOLEAN = auto()
    INTEGER = auto()
    DECIMAL = auto()
    FLOAT = auto()
    DATE = auto()
    TIME = auto()
    DATETIME = auto()
    INSTANT = auto()
    BYTES = auto()
    JSON = auto()
    NESTED = auto()
    GEOGRAPHY = auto()
    OTHER = auto()


NUMBERS = frozenset({Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT})
DATES = frozenset({Kind.DATE, Kind.DATETIME, Kind.INSTANT})

_TYPE = exp.DataType.Type
_KINDS: dict[object, Kind] = {
    **dict.fromkeys(exp.DataType.TEXT_TYPES, Kind.TEXT),
    **dict.fromkeys(exp.DataType.INTEGER_TYPES - {_TYPE.BIT}, Kind.INTEGER),
    **dict.fromkeys(exp.DataType.FLOAT_TYPES, Kind.FLOAT),
    **dict.fromkeys((_TYPE.DECIMAL, _TYPE.BIGDECIMAL), Kind.DECIMAL),
    **dict.fromkeys((_TYPE.DATETIME, _TYPE.TIMESTAMP, _TYPE.TIMESTAMPNTZ), Kind.DATETIME),
    **dict.fromkeys((_TYPE.TIMESTAMP_S, _TYPE.TIMESTAMP_MS, _TYPE.TIMESTAMP_NS), Kind.DATETIME),
    **dict.fromkeys((_TYPE.BINARY, _TYPE.VARBINARY), Kind.BYTES),
    **dict.fromkeys((_TYPE.ARRAY, _TYPE.STRUCT, _TYPE.MAP, _TYPE.UNION), Kind.NESTED),
    _TYPE.BOOLEAN: Kind.BOOLEAN,
    _TYPE.DATE: Kind.DATE,
    _TYPE.TIME: Kind.TIME,
    _TYPE.TIMESTAMPTZ: Kind.INSTANT,
    **dict.fromkeys((_TYPE.JSON, _TYPE.JSONB), Kind.JSON),
    _TYPE.GEOGRAPHY: Kind.GEOGRAPHY,
}


@cache
def kind_of(data_type: str, dialect: str) -> Kind:
    try:
        return _KINDS.get(exp.DataType.build(data_type, dialect=dialect).this, Kind.OTHER)
    except SqlglotError:
        is_nested = data_type.startswith(("ARRAY", "STRUCT")) or data_type.endswith("[]")
        return Kind.NESTED if is_nested else Kind.OTHER
