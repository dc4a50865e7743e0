"""BigQuery's types as text, and a contract as dbt applies it."""

import re
from collections.abc import Iterable, Sequence

from dbt.adapters.bigquery.column import BigQueryColumn, get_nested_column_data_types
from google.cloud.bigquery import SchemaField

from certification_pipeline.project.nodes import Column
from certification_pipeline.warehouses.base import Field, QueryError
from certification_pipeline.warehouses.bigquery.text import quoted

_STANDARD_NAMES = {"INTEGER": "INT64", "FLOAT": "FLOAT64", "BOOLEAN": "BOOL"}
_PARAMETERS = re.compile(r"\(\s*\d+\s*(,\s*\d+\s*)?\)")
_ONLY_A_TYPE = re.compile(r"([\w\s<>,]|`[\w -]+`)+")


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


class Contract:
    """Its top-level columns, with each `parent.child` folded into its parent's type."""

    def __init__(self, columns: Sequence[Column]) -> None:
        flat = {
            c.name: {"name": c.name, "data_type": BigQueryColumn.translate_type(c.data_type or "")}
            for c in columns
        }
        self._types = {}
        for name, column in get_nested_column_data_types(flat).items():
            data_type = column["data_type"] or ""
            if not _ONLY_A_TYPE.fullmatch(_PARAMETERS.sub("", data_type)):
                raise QueryError(f"`{name}` has no valid type: `{data_type}`.", saw_data=False)
            self._types[quoted(name)] = data_type

    @property
    def empty_query(self) -> str:
        casts = (
            f"CAST(NULL AS {_PARAMETERS.sub('', data_type)}) AS {name}"  # a cast takes no precision
            for name, data_type in self._types.items()
        )
        return f"SELECT {', '.join(casts)}"

    @property
    def definitions(self) -> str:
        return ", ".join(f"{name} {data_type}" for name, data_type in self._types.items())

    @property
    def selection(self) -> str:
        """Columns and struct fields in the contract's order, since a table takes them so."""
        select = BigQueryColumn.get_struct_select_expression
        return ", ".join(select(name, data_type) for name, data_type in self._types.items())
