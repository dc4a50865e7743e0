"""What dbt refuses in a contract or a config, on every adapter."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from certification_pipeline.errors import did_you_mean
from certification_pipeline.project.nodes import Column
from certification_pipeline.warehouses.base import PREFIX, Fault, Field, QueryError, Table

ROWS = f"{PREFIX}rows"
"""What the queries that try a config call the model's rows."""

TryQuery = Callable[[str], object]
"""Raises `QueryError` unless a query of `ROWS` is valid."""


def untyped_columns(table: Table) -> list[Fault]:
    parents = {column.name.rpartition(".")[0] for column in table.contract}
    return [
        _mismatch(column.name, "has no type in the contract.")
        for column in table.contract
        if not column.data_type and column.name not in parents
    ]


def refused_columns(table: Table, product: str, cast: Callable[[Column], object]) -> list[Fault]:
    """Those of a contract that the warehouse has refused as a whole."""
    refused = []
    for column in table.contract:
        try:
            cast(column)
        except QueryError as error:
            message = f"{product} refuses the name or the type of `{column.name}`: {cause(error)}"
            refused.append(Fault(message, "contract", column.name))
    return refused


def misshapen_indexes(config: Mapping[str, Any]) -> list[Fault]:
    return [
        Fault("Each of `indexes` needs a list of `columns`.", "indexes")
        for index in config.get("indexes") or ()
        if not isinstance(index, Mapping) or not isinstance(index.get("columns"), list)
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


def unknown_materialization(
    table: Table, adapter: str, own: Collection[str], macros: Collection[str]
) -> Iterator[Fault]:
    name = table.config.get("materialized", "table")
    known = {"table", "view", "incremental", "ephemeral", "seed", "snapshot", *own}
    declared = {f"materialization_{name}_{suffix}" for suffix in (adapter, "default")}
    # dbt declares this one for every adapter, only to refuse it.
    if name not in known and (name == "materialized_view" or declared.isdisjoint(macros)):
        message = f"dbt-{adapter} has no materialization `{name}`.{did_you_mean(name, known)}"
        yield Fault(message, "materialized")


def unknown_strategy(strategy: str, adapter: str, known: Sequence[str]) -> Fault:
    message = f"dbt-{adapter} has no incremental strategy `{strategy}`. It has {', '.join(known)}."
    return Fault(message, "incremental_strategy")


def strategy_faults(
    strategy: str, adapter: str, known: Sequence[str], macros: Collection[str]
) -> list[Fault]:
    """Of one that the adapter lacks. A project's macro may add it, unless it is one of dbt's."""
    is_added = f"get_incremental_{strategy.replace('+', '_')}_sql" in macros
    is_refused = strategy == "insert_overwrite" or not is_added
    return [unknown_strategy(strategy, adapter, known)] if is_refused else []


def merge_faults(config: Mapping[str, Any], try_query: TryQuery) -> Iterator[Fault]:
    """In the parts of the config that dbt writes into its MERGE."""
    keys = listed(config.get("unique_key"))
    yield from unusable("unique_key", keys, _joined_on("{0}.{2} = {1}.{2}"), try_query)
    yield from unusable("incremental_predicates", predicates(config), _joined_on("{2}"), try_query)
    updated = listed(config.get("merge_update_columns"))
    if keys:
        yield from unusable(
            "merge_update_columns", updated, _joined_on("{0}.{2} IS NULL"), try_query
        )
    if updated and config.get("merge_exclude_columns"):
        message = "dbt takes `merge_update_columns` or `merge_exclude_columns`, and not both."
        yield Fault(message, "merge_update_columns")


def unusable(
    key: str, values: Iterable[str], query: Callable[[str], str], try_query: TryQuery
) -> Iterator[Fault]:
    """Each value of a config's key is tried in a query, as dbt would write it there."""
    for value in values:
        try:
            try_query(query(value))
        except QueryError as error:
            yield Fault(f"`{key}` has `{value}`, which dbt cannot use: {cause(error)}", key)


def predicates(config: Mapping[str, Any]) -> list[str]:
    """Those that read no other table, which may not be built yet."""
    given = listed(config.get("predicates") or config.get("incremental_predicates"))
    return [each for each in given if not re.search(r"(?i)\bselect\b", each)]


def listed(value: Any) -> list[str]:
    return [str(each) for each in (value if isinstance(value, list | tuple) else [value]) if each]


def edited_view(table: Table) -> list[Fault]:
    message = "Its `post_hook` edits rows, and a view has none of its own."
    return [Fault(message, "post_hook")] if table.is_view and table.edits else []


def cause(error: QueryError) -> str:
    return " ".join(str(error).split())


def _joined_on(condition: str) -> Callable[[str], str]:
    source, target = "DBT_INTERNAL_SOURCE", "DBT_INTERNAL_DEST"
    return lambda value: (
        f"SELECT 1 AS n FROM {ROWS} AS {source}, {ROWS} AS {target}"
        f" WHERE ({condition.format(source, target, value)}\n)"
    )


def _mismatch(column: str, problem: str) -> Fault:
    return Fault(f"`{column}` {problem}", "contract", column)
