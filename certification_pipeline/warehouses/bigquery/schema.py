"""BigQuery's types as text, and a contract as dbt applies it."""

import re
from collections.abc import Iterable, Mapping

from dbt.adapters.bigquery.column import BigQueryColumn, get_nested_column_data_types
from google.cloud.bigquery import SchemaField

from certification_pipeline.warehouses.base import Field, QueryError, Table
from certification_pipeline.warehouses.bigquery.spelling import quoted

_STANDARD_NAMES = {"INTEGER": "INT64", "FLOAT": "FLOAT64", "BOOLEAN": "BOOL"}
_PARAMETERS = re.compile(r"\(\s*\d+\s*(,\s*\d+\s*)?\)")
_ONLY_A_COLUMN = re.compile(r"([\w\s<>,]|`[^`\\\n]+`)+")


def fields(schema: Iterable[SchemaField]) -> tuple[Field, ...]:
    return tuple(Field(field.name, _type(field, by_name=True)) for field in schema)


def declared_type(field: SchemaField) -> str:
    return _type(field, by_name=False)


def _type(field: SchemaField, *, by_name: bool) -> str:
    """dbt matches a struct's fields by name, and BigQuery those inside an array by position."""
    repeated = field.mode == "REPEATED"
    name = _STANDARD_NAMES.get(field.field_type, str(field.field_type))
    if field.fields:
        by_name = by_name and not repeated
        members = [f"{quoted(f.name.lower())} {_type(f, by_name=by_name)}" for f in field.fields]
        name = f"STRUCT<{', '.join(sorted(members) if by_name else members)}>"
    elif field.range_element_type:
        name = f"RANGE<{field.range_element_type.element_type}>"
    return f"ARRAY<{name}>" if repeated else name


def no_rows(schema: Iterable[SchemaField]) -> str:
    """A query that stands in for a temp table of these columns."""
    return nulls({quoted(field.name): declared_type(field) for field in schema})


class Contract:
    """Its top-level columns, with each `parent.child` folded into its parent's type."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._types = self._nested({})
        for name, data_type in self._types.items():
            if not _ONLY_A_COLUMN.fullmatch(_PARAMETERS.sub("", f"{name} {data_type or '?'}")):
                why = f"`{name} {data_type}` is not a column's name and type."
                raise QueryError(why, saw_data=False)

    @property
    def no_rows(self) -> str:
        return nulls({name: _PARAMETERS.sub("", kind) for name, kind in self._types.items()})

    @property
    def definitions(self) -> str:
        """BigQuery enforces no other constraint."""
        required = (c for c in self._table.constraints if c.type == "not_null" and c.on_column)
        types = self._nested({constraint.columns[0]: "NOT NULL" for constraint in required})
        return ", ".join(f"{name} {data_type}" for name, data_type in types.items())

    @property
    def selection(self) -> str:
        """Columns and struct fields in the contract's order, since a table takes them so."""
        select = BigQueryColumn.get_struct_select_expression
        return ", ".join(select(name, data_type) for name, data_type in self._types.items())

    def _nested(self, constraints: dict[str, str]) -> dict[str, str]:
        """dbt quotes a name only if it is told to, so a reserved word is an error."""
        contract = self._table.contract
        has_aliases = (self._table.config.get("contract") or {}).get("alias_types", True)
        translate = BigQueryColumn.translate_type if has_aliases else str
        flat = {
            c.name: {"name": c.name, "data_type": translate(c.data_type or "")} for c in contract
        }
        in_quotes = {column.name for column in contract if column.quoted}
        return {
            quoted(name) if name in in_quotes else name: column["data_type"] or ""
            for name, column in get_nested_column_data_types(flat, constraints).items()
        }


def nulls(types: Mapping[str, str]) -> str:
    return f"SELECT {', '.join(f'CAST(NULL AS {kind}) AS {name}' for name, kind in types.items())}"
