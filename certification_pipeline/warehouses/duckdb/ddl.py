"""The statements that build a table, as dbt-duckdb writes them."""

from certification_pipeline.warehouses.base import Table
from certification_pipeline.warehouses.duckdb.text import quoted


def create(table: Table) -> str:
    """An empty table of the contract's columns."""
    columns = (f"{quoted(column.name)} {column.data_type}" for column in table.contract)
    return f"CREATE TEMP TABLE {table.name} ({', '.join(columns)})"


def build(table: Table, *, empty: bool = False) -> list[str]:
    rows = f"FROM (\n{table.sql}\n){' LIMIT 0' if empty else ''}"
    if not table.contract or table.is_view:
        return [f"CREATE TEMP TABLE {table.name} AS {rows}"]
    names = ", ".join(quoted(column.name) for column in table.contract)
    return [create(table), f"INSERT INTO {table.name} SELECT {names} {rows}"]
