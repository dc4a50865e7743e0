"""The tables that a compiled query reads."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from sqlglot import exp

from certification_pipeline.gates.static.outputs import sources_of

_FROM_TAKES_ARRAYS = ("bigquery", "redshift")
_RECURSION_IS_IMPLICIT = ("snowflake", "tsql", "oracle")
_TABLES = (exp.Table, exp.TableFromRows)
_LEAVES = {exp.Identifier, exp.Literal, str, bool, type(None)}
_QUOTES = re.compile(r"""[`"'\[\]]""")


@dataclass(frozen=True)
class TableRead:
    text: str
    """Dotted, without quotes."""
    line: int | None = None
    is_file: bool = False

    @property
    def parts(self) -> tuple[str, ...]:
        return name_parts(self.text)


def without_quotes(name: str) -> str:
    return _QUOTES.sub("", name)


@lru_cache(maxsize=1024)
def name_parts(name: str) -> tuple[str, ...]:
    return tuple(without_quotes(name).lower().split("."))


def tables_read(query: exp.Query, dialect: str) -> Iterator[TableRead]:
    """Not CTEs, arrays or table functions, unless those read a table or file that they name."""
    cte_positions: dict[int, dict[str, int]] = {}
    for table in _tables_in(query):
        if not isinstance(table, exp.Table) or not isinstance(table.this, exp.Identifier | exp.Dot):
            yield from _named_by_function(table.this)
        elif _is_stored(table, dialect, cte_positions):
            is_file = dialect == "duckdb" and not table.db and "." in table.name
            name = ".".join(part.name for part in table.parts)
            yield TableRead(name, table.parts[-1].meta.get("line"), is_file)


def _tables_in(query: exp.Query) -> Iterator[exp.Table | exp.TableFromRows]:
    """As sqlglot's depth-first `find_all`, less the leaves, which are most of a tree."""
    pending: list[Any] = [query]
    while pending:
        node = pending.pop()
        if type(node) in _LEAVES or (
            type(node) is exp.Column and type(node.this) is exp.Identifier
        ):
            continue
        if type(node) is list:
            pending += reversed(node)
        elif isinstance(node, exp.Expr):
            if isinstance(node, _TABLES):
                yield node
            pending += reversed(node.args.values())


def _named_by_function(call: exp.Expr | None) -> Iterator[TableRead]:
    """Such as DuckDB's `read_csv('a.csv')` and Snowflake's `identifier('a.b')`."""
    if call is None:
        return
    function = call.name.lower() if isinstance(call, exp.Anonymous) else call.key
    is_file = function.startswith("read") or function.endswith("_scan")
    names_table = is_file or function in ("literal", "dynamicidentifier", "query_table")
    literal = call.find(exp.Literal, bfs=False) if names_table else None
    if literal and literal.is_string:
        yield TableRead(literal.name, literal.meta.get("line"), is_file)


def _is_stored(table: exp.Table, dialect: str, cte_positions: dict[int, dict[str, int]]) -> bool:
    if _is_ml_model(table):
        return False
    if table.db:
        return dialect not in _FROM_TAKES_ARRAYS or not _is_array_path(table)
    return table.name.lower() != "dual" and not _is_cte(table, dialect, cte_positions)


def _is_ml_model(table: exp.Table) -> bool:
    call = table.parent if table.arg_key == "this" else None
    return (
        isinstance(call, exp.Func)
        and call.parent is not None
        and (call.parent.text("db").lower() in ("ml", "ai"))
    )


def _is_array_path(table: exp.Table) -> bool:
    """`from o.items`, in a query or subquery where `o` is a table's alias."""
    head = table.parts[0].name.lower()
    inner = table.parent_select
    # The parser has already turned a path from an alias of the same FROM into an UNNEST.
    while inner and not isinstance(inner.parent, exp.CTE) and (inner := inner.parent_select):
        for source in sources_of(inner):
            if head in map(str.lower, (source.alias_or_name, *source.alias_column_names)):
                return True
    return False


def _is_cte(table: exp.Table, dialect: str, positions: dict[int, dict[str, int]]) -> bool:
    """A CTE is in sight only after it is defined: `with a as (select * from a)` reads a table."""
    name = table.name.lower()
    node: exp.Expr = table
    while parent := node.parent:
        inside = isinstance(parent, exp.With)
        with_ = parent if inside else parent.args.get("with_")
        if with_ and with_ is not node:
            if id(with_) not in positions:
                positions[id(with_)] = {c.alias.lower(): i for i, c in enumerate(with_.expressions)}
            position = positions[id(with_)].get(name)
            if position is not None:
                if not inside or with_.args.get("recursive") or position < (node.index or 0):
                    return True
                is_itself = position == node.index and isinstance(node.this, exp.Union)
                if is_itself and dialect in _RECURSION_IS_IMPLICIT:
                    return True
        node = parent
    return False
