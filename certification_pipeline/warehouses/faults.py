"""What dbt refuses in a config, on every adapter."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from certification_pipeline.errors import did_you_mean
from certification_pipeline.sql.queries import quoted
from certification_pipeline.warehouses.base import PREFIX, Fault, Field, QueryError, Table

ROWS = f"{PREFIX}rows"
"""What the queries that try a config call the model's rows."""

TryQuery = Callable[[str], object]
"""Raises `QueryError` unless a query of `ROWS` is valid."""


def no_rows(fields: Iterable[Field], dialect: str) -> str:
    """A query that stands in for a table of these fields."""
    casts = (f"CAST(NULL AS {field.type}) AS {quoted(field.name, dialect)}" for field in fields)
    return f"SELECT {', '.join(casts)} LIMIT 0"


def misshapen_indexes(config: Mapping[str, Any]) -> list[Fault]:
    return [
        Fault("Each of `indexes` needs a list of `columns`.", "indexes")
        for index in config.get("indexes") or ()
        if not isinstance(index, Mapping) or not isinstance(index.get("columns"), list)
    ]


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
    keys = as_list(config.get("unique_key"))
    yield from unusable("unique_key", keys, _joined_on("{0}.{2} = {1}.{2}"), try_query)
    yield from unusable("incremental_predicates", predicates(config), _joined_on("{2}"), try_query)
    updated = as_list(config.get("merge_update_columns"))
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
    given = as_list(config.get("predicates") or config.get("incremental_predicates"))
    return [each for each in given if not re.search(r"(?i)\bselect\b", each)]


def as_list(value: Any) -> list[str]:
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
