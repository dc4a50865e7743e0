"""What dbt-postgres would refuse in a contract or a config."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from certification_pipeline.project.nodes import Column
from certification_pipeline.warehouses import contracts, faults
from certification_pipeline.warehouses.base import Fault, Field, QueryError, Table
from certification_pipeline.warehouses.faults import ROWS, TryQuery, as_list, unusable
from certification_pipeline.warehouses.postgres import ddl
from certification_pipeline.warehouses.postgres.connection import Connection
from certification_pipeline.warehouses.postgres.spelling import DIALECT

_STRATEGIES = ("append", "delete+insert", "merge", "microbatch")
# dbt compares psycopg2's names for types, which know no length or scale, and lump these together.
_SAME_TO_DBT = {
    **dict.fromkeys(("character varying", "character", "bpchar", "name", '"char"'), "text"),
    "smallint": "integer",
    "real": "double precision",
    "time with time zone": "time without time zone",
}


def promised(connection: Connection, contract: Sequence[Column]) -> tuple[Field, ...]:
    return connection.fields(contracts.nulls(map(ddl.aliased, contract), DIALECT))


def as_promised(fields: Sequence[Field], contract: Sequence[Field]) -> tuple[Field, ...]:
    """Each with the contract's type, where dbt takes the two for one."""
    accepted = {(field.name, _to_dbt(field.type)): field for field in contract}
    return tuple(accepted.get((field.name, _to_dbt(field.type)), field) for field in fields)


def find(
    table: Table, fields: Sequence[Field], macros: Collection[str], connection: Connection
) -> list[Fault]:
    empty = replace(table, name=ROWS, sql=faults.no_rows(fields, DIALECT))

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

    found = contracts.contract_faults(
        table, "PostgreSQL", partial(promised, connection), partial(as_promised, fields)
    )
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


def _to_dbt(data_type: str) -> str:
    bare = re.sub(r"\([-\d,]+\)|(?<=^interval) [a-z ]+", "", data_type)
    element = bare.removesuffix("[]")
    return _SAME_TO_DBT.get(element, element) + bare[len(element) :]


def _incremental(
    config: Mapping[str, Any], macros: Collection[str], try_query: TryQuery
) -> Iterator[Fault]:
    strategy = config.get("incremental_strategy") or "default"
    keys = as_list(config.get("unique_key"))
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
