"""Holds a temp table to its foreign keys, as the warehouse holds a stored one."""

import re
from collections.abc import Callable, Sequence

from certification_pipeline.project.nodes import Constraint, column_list
from certification_pipeline.sql.queries import quoted
from certification_pipeline.warehouses.base import QueryError, Table, building

KeysOf = Callable[[str], Sequence[tuple[bool, Sequence[str]]]]
"""A table's unique keys: whether each is the primary one, and its columns."""


def require_kept(
    table: Table, dialect: str, keys_of: KeysOf, query: Callable[[str], Sequence[object]]
) -> None:
    spellings = {c.name.lower(): quoted(c.name, dialect) for c in table.contract if c.quoted}
    for constraint in table.constraints if table.is_cast else ():
        if constraint.type != "foreign_key" or not (target := _target(constraint)):
            continue
        name, columns = target
        about = f"The foreign key ({', '.join(constraint.columns)})"
        with building(table, "constraint"):
            key = _key_among(keys_of(name), columns)
            if len(key) != len(constraint.columns):
                why = f"{about} points at no primary key or unique constraint of {name}."
                raise QueryError(why, saw_data=False)
            ours = [f"ours.{spellings.get(each.lower(), each)}" for each in constraint.columns]
            same = (f"{a} = theirs.{quoted(b, dialect)}" for a, b in zip(ours, key, strict=True))
            if query(
                f"SELECT 1 FROM {table.name} AS ours"
                f" WHERE {' AND '.join(f'{each} IS NOT NULL' for each in ours)} AND NOT EXISTS"
                f" (SELECT 1 FROM {name} AS theirs WHERE {' AND '.join(same)}) LIMIT 1"
            ):
                raise QueryError(f"{about} has values that {name} lacks.", saw_data=False)


def _target(constraint: Constraint) -> tuple[str, tuple[str, ...]] | None:
    if constraint.to and constraint.to_columns:
        return constraint.to, constraint.to_columns
    written = re.fullmatch(r"(?s)\s*(.+?)\s*(?:\((.*)\))?\s*", constraint.expression or "")
    return (written[1], column_list(written[2])) if written else None


def _key_among(keys: Sequence[tuple[bool, Sequence[str]]], columns: Sequence[str]) -> Sequence[str]:
    """The columns, as the table spells them, if they are a key. With none, its primary key."""
    for is_primary, key in keys:
        names = {name.lower(): name for name in key}
        if columns and names.keys() == {column.lower() for column in columns}:
            return [names[column.lower()] for column in columns]
        if is_primary and not columns:
            return key
    return ()
