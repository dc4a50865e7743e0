"""A contract's columns and constraints, as dbt's own macros write them into CREATE TABLE."""

from collections.abc import Callable

from certification_pipeline.project.nodes import Column, Constraint
from certification_pipeline.sql.queries import quoted
from certification_pipeline.warehouses.base import Table


def create_with_contract(table: Table, dialect: str) -> str:
    """Without its foreign keys, since a temp table can have none into production."""
    spellings = {column.name: spelled(column, dialect) for column in table.contract}
    constraints = [each for each in table.constraints if each.type != "foreign_key"]
    lines = []
    for column in table.contract:
        own = (c for c in constraints if c.on_column and c.columns == (column.name,))
        lines.append(
            " ".join([spellings[column.name], str(column.data_type), *map(_of_column, own)])
        )
    lines += (
        _of_table(each, lambda name: spellings.get(name, name))
        for each in constraints
        if not each.on_column
    )
    return f"CREATE TEMP TABLE {table.name} (\n" + ",\n".join(filter(None, lines)) + "\n)"


def spelled(column: Column, dialect: str) -> str:
    """dbt quotes a name only if it is told to, so a reserved word is an error."""
    return quoted(column.name, dialect) if column.quoted else column.name


def null_of(column: Column, dialect: str) -> str:
    return f"CAST(NULL AS {column.data_type}) AS {spelled(column, dialect)}"


def _of_column(constraint: Constraint) -> str:
    expression = constraint.expression or ""
    if constraint.type == "check":
        return expression and f"CHECK ({expression})"
    keyword = constraint.type.upper().replace("_", " ")
    return expression if constraint.type == "custom" else f"{keyword} {expression}"


def _of_table(constraint: Constraint, spell: Callable[[str], str]) -> str:
    """dbt writes nothing for a `not_null` that is not on a column."""
    text = "" if constraint.type == "not_null" else _of_column(constraint)
    if constraint.type in ("unique", "primary_key"):
        text += f"({', '.join(map(spell, constraint.columns))})"
    return f"CONSTRAINT {constraint.name} {text}" if text and constraint.name else text
