"""The statements that build a table, as dbt-duckdb writes them."""

from collections.abc import Iterator, Mapping

from certification_pipeline.project.nodes import Column, Constraint
from certification_pipeline.warehouses.base import Table
from certification_pipeline.warehouses.duckdb.text import quoted
from certification_pipeline.warehouses.faults import listed


def build(table: Table) -> list[str]:
    rows = f"FROM (\n{table.sql}\n)"
    if not table.is_cast:
        return [f"CREATE TEMP TABLE {table.name} AS {rows}", *indexes(table)]
    names = ", ".join(map(spelled, table.contract))
    return [create(table), f"INSERT INTO {table.name} SELECT {names} {rows}", *indexes(table)]


def create(table: Table) -> str:
    """The table with no rows. A temp table can have no foreign key into production."""
    if not table.is_cast:
        return f"CREATE TEMP TABLE {table.name} AS FROM (\n{table.sql}\n) LIMIT 0"
    constraints = [each for each in table.constraints if each.type != "foreign_key"]
    lines = []
    for column in table.contract:
        own = (c for c in constraints if c.on_column and c.columns == (column.name,))
        lines.append(" ".join([spelled(column), str(column.data_type), *map(_of_column, own)]))
    lines += filter(None, (_of_table(each) for each in constraints if not each.on_column))
    return f"CREATE TEMP TABLE {table.name} (\n" + ",\n".join(lines) + "\n)"


def indexes(table: Table) -> Iterator[str]:
    for number, index in enumerate(() if table.is_view else table.config.get("indexes") or ()):
        if isinstance(index, Mapping):
            kind = "UNIQUE INDEX" if index.get("unique") else "INDEX"
            columns = ", ".join(listed(index.get("columns")))
            yield f"CREATE {kind} {table.name}_{number} ON {table.name} ({columns})"


def spelled(column: Column) -> str:
    """dbt quotes a name only if it is told to, so a reserved word is an error."""
    return quoted(column.name) if column.quoted else column.name


def _of_column(constraint: Constraint) -> str:
    expression = constraint.expression or ""
    if constraint.type == "check":
        return expression and f"CHECK ({expression})"
    return expression if constraint.type == "custom" else f"{_keyword(constraint)} {expression}"


def _of_table(constraint: Constraint) -> str:
    """dbt writes nothing for a `not_null` that is not on a column."""
    text = "" if constraint.type == "not_null" else _of_column(constraint)
    if constraint.type in ("unique", "primary_key"):
        text += f"({', '.join(map(quoted, constraint.columns))})"
    return f"CONSTRAINT {constraint.name} {text}" if text and constraint.name else text


def _keyword(constraint: Constraint) -> str:
    return constraint.type.upper().replace("_", " ")
