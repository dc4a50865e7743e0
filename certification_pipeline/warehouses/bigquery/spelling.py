"""How BigQuery spells the sandbox's own SQL."""

from certification_pipeline.warehouses.spelling import Spelling

DIALECT = "bigquery"

SPELLING = Spelling(
    dialect=DIALECT,
    text="STRING",
    float="FLOAT64",
    datetime="DATETIME",
    wide_integer="NUMERIC",
    wall_clock="DATETIME({0}, {zone})",
    day_number="DATE_DIFF({0}, DATE '1970-01-01', DAY)",
    hash="CAST(REGEXP_REPLACE(TO_HEX(MD5({0})), '^(..)(..)(..)(..)(..)(..)(..).+',"
    r" r'0x\7\6\5\4\3\2\1') AS INT64)",
    joins="IFNULL('=' || CAST({0} AS STRING), '') = IFNULL('=' || CAST({1} AS STRING), '')",
    as_text={
        "BYTES": "TO_HEX({0})",
        "JSON": "IF({0} IS NULL, NULL, TO_JSON_STRING({0}))",
        "NESTED": "IF({0} IS NULL, NULL, TO_JSON_STRING({0}))",
        "GEOGRAPHY": "ST_ASTEXT({0})",
    },
    allows_any_name=False,
    nests_columns=True,
    wraps_views=False,
)
quoted = SPELLING.quoted
