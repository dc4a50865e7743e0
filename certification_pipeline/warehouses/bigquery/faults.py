"""What dbt-bigquery, or BigQuery in dbt's DDL, would refuse in a contract or a config."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from dbt.adapters.bigquery.relation_configs._partition import PartitionConfig
from dbt_common.exceptions import DbtRuntimeError

from certification_pipeline.project.nodes import column_list, unquoted
from certification_pipeline.warehouses import contracts, faults
from certification_pipeline.warehouses.base import Fault, Field, QueryError, Table
from certification_pipeline.warehouses.bigquery import schema
from certification_pipeline.warehouses.bigquery.dry_runs import DryRuns, mentioned
from certification_pipeline.warehouses.bigquery.setup import Setup
from certification_pipeline.warehouses.bigquery.spelling import quoted
from certification_pipeline.warehouses.faults import ROWS, TryQuery

_STRATEGIES = ("merge", "insert_overwrite", "microbatch")
_GRANULARITIES = ("hour", "day", "month", "year")
_TIMES = ("DATE", "DATETIME", "TIMESTAMP")
_NOT_CLUSTERED = ("ARRAY", "BYTES", "FLOAT64", "INTERVAL", "JSON", "STRUCT")
_MOST_CLUSTERED = 4

_Types = Mapping[str, str]
"""By the column's lower-case name."""


def find(
    table: Table, fields: Sequence[Field], macros: Collection[str], dry_runs: DryRuns
) -> Iterator[Fault]:
    config, types = table.config, {field.name.lower(): field.type for field in fields}
    no_rows = schema.nulls({quoted(name): kind for name, kind in types.items()})

    def try_query(sql: str) -> None:
        dry_runs.of(sql, {ROWS: no_rows})

    yield from list(_names(table, fields)) or _contract(table, fields, dry_runs)
    yield from faults.edited_view(table)
    yield from faults.unknown_materialization(table, "bigquery", ("materialized_view",), macros)
    if config.get("materialized") == "view":
        for name in mentioned(Setup.of(table.setup).functions, table.sql):
            yield Fault(f"A view cannot call the temp function `{name}`.", "sql_header")
    if table.is_cast:
        yield from _constraints(table, types)
    if config.get("materialized") in ("table", "incremental", "materialized_view"):
        yield from _partitioning(config.get("partition_by"), types, try_query)
        yield from _clustering(config.get("cluster_by"), types)
    if config.get("materialized") == "incremental":
        yield from _incremental(config, try_query)


def _names(table: Table, fields: Sequence[Field]) -> Iterator[Fault]:
    for name, count in Counter(field.name.lower() for field in fields).items():
        if count > 1:
            yield Fault(f"`{name}` is returned twice.", "columns", name)
    for position, field in enumerate(fields, start=1):
        if re.fullmatch(r"f\d+_", field.name) and field.name not in table.sql:
            yield Fault(f"Column {position} has no name. Give it one with `as`.", "columns")


def _contract(table: Table, fields: Sequence[Field], dry_runs: DryRuns) -> list[Fault]:
    if not table.contract or contracts.untyped_columns(table):
        return contracts.untyped_columns(table)
    try:
        promised = schema.fields(dry_runs.of(schema.Contract(table).no_rows, {}).schema or ())
    except QueryError as error:
        message = f"BigQuery refuses a name or a type in the contract: {faults.cause(error)}"
        return [Fault(message, "contract")]
    return list(contracts.mismatches(table, promised, fields))


def _constraints(table: Table, types: _Types) -> Iterator[Fault]:
    for constraint in table.constraints:
        for name in constraint.columns:
            kind, about = types.get(name.lower()), f"The `{constraint.type}` constraint on `{name}`"
            if constraint.type in ("primary_key", "foreign_key") and not kind:
                yield Fault(f"{about} names no top-level column.", "constraints", name)
            is_required = constraint.type == "not_null" and constraint.on_column
            if is_required and (kind or "").startswith("ARRAY"):
                yield Fault(f"{about} is refused, since it is an array.", "constraints", name)


def _partitioning(given: Any, types: _Types, try_query: TryQuery) -> Iterator[Fault]:
    try:
        by = PartitionConfig.parse(given)
    except DbtRuntimeError:
        yield Fault("`partition_by` must be a mapping with a `field`.", "partition_by")
        return
    if not by or by.data_type.upper() not in (*_TIMES, "INT64"):  # dbt then partitions nothing
        return
    select = f"SELECT {{}} AS n FROM {ROWS}".format
    yield from faults.unusable("partition_by", [by.field], select, try_query)
    if problem := _partition_problem(by, types.get(unquoted(by.field))):
        yield Fault(f"`partition_by` {problem}", "partition_by", by.field)


def _partition_problem(by: PartitionConfig, real: str | None) -> str | None:
    """`real` is None if the field is an expression."""
    declared = by.data_type.upper()
    if declared == "INT64":
        if not {"start", "end", "interval"} <= (by.range or {}).keys():
            return "needs a `range` with a `start`, an `end` and an `interval` for an integer."
        usable: Collection[str] = ["INT64"]
    elif by.granularity not in _GRANULARITIES[declared == "DATE" :]:
        return f"cannot divide a {declared} by `{by.granularity}`."
    elif by.time_ingestion_partitioning:
        usable = _TIMES
    elif declared == "DATE":  # by the day, dbt writes the bare column
        usable = ["DATE"] if by.granularity == "day" else _TIMES
    else:
        usable = ["DATETIME", "TIMESTAMP"]
    if real and real not in usable:
        return f"has the `data_type` {by.data_type}, and `{by.field}` is {real}."
    return None


def _clustering(given: Any, types: _Types) -> Iterator[Fault]:
    names = [name for each in faults.as_list(given) for name in column_list(each)]
    if given is not None and not 0 < len(names) <= _MOST_CLUSTERED:
        yield Fault(f"`cluster_by` takes one to {_MOST_CLUSTERED} columns.", "cluster_by")
    for name in names:
        if (kind := types.get(name.lower())) is None:
            message = f"`cluster_by` has `{name}`, which the model does not return."
            yield Fault(message, "cluster_by", name)
        elif kind.startswith(_NOT_CLUSTERED):
            yield Fault(f"BigQuery cannot cluster by `{name}`, a {kind}.", "cluster_by", name)


def _incremental(config: Mapping[str, Any], try_query: TryQuery) -> Iterator[Fault]:
    strategy, by = config.get("incremental_strategy") or "merge", config.get("partition_by")
    by = by if isinstance(by, Mapping) else {}
    if strategy not in _STRATEGIES:
        yield faults.unknown_strategy(strategy, "bigquery", _STRATEGIES)
    elif strategy == "merge":
        yield from faults.merge_faults(config, try_query)
        if by.get("copy_partitions"):
            yield Fault("`copy_partitions` does not work under `merge`.", "partition_by")
    elif not by:
        yield Fault(f"`{strategy}` needs a `partition_by`.", "incremental_strategy")
    elif strategy == "microbatch" and by.get("granularity") != config.get("batch_size"):
        message = "`partition_by` must state a `granularity` that equals the `batch_size`."
        yield Fault(message, "partition_by")
