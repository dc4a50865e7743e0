"""The tables that the name resolution tests read, for the gate and for the engines."""

from functools import cache

import duckdb

from certification_pipeline_tests.fakes.datahub import table
from certification_pipeline_tests.gates.catalog.checking import catalog_of, check

GOOGLESQL = {
    "t": {
        "id": "INT64",
        "name": "STRING",
        "s": "STRUCT<x INT64, y INT64, deep STRUCT<z INT64>>",
        "items": "ARRAY<STRUCT<k STRING, v INT64>>",
        "tags": "ARRAY<STRING>",
        "doc": "JSON",
    },
    "u": {"id": "INT64", "amount": "INT64"},
}
STANDARD = {
    "t": GOOGLESQL["t"]
    | {
        "id": "BIGINT",
        "name": "TEXT",
        "s": "STRUCT(x INT, y INT, deep STRUCT(z INT))",
        "items": "STRUCT(k TEXT, v INT)[]",
        "tags": "TEXT[]",
    },
    "u": {"id": "BIGINT", "amount": "BIGINT"},
    "mixed": {"CamelCase": "INT", "UPPER": "INT"},
}


def checked(sql, dialect):
    return check(sql, _catalog(dialect), dialect, ("p", "d"))


@cache
def _catalog(dialect):
    records = []
    for name, columns in (GOOGLESQL if dialect == "bigquery" else STANDARD).items():
        records += table(f"p.d.{name}", list(columns), dialect)
        for field in records[-1]["aspect"]["json"]["fields"]:
            field["nativeDataType"] = columns[field["fieldPath"]]
    return catalog_of(records, dialect)


def duckdb_with_tables():
    connection = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
    connection.execute("attach ':memory:' as p; create schema p.d; use p.d")
    for name, columns in STANDARD.items():
        definitions = ", ".join(f'"{column}" {kind}' for column, kind in columns.items())
        connection.execute(f"create table {name} ({definitions})")
    return connection
