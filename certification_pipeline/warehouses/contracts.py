"""A contract: the DDL that dbt writes for it, what dbt refuses in it, and its foreign keys."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

from certification_pipeline.project.nodes import Column, Constraint, column_list
from certification_pipeline.sql.queries import quoted
from certification_pipeline.warehouses.base import Fault, Field, QueryError, Table, building
from certification_pipeline.warehouses.faults import cause

KeysOf = Callable[[str], Sequence[tuple[bool, Sequence[str]]]]
"""A table's unique keys: whether each is the primary one, and its columns."""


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


def nulls(contract: Iterable[Column], dialect: str) -> str:
    """A query that returns the contract's columns."""
    casts = (f"CAST(NULL AS {each.data_type}) AS {spelled(each, dialect)}" for each in contract)
    return f"SELECT {', '.join(casts)}"


def contract_faults(
    table: Table,
    product: str,
    describe: Callable[[Sequence[Column]], Sequence[Field]],
    returned: Callable[[Sequence[Field]], Sequence[Field]],
) -> list[Fault]:
    """`returned` gives the query's fields in the form in which dbt compares them with these."""
    if not table.contract or untyped_columns(table):
        return untyped_columns(table)
    with suppress(QueryError):
        promised = describe(table.contract)
        return list(mismatches(table, promised, returned(promised)))
    refused = []
    for column in table.contract:
        try:
            describe([column])
        except QueryError as error:
            message = f"{product} refuses the name or the type of `{column.name}`: {cause(error)}"
            refused.append(Fault(message, "contract", column.name))
    return refused


def untyped_columns(table: Table) -> list[Fault]:
    parents = {column.name.rpartition(".")[0] for column in table.contract}
    return [
        _mismatch(column.name, "has no type in the contract.")
        for column in table.contract
        if not column.data_type and column.name not in parents
    ]


def mismatches(table: Table, promised: Sequence[Field], real: Sequence[Field]) -> Iterator[Fault]:
    """dbt compares names by their exact case, and types by the warehouse's own text for them."""
    contract = {field.name: field.type for field in promised}
    returned = {field.name: field.type for field in real}
    for name in contract | returned:
        if name not in returned:
            yield _mismatch(name, "is in the contract, and the SQL does not return it.")
        elif name in contract:
            if returned[name] != contract[name]:
                yield _mismatch(name, f"is {returned[name]}. The contract says {contract[name]}.")
        elif (first := re.sub(r"_\d+$", "", name)) in contract and name not in table.sql:
            yield _mismatch(first, "is returned twice.")  # the warehouse numbered the second
        else:
            yield _mismatch(name, "is returned by the SQL, and is not in the contract.")


def require_foreign_keys(
    table: Table, dialect: str, keys_of: KeysOf, query: Callable[[str], Sequence[object]]
) -> None:
    """Holds a temp table to them, as the warehouse holds a stored one."""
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


def _mismatch(column: str, problem: str) -> Fault:
    return Fault(f"`{column}` {problem}", "contract", column)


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
