"""A column's name and type, as a person would write them in a model's SQL and contract."""

import re
from collections.abc import Collection, Iterable, Iterator

from sqlglot import Dialect, exp
from sqlglot.dialects import DuckDB

from certification_pipeline.warehouses.base import Field
from certification_pipeline.warehouses.spelling import spelling_of

_BARE_NAME = re.compile(r"[a-z_]\w*", re.ASCII | re.IGNORECASE)
_HOLDS_NO_NAME = re.compile(r"(?!STRUCT|UNION)[\w\s(),<>[\]]+")


def needs_quotes(name: str, dialect: str) -> bool:
    grammar = Dialect.get_or_raise(dialect)
    # sqlglot lists none for PostgreSQL, all of whose words DuckDB reserves too.
    reserved = grammar.generator_class.RESERVED_KEYWORDS or DuckDB.generator_class.RESERVED_KEYWORDS
    is_bare = _BARE_NAME.fullmatch(name) and not grammar.case_sensitive(name)
    return not is_bare or name.lower() in reserved


def contract_types(
    fields: Iterable[Field], opened: Collection[str], dialect: str
) -> dict[str, str]:
    """Each column's `data_type`. The structs in `opened`, named in lower case, get one for each
    `parent.child`, since dbt wants them all once the YAML lists one."""
    flat = (each for field in fields for each in _flattened(field, opened, dialect))
    return {f.name: f.type.lower() if _HOLDS_NO_NAME.fullmatch(f.type) else f.type for f in flat}


def is_struct(field: Field, dialect: str) -> bool:
    """Whether it has fields that a contract puts in the YAML's order."""
    return spelling_of(dialect).nests_columns and field.type.startswith("STRUCT")


def _flattened(field: Field, opened: Collection[str], dialect: str) -> Iterator[Field]:
    has_fields = spelling_of(dialect).nests_columns and "STRUCT" in field.type
    if not (has_fields and field.name.lower() in opened):
        yield field
        return
    kind = exp.DataType.build(field.type, dialect=dialect)
    is_array = kind.is_type("array")
    yield Field(field.name, "array" if is_array else "struct")
    for member in (kind.expressions[0] if is_array else kind).expressions:
        inner = Field(f"{field.name}.{member.name}", member.kind.sql(dialect))
        yield from _flattened(inner, opened, dialect)
