"""What dbt-duckdb would refuse in a contract or a config."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import duckdb

from certification_pipeline.project.nodes import Column
from certification_pipeline.warehouses import contracts, faults
from certification_pipeline.warehouses.base import Fault, Field, QueryError, Table
from certification_pipeline.warehouses.duckdb import ddl
from certification_pipeline.warehouses.duckdb.connection import Connection
from certification_pipeline.warehouses.duckdb.spelling import DIALECT
from certification_pipeline.warehouses.faults import ROWS, TryQuery, as_list, unusable

_STRATEGIES = ("append", "delete+insert", "merge", "microbatch")
_LISTS_OF_NAMES = ("partition_by", "partitioned_by", "sort_by", "sorted_by")


def find(
    table: Table, fields: Sequence[Field], macros: Collection[str], connection: Connection
) -> list[Fault]:
    no_rows = faults.no_rows(fields, DIALECT)

    def promised(contract: Sequence[Column]) -> list[Field]:
        return list(_flat(connection.fields(contracts.nulls(contract, DIALECT))))

    def try_query(sql: str) -> None:
        connection.fields(f"WITH {ROWS} AS ({no_rows}) {sql}")

    def refusal(key: str, tried: Table) -> list[Fault]:
        try:
            for statement in ddl.build(replace(tried, name=ROWS, sql=no_rows)):
                connection.execute(statement)
        except QueryError as error:
            return [Fault(f"DuckDB refuses its {key}: {faults.cause(error)}", key)]
        finally:
            connection.drop(ROWS)
        return []

    config = table.config
    found = contracts.contract_faults(table, "DuckDB", promised, lambda _: list(_flat(fields)))
    if not found and table.is_cast:
        found += refusal("constraints", replace(table, config={}))
    if config.get("indexes"):
        found += refusal("indexes", replace(table, contract=()))
    found += faults.edited_view(table)
    found += faults.unknown_materialization(table, "duckdb", ("external", "table_function"), macros)
    if config.get("materialized") in ("table", "incremental"):
        found += _shapes(config)
    if config.get("materialized") == "incremental":
        found += _incremental(config, macros, try_query)
    return found


def _flat(fields: Iterable[Field]) -> Iterator[Field]:
    """dbt matches a struct's fields by name, in any order."""
    for field in fields:
        members = []
        if field.type.startswith("STRUCT") and field.type.endswith(")"):
            with suppress(duckdb.Error):  # it holds a type of the user's own
                members = duckdb.sqltype(field.type).children
        nested = [Field(f"{field.name}.{name}", str(member)) for name, member in members]
        yield from _flat(nested) if nested else [field]


def _shapes(config: Mapping[str, Any]) -> Iterator[Fault]:
    for key in _LISTS_OF_NAMES:
        value = config.get(key)
        names = [value] if isinstance(value, str) else value
        is_valid = isinstance(names, list) and names and all(isinstance(n, str) for n in names)
        if value is not None and not is_valid:
            yield Fault(f"dbt-duckdb takes a column or a list of columns for `{key}`.", key)
    yield from faults.misshapen_indexes(config)


def _incremental(
    config: Mapping[str, Any], macros: Collection[str], try_query: TryQuery
) -> Iterator[Fault]:
    strategy, key = config.get("incremental_strategy") or "default", config.get("unique_key")
    rows = f"SELECT 1 FROM {ROWS} AS DBT_INCREMENTAL_TARGET"
    if strategy == "merge":
        yield from faults.merge_faults(config, try_query)
    elif strategy == "microbatch":
        time = as_list(config.get("event_time"))
        yield from unusable("event_time", time, lambda name: f"{rows} ORDER BY {name}", try_query)
        if key:
            yield Fault("dbt-duckdb refuses a `unique_key` under `microbatch`.", "unique_key")
    elif strategy in ("default", "delete+insert"):
        # One key may be any expression. Only with a list of them does dbt give the table an alias.
        alias = "" if isinstance(key, str) else "DBT_INCREMENTAL_TARGET."
        keys = (f"{rows} WHERE ({alias}{{}}\n) IS NULL").format
        yield from unusable("unique_key", as_list(key), keys, try_query)
        conditions = [
            each for each in faults.predicates(config) if key and (alias or "." not in each)
        ]
        where = f"{rows} WHERE ({{}}\n)".format
        yield from unusable("incremental_predicates", conditions, where, try_query)
    elif strategy != "append":
        yield from faults.strategy_faults(strategy, "duckdb", _STRATEGIES, macros)
