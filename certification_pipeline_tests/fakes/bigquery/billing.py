"""What a statement reads, after partition pruning, and what that costs."""

import math
from dataclasses import dataclass

from sqlglot import exp

from certification_pipeline_tests.fakes.bigquery.errors import ApiError

MIB = 2**20
MINIMUM = 10 * MIB


@dataclass(frozen=True)
class Scan:
    table: object
    processed: int


def billed(scans):
    """Rounded up to the MiB, with a minimum for each table. Reading no table is free."""
    return sum(max(MINIMUM, math.ceil(scan.processed / MIB) * MIB) for scan in scans)


def scan(storage, table, references, columns):
    """`references` are the statement's mentions of the table, and `columns` those that it reads."""
    filters = [_pruning(reference, table) for reference in references]
    if table.require_partition_filter and not all(filters):
        raise ApiError(
            "invalidQuery",
            f"Cannot query over table '{table.name}' without a filter over column(s) "
            f"'{table.partition_by}' that can be used for partition elimination",
        )
    where = exp.or_(*filters).sql("duckdb") if all(filters) else "true"
    count = f"SELECT count(*) FROM {table.stored_as} WHERE {where}"
    [(rows,)] = storage.duckdb.execute(count).fetchall()
    return Scan(table, rows * len(columns) * table.bytes_per_value)


def scan_all(storage, table):
    [(rows,)] = storage.duckdb.execute(f"SELECT count(*) FROM {table.stored_as}").fetchall()
    return rows * len(table.columns) * table.bytes_per_value


def _pruning(node, table):
    """The constant conditions on the partition column that reach a table from the queries above."""
    select = node.find_ancestor(exp.Select)
    if not table.partition_by or select is None:
        return None
    where = select.args.get("where")
    conditions = [_unqualified(c) for c in _conjuncts(where and where.this) if _prunes(c, table)]
    looks_at_other_rows = any(
        window.parent_select is select for window in select.find_all(exp.Window)
    )
    if not looks_at_other_rows and not select.args.get("limit"):
        above = [_pruning(reader, table) for reader in _readers(select)]
        if above and all(above):
            conditions.append(exp.or_(*above))
    return exp.and_(*conditions) if conditions else None


def _readers(select):
    holder = select.find_ancestor(exp.CTE, exp.From, exp.Join, exp.Select)
    if isinstance(holder, exp.CTE):
        return [
            table
            for table in holder.parent.parent.find_all(exp.Table)
            if not table.db and table.name == holder.alias and not _is_within(table, holder)
        ]
    return [holder] if isinstance(holder, exp.From | exp.Join) else []


def _is_within(node, ancestor):
    while node is not None and node is not ancestor:
        node = node.parent
    return node is ancestor


def _conjuncts(condition):
    if condition is None:
        return []
    condition = condition.unnest()
    if isinstance(condition, exp.And):
        return _conjuncts(condition.left) + _conjuncts(condition.right)
    return [condition]


def _prunes(condition, table):
    names = {column.name.upper() for column in condition.find_all(exp.Column)}
    allowed = {table.partition_by.upper()}
    if table.partition_by == "_PARTITIONTIME":
        allowed.add("_PARTITIONDATE")
    return bool(names) and names <= allowed and not condition.find(exp.Select)


def _unqualified(condition):
    return condition.transform(
        lambda node: exp.column(node.this.copy()) if isinstance(node, exp.Column) else node
    )
