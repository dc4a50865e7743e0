"""The statements that build a table, as dbt-postgres writes them, but empty first."""

from collections.abc import Mapping
from dataclasses import replace

from certification_pipeline.project.nodes import Column
from certification_pipeline.warehouses.base import PREFIX, Table
from certification_pipeline.warehouses.contracts import create_with_contract, spelled
from certification_pipeline.warehouses.faults import as_list
from certification_pipeline.warehouses.postgres.spelling import DIALECT


def create(table: Table) -> str:
    if not table.is_cast:
        return f"CREATE TEMP TABLE {table.name} AS SELECT * {_rows(table)} WITH NO DATA"
    # A key's name is its index's, which two builds of one model in a plan cannot share.
    unnamed = tuple(replace(constraint, name=None) for constraint in table.constraints)
    contract = tuple(map(aliased, table.contract))
    return create_with_contract(replace(table, contract=contract, constraints=unnamed), DIALECT)


def fill(table: Table) -> str:
    if not table.is_cast:
        return f"INSERT INTO {table.name} SELECT * {_rows(table)}"
    names = ", ".join(spelled(column, DIALECT) for column in table.contract)
    return f"INSERT INTO {table.name} ({names}) SELECT {names} {_rows(table)}"


def indexes(table: Table, *, only_unique: bool) -> list[str]:
    given = () if table.config.get("materialized") == "view" else table.config.get("indexes") or ()
    return [
        f"CREATE {'UNIQUE ' if index.get('unique') else ''}INDEX ON {table.name}"
        f" USING {index.get('type') or 'btree'} ({', '.join(as_list(index.get('columns')))})"
        for index in given
        if isinstance(index, Mapping) and (index.get("unique") or not only_unique)
    ]


def aliased(column: Column) -> Column:
    """dbt knows one name for a type that PostgreSQL does not."""
    is_string = (column.data_type or "").lower() == "string"
    return replace(column, data_type="text") if is_string else column


def _rows(table: Table) -> str:
    """In a subquery, the server refuses a CTE that changes data."""
    return f"FROM ({table.sql}\n) AS {PREFIX}rows"
