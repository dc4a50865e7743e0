"""Whether a test that fails on some partitions must fail on all of them together."""

import re

from sqlglot import exp

from certification_pipeline.project.nodes import DataTest, Relation
from certification_pipeline.sql.redirect import cte_named, references

_MORE_IS_WORSE = re.compile(r"(!=|<>)0|>=?\d+")
_COUNTS_ROWS = re.compile(r"count\(\*\)|sum\(n_records\)|coalesce\(sum\(n_records\),0\)")
_PICKS_ROWS = ("limit", "offset", "qualify", "sample", "pivots")


def is_window_safe(test: DataTest, query: exp.Query, model: Relation, partition: str) -> bool:
    """True of a test that works row by row, or on groups that never span partitions."""
    thresholds = (_squeezed(test.warn_if), _squeezed(test.error_if))
    if not all(map(_MORE_IS_WORSE.fullmatch, thresholds)):
        return False
    reads = references(query, model)
    if len(reads) != 1 or not _COUNTS_ROWS.fullmatch(_squeezed(test.fail_calc)):
        return False
    # It groups by the value, and only to name each bad one once.
    return test.generic == "accepted_values" or _keeps_rows_apart(reads[0], {partition.lower()})


def _squeezed(text: str) -> str:
    return "".join(text.lower().split())


def _keeps_rows_apart(node: exp.Expr, partition: set[str]) -> bool:
    """Follows the rows up to the top of the query. `partition` holds the column's names so far."""
    parent = node.parent
    if any(node.args.get(clause) for clause in _PICKS_ROWS):
        return False
    if parent is None:
        return True
    if isinstance(parent, exp.Subquery | exp.Union):
        is_plain = isinstance(parent, exp.Subquery) and not parent.alias_column_names
        return _keeps_rows_apart(parent, partition if is_plain else set())
    if isinstance(parent, exp.CTE):
        readers = [t for t in node.root().find_all(exp.Table) if cte_named(t) is parent]
        kept = set() if parent.alias_column_names else partition
        return len(readers) == 1 and _keeps_rows_apart(readers[0], kept)
    select = parent.parent
    if not isinstance(parent, exp.From | exp.Join) or not isinstance(select, exp.Select):
        return False
    # Where rows are looked up, and not read, a missing one makes a failure.
    if isinstance(parent, exp.Join) and (parent.side or parent.kind not in ("", "INNER", "CROSS")):
        return False
    if any(join.side in ("RIGHT", "FULL") for join in select.args.get("joins") or ()):
        return False

    def is_partition(value: exp.Expr) -> bool:
        if value.is_int and 0 < value.to_py() <= len(select.expressions):
            value = select.expressions[value.to_py() - 1].unalias()
        is_ours = isinstance(value, exp.Column) and value.table in ("", node.alias_or_name)
        return is_ours and value.name.lower() in partition

    spanning = [f for f in select.find_all(exp.AggFunc, exp.Window) if f.parent_select is select]
    group = select.args.get("group")
    if any(isinstance(function, exp.Window) for function in spanning):
        return False
    if (spanning or group) and not (group and any(map(is_partition, group.expressions))):
        return False
    names = {
        item.alias_or_name.lower() for item in select.expressions if is_partition(item.unalias())
    }
    has_star = any(
        isinstance(i, exp.Star) and not i.args.get("replace") for i in select.expressions
    )
    return _keeps_rows_apart(select, names | partition if has_star else names)
