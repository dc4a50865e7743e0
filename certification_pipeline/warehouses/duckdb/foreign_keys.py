"""Holds a temp table to its foreign keys, as DuckDB holds a stored one."""

import re

from sqlglot import exp
from sqlglot.errors import SqlglotError

from certification_pipeline.project.nodes import Constraint, column_list
from certification_pipeline.warehouses.base import QueryError, Table
from certification_pipeline.warehouses.duckdb.connection import Connection
from certification_pipeline.warehouses.duckdb.text import DIALECT, quoted, string


def require_kept(table: Table, connection: Connection) -> None:
    for constraint in table.constraints if table.is_cast else ():
        if constraint.type == "foreign_key" and (target := _target(constraint)):
            name, columns = target
            about = f"The foreign key ({', '.join(constraint.columns)})"
            key = _key_of(name, columns, connection)
            if len(key) != len(constraint.columns):
                why = f"{about} points at no primary key or unique constraint of {name}."
                raise QueryError(why, saw_data=False)
            ours = [f"ours.{quoted(column)}" for column in constraint.columns]
            same = (f"{a} = theirs.{quoted(b)}" for a, b in zip(ours, key, strict=True))
            if connection.query(
                f"SELECT 1 FROM {table.name} AS ours ANTI JOIN {name} AS theirs"
                f" ON {' AND '.join(same)} WHERE {' AND '.join(f'{a} IS NOT NULL' for a in ours)}"
                " LIMIT 1"
            ):
                raise QueryError(f"{about} has values that {name} lacks.", saw_data=False)


def _target(constraint: Constraint) -> tuple[str, tuple[str, ...]] | None:
    if constraint.to and constraint.to_columns:
        return constraint.to, constraint.to_columns
    written = re.fullmatch(r"(?s)\s*(.+?)\s*(?:\((.*)\))?\s*", constraint.expression or "")
    return (written[1], column_list(written[2])) if written else None


def _key_of(name: str, columns: tuple[str, ...], connection: Connection) -> tuple[str, ...]:
    """The columns if they are a key of that table, or its primary key if there are none."""
    try:
        table = exp.to_table(name, dialect=DIALECT)
    except SqlglotError:
        return ()
    keys = connection.query(
        "SELECT constraint_type AS type, constraint_column_names AS names FROM duckdb_constraints()"
        " WHERE type IN ('PRIMARY KEY', 'UNIQUE')"
        f" AND lower(table_name) = lower({string(table.name)})"
        f" AND lower({string(table.db)}) IN ('', lower(schema_name))"
    )
    for key in keys:
        if not columns and key["type"] == "PRIMARY KEY":
            return tuple(key["names"])
        if list(map(str.lower, key["names"])) == list(map(str.lower, columns)):
            return columns
    return ()
