"""What dbt-postgres would refuse in a contract or a config."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from certification_pipeline.project.nodes import Column
from certification_pipeline.warehouses import faults
from certification_pipeline.warehouses.base import Fault, Field, QueryError, Table
from certification_pipeline.warehouses.ddl import null_of
from certification_pipeline.warehouses.faults import ROWS, TryQuery, listed, unusable
from certification_pipeline.warehouses.postgres import ddl
from certification_pipeline.warehouses.postgres.connection import Connection
from certification_pipeline.warehouses.postgres.text import DIALECT, quoted

_STRATEGIES = ("append", "delete+insert", "merge", "microbatch")
# dbt compares psycopg2's names for types, which know no length or scale, and lump these together.
_SAME_TO_DBT = {
    **dict.fromkeys(("character varying", "character", "bpchar", "name", '"char"'), "text"),
    "smallint": "integer",
    "real": "double precision",
    "time with time zone": "time without time zone",
}


def promised(contract: Sequence[Column], connection: Connection) -> tuple[Field, ...]:
    nulls = (null_of(ddl.aliased(column), DIALECT) for column in contract)
    return connection.fields(f"SELECT {', '.join(nulls)}")


def as_promised(fields: Sequence[Field], contract: Sequence[Field]) -> tuple[Field, ...]:
    """Each with the contract's type, where dbt takes the two for one."""
    accepted = {(field.name, _to_dbt(field.type)): field for field in contract}
    return tuple(accepted.get((field.name, _to_dbt(field.type)), field) for field in fields)


def find(
    table: Table, fields: Sequence[Field], macros: Collection[str], connection: Connection
) -> list[Fault]:
    nulls = (f"CAST(NULL AS {field.type}) AS {quoted(field.name)}" for field in fields)
    empty = replace(table, name=ROWS, sql=f"SELECT {', '.join(nulls)}")

    def try_query(sql: str) -> None:
        connection.fields(f"WITH {ROWS} AS ({empty.sql}) {sql}")

    def refusal(key: str, *statements: str) -> list[Fault]:
        try:
            with connection.scratch():
                for statement in statements:
                    connection.define(statement)
        except QueryError as error:
            return [Fault(f"PostgreSQL refuses its {key}: {faults.cause(error)}", key)]
        return []

    found = _contract(table, fields, connection)
    if not found and table.is_cast:
        found += refusal("constraints", ddl.create(empty))
    if table.config.get("indexes"):
        bare = replace(empty, contract=())
        statements = ddl.create(bare), *ddl.indexes(bare, only_unique=False)
        found += faults.misshapen_indexes(table.config) or refusal("indexes", *statements)
    found += faults.unknown_materialization(table, "postgres", ("materialized_view",), macros)
    if table.config.get("materialized") == "incremental":
        found += _incremental(table.config, macros, try_query)
    return found


def _contract(table: Table, fields: Sequence[Field], connection: Connection) -> list[Fault]:
    if not table.contract or faults.untyped_columns(table):
        return faults.untyped_columns(table)
    try:
        contract = promised(table.contract, connection)
    except QueryError:
        return faults.refused_columns(table, "PostgreSQL", lambda c: promised([c], connection))
    return list(faults.mismatches(table, contract, as_promised(fields, contract)))


def _to_dbt(data_type: str) -> str:
    bare = re.sub(r"\([-\d,]+\)|(?<=^interval) [a-z ]+", "", data_type)
    element = bare.removesuffix("[]")
    return _SAME_TO_DBT.get(element, element) + bare[len(element) :]


def _incremental(
    config: Mapping[str, Any], macros: Collection[str], try_query: TryQuery
) -> Iterator[Fault]:
    strategy = config.get("incremental_strategy") or "default"
    keys = listed(config.get("unique_key"))
    if strategy == "microbatch" and not keys:
        yield Fault("dbt-postgres needs a `unique_key` under `microbatch`.", "incremental_strategy")
    elif strategy in ("merge", "microbatch"):
        yield from faults.merge_faults(config, try_query)
    elif strategy in ("default", "delete+insert"):
        rows = f"FROM {ROWS} AS DBT_INTERNAL_DEST"
        yield from unusable("unique_key", keys, f"SELECT DISTINCT {{}}\n{rows}".format, try_query)
        conditions = faults.predicates(config) if keys else ()
        where = f"SELECT 1 {rows} WHERE ({{}}\n)".format
        yield from unusable("incremental_predicates", conditions, where, try_query)
    elif strategy != "append":
        yield from faults.strategy_faults(strategy, "postgres", _STRATEGIES, macros)
