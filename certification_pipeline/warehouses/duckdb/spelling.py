"""How DuckDB spells the sandbox's own SQL."""

from certification_pipeline.warehouses.spelling import Spelling

DIALECT = "duckdb"

SPELLING = Spelling(
    dialect=DIALECT,
    text="VARCHAR",
    float="DOUBLE",
    datetime="TIMESTAMP",
    wide_integer="HUGEINT",
    wall_clock="TIMEZONE({zone}, {0})",
    day_number="DATE_DIFF('DAY', DATE '1970-01-01', {0})",
    hash="CAST(MD5_NUMBER({0}) & CAST(72057594037927935 AS UHUGEINT) AS BIGINT)",
    joins="{0} IS NOT DISTINCT FROM {1}",
    as_text={
        # A type with no digit before the point gives `.5`.
        "DECIMAL": r"REGEXP_REPLACE(CAST({0} AS VARCHAR), '^(-?)\.', '\10.')",
        "BYTES": "LOWER(HEX({0}))",
        "JSON": "CAST(JSON_NORMALIZE({0}) AS VARCHAR)",
        "NESTED": "CAST(TO_JSON({0}) AS VARCHAR)",
    },
    keeps_ctes=True,
)
quoted, string = SPELLING.quoted, SPELLING.string
