"""How PostgreSQL spells the sandbox's own SQL."""

from certification_pipeline.warehouses.spelling import Spelling

DIALECT = "postgres"

JSON_TEXT = "pg_temp.certify__json"
CREATE_JSON_TEXT = f"""\
CREATE OR REPLACE FUNCTION {JSON_TEXT}(document jsonb) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT AS $$ BEGIN
CASE jsonb_typeof(document)
WHEN 'object' THEN RETURN (
  SELECT concat('{{', string_agg(to_json(key)::text || ':' || {JSON_TEXT}(value), ','
    ORDER BY key COLLATE "C"), '}}') FROM jsonb_each(document));
WHEN 'array' THEN RETURN (
  SELECT concat('[', string_agg({JSON_TEXT}(value), ',' ORDER BY ordinality), ']')
  FROM jsonb_array_elements(document) WITH ORDINALITY);
WHEN 'number' THEN RETURN trim_scale(document::numeric);
ELSE RETURN document;
END CASE; END $$"""
"""PostgreSQL's own text of a `jsonb` has spaces, and puts short keys first."""

_LITTLE_ENDIAN = " | ".join(f"(GET_BYTE(md5, {at})::int8 << {8 * at})" for at in range(7))

SPELLING = Spelling(
    dialect=DIALECT,
    text="TEXT",
    float="DOUBLE PRECISION",
    datetime="TIMESTAMP",
    wide_integer="BIGINT",  # whose SUM is a NUMERIC
    wall_clock="TIMEZONE({zone}, {0})",
    day_number="FLOOR(EXTRACT(EPOCH FROM {0}) / 86400)",
    # TEXTSEND gives the text in the connection's encoding, which is always UTF-8.
    hash=f"(SELECT {_LITTLE_ENDIAN}"
    " FROM (SELECT DECODE(MD5(TEXTSEND({0})), 'hex') AS md5 OFFSET 0) AS certify__hash)",
    joins="ARRAY[{0}] = ARRAY[{1}]",
    as_text={
        "BYTES": "ENCODE({0}, 'hex')",
        "JSON": f"{JSON_TEXT}(TO_JSONB({{0}}))",
        "NESTED": f"{JSON_TEXT}(TO_JSONB({{0}}))",
    },
    trimmed_decimal="CAST(TRIM_SCALE({0}) AS TEXT)",
    keeps_ctes=True,
    once=" OFFSET 0",
)
quoted, string = SPELLING.quoted, SPELLING.string
