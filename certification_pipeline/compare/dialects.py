"""All that differs between warehouses: the kinds of their types, and a few spellings."""

from collections.abc import Mapping
from dataclasses import dataclass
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
    _TYPE.JSON: Kind.JSON,
    _TYPE.GEOGRAPHY: Kind.GEOGRAPHY,
}


@cache
def kind_of(data_type: str, dialect: str) -> Kind:
    try:
        return _KINDS.get(exp.DataType.build(data_type, dialect=dialect).this, Kind.OTHER)
    except SqlglotError:
        return Kind.NESTED if data_type.startswith(("ARRAY", "STRUCT")) else Kind.OTHER


@dataclass(frozen=True)
class Spelling:
    """Names of types, and templates for `str.format`."""

    text: str
    float: str
    datetime: str
    wide_integer: str
    """Holds any sum of 64-bit integers."""
    wall_clock: str
    """An instant as a date and time in a zone."""
    hash: str
    """The first 7 bytes of a text's MD5, as a little-endian integer."""
    joins: str
    """Whether two values are equal, or both NULL, in a form that a FULL JOIN takes."""
    as_text: Mapping[Kind, str]
    """Where a cast is refused, or is not the stated text form."""


SPELLINGS = {
    "duckdb": Spelling(
        text="VARCHAR",
        float="DOUBLE",
        datetime="TIMESTAMP",
        wide_integer="HUGEINT",
        wall_clock="TIMEZONE({zone}, {0})",
        hash="CAST(MD5_NUMBER({0}) & CAST(72057594037927935 AS UHUGEINT) AS BIGINT)",
        joins="{0} IS NOT DISTINCT FROM {1}",
        as_text={
            # A type with no digit before the point gives `.5`.
            Kind.DECIMAL: r"REGEXP_REPLACE(CAST({0} AS VARCHAR), '^(-?)\.', '\10.')",
            Kind.BYTES: "LOWER(HEX({0}))",
            Kind.JSON: "CAST(JSON_NORMALIZE({0}) AS VARCHAR)",
            Kind.NESTED: "CAST(TO_JSON({0}) AS VARCHAR)",
        },
    ),
    "bigquery": Spelling(
        text="STRING",
        float="FLOAT64",
        datetime="DATETIME",
        wide_integer="NUMERIC",
        wall_clock="DATETIME({0}, {zone})",
        hash="CAST(REGEXP_REPLACE(TO_HEX(MD5({0})), '^(..)(..)(..)(..)(..)(..)(..).+',"
        r" r'0x\7\6\5\4\3\2\1') AS INT64)",
        joins="IFNULL('=' || CAST({0} AS STRING), '') = IFNULL('=' || CAST({1} AS STRING), '')",
        as_text={
            Kind.BYTES: "TO_HEX({0})",
            Kind.JSON: "IF({0} IS NULL, NULL, TO_JSON_STRING({0}))",
            Kind.NESTED: "IF({0} IS NULL, NULL, TO_JSON_STRING({0}))",
            Kind.GEOGRAPHY: "ST_ASTEXT({0})",
        },
    ),
}
