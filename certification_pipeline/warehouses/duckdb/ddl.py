"""The statements that build a table, as dbt-duckdb writes them."""

from collections.abc import Iterator, Mapping

from certification_pipeline.warehouses.base import Table
from certification_pipeline.warehouses.contracts import create_with_contract, spelled
from certification_pipeline.warehouses.duckdb.spelling import DIALECT
from certification_pipeline.warehouses.faults import as_list


def build(table: Table) -> list[str]:
    rows = f"FROM (\n{table.sql}\n)"
    if not table.is_cast:
        return [f"CREATE TEMP TABLE {table.name} AS {rows}", *indexes(table)]
    names = ", ".join(spelled(column, DIALECT) for column in table.contract)
    return [create(table), f"INSERT INTO {table.name} SELECT {names} {rows}", *indexes(table)]


def create(table: Table) -> str:
    """The table with no rows."""
    if table.is_cast:
        return create_with_contract(table, DIALECT)
    return f"CREATE TEMP TABLE {table.name} AS FROM (\n{table.sql}\n) LIMIT 0"


def indexes(table: Table) -> Iterator[str]:
    for number, index in enumerate(() if table.is_view else table.config.get("indexes") or ()):
        if isinstance(index, Mapping):
            kind = "UNIQUE INDEX" if index.get("unique") else "INDEX"
            columns = ", ".join(as_list(index.get("columns")))
            yield f"CREATE {kind} {table.name}_{number} ON {table.name} ({columns})"
