"""Follows the parents' measures through a query, to the sums that they must not be in.

A semi-additive measure is no longer followed where the SQL may have picked one date, so that only
certain faults are left at the end.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date

from sqlglot import exp

from certification_pipeline.gates.static.outputs import sources_of
from certification_pipeline.project.nodes import (
    EPHEMERAL_PREFIX,
    Model,
    Node,
    column_list,
    unquoted,
)

_NAMED_FOR_A_DATE = re.compile(
    r"(^|_)(date|day|dt|time|snapshot|as_?of|at|on|end|eo[mqy]|last|latest|current|closing|final"
    r"|first|opening)(_|$)"
)
_LONG_PERIODS = ("week", "month", "quarter", "year")
_SEVERAL_DAYS = re.compile(rf"\b([2-9]|\d\d+|{'|'.join(_LONG_PERIODS)})", re.IGNORECASE)
_KEEPS_THE_VALUE = (exp.Paren, exp.Alias, exp.Cast, exp.Round, exp.Coalesce, exp.Neg)


@dataclass(frozen=True)
class Trace:
    """What is known of a column or an expression."""

    tells_dates_apart: bool = False
    """Whether a filter or a grouping on it may leave one date in a period."""
    parent: Node | None = None
    column: str = ""
    """The parent's column that it is a copy or a sum of."""
    additivity: str | None = None
    wrong_sum: exp.Sum | None = None

    @property
    def is_date(self) -> bool:
        return self.parent is not None and self.column == date_of(self.parent)


Columns = dict[str, Trace]
"""By lower-case name."""


def declared_columns(node: Node) -> Columns:
    """Empty unless it has a measure that does not simply add up."""
    measures = node.measures if isinstance(node, Model) else ()
    stated = {unquoted(m.column): "semi_additive" for m in measures if m.has_non_additive_dimension}
    stated |= {
        c.name.lower(): str(kind) for c in node.columns if (kind := c.meta.get("additivity"))
    }
    limited = {
        name: Trace(False, node, name, kind)
        for name, kind in stated.items()
        if kind in ("semi_additive", "non_additive")
    }
    day = date_of(node)
    keys = {
        name: Trace(name == day or bool(_NAMED_FOR_A_DATE.search(name)), node, name)
        for name in filter(None, (*_grain_of(node), day))
    }
    return keys | limited if limited else {}


def date_of(node: Node) -> str | None:
    if named := node.meta.get("period_column") or (node.partitioning and node.partitioning.column):
        return unquoted(str(named)).lower()
    keys = filter(None, map(node.column, _grain_of(node)))
    dates = [c.name for c in keys if (c.data_type or "").lower().startswith(("date", "timestamp"))]
    return dates[0].lower() if len(dates) == 1 else None


def _grain_of(node: Node) -> set[str]:
    grain = node.grain if isinstance(node, Model) else column_list(node.meta.get("grain"))
    return set(map(str.lower, grain))


def traced_columns(query: exp.Expr, tables: dict[str, Columns]) -> Columns:
    """`tables` is by `schema.table` or a CTE's name, in lower case."""
    for cte in query.ctes if isinstance(query, exp.Query) else ():
        name = cte.alias.lower()
        if not (name.startswith(EPHEMERAL_PREFIX) and name in tables):
            tables = tables | {
                name: {} if cte.alias_column_names else traced_columns(cte.this, tables)
            }
    if query.alias_column_names or query.args.get("pivots"):
        return {}
    if isinstance(query, exp.Select):
        return _Select(query, tables).columns()
    if isinstance(query, exp.Table):
        return tables.get(".".join(filter(None, (query.db, query.name))).lower(), {})
    if isinstance(query, exp.Subquery):
        return traced_columns(query.this, tables)
    if not isinstance(query, exp.Union):
        return {}
    branches = query.flatten(unnest=False)
    first, *others = (traced_columns(branch, tables) for branch in branches)
    columns = _forgetting_dated(first)
    for other in (other for other in others if len(other) == len(first)):
        names = other if query.args.get("by_name") else first
        columns |= {n: t for n, t in zip(names, other.values(), strict=True) if t.wrong_sum}
    return columns


def _forgetting_dated(columns: Columns) -> Columns:
    return {
        name: Trace() if trace.additivity == "semi_additive" and not trace.wrong_sum else trace
        for name, trace in columns.items()
    }


class _Select:
    def __init__(self, select: exp.Select, tables: dict[str, Columns]) -> None:
        self.select = select
        self.sources = {
            source.alias_or_name.lower(): traced_columns(source, tables)
            for source in sources_of(select)
        }
        if self._may_pick_a_date():
            self.sources = {name: _forgetting_dated(held) for name, held in self.sources.items()}

    def columns(self) -> Columns:
        columns: Columns = {}
        for number, item in enumerate(self.select.expressions):
            if item.is_star and (star := item.find(exp.Star)):
                changed = {each.output_name.lower() for each in star.iter_expressions()}
                columns |= {n: t for n, t in self._inputs(item).items() if n not in changed}
            else:
                columns[item.output_name.lower() or f"column {number + 1}"] = self._trace(item)
        keeps_some = any(map(self.select.args.get, ("having", "qualify", "limit", "distinct")))
        return _forgetting_dated(columns) if keeps_some else columns

    def _inputs(self, reference: exp.Expr) -> Columns:
        if table := reference.text("table").lower():
            return self.sources.get(table, {})
        return {name: trace for held in self.sources.values() for name, trace in held.items()}

    def _trace(self, value: exp.Expr) -> Trace:
        if isinstance(value, exp.Column):
            name = value.name.lower()
            return self._inputs(value).get(name) or Trace(bool(_NAMED_FOR_A_DATE.search(name)))
        if isinstance(value, _KEEPS_THE_VALUE):
            return self._trace(value.this)
        if isinstance(value, exp.Sum):
            return self._summed(value, self._group_keys())
        if isinstance(value, exp.Window) and isinstance(value.this, exp.Sum):
            is_whole = not (value.args.get("alias") or value.args.get("spec"))
            keys = value.args.get("partition_by") or []
            return self._summed(value.this, keys) if is_whole else Trace()
        if value.find(exp.Window, exp.Query):
            return Trace(tells_dates_apart=True)
        parts = value.walk(prune=self._is_long_period)
        return Trace(
            any(isinstance(p, exp.Column) and self._trace(p).tells_dates_apart for p in parts)
        )

    def _summed(self, total: exp.Sum, grouping: list[exp.Expr]) -> Trace:
        measure, keys = self._trace(total.this), list(map(self._trace, grouping))
        if not (measure.parent and measure.additivity):
            return Trace()
        grouped = {key.column for key in keys if key.parent is measure.parent}
        grain, day = _grain_of(measure.parent), date_of(measure.parent)
        is_semi = measure.additivity == "semi_additive"
        if measure.wrong_sum or (grain and grain <= grouped) or (is_semi and day in grouped):
            return measure
        if is_semi and (day is None or any(key.tells_dates_apart for key in keys)):
            return Trace()
        return replace(measure, wrong_sum=total)

    def _group_keys(self) -> list[exp.Expr]:
        items, group = self.select.expressions, self.select.args.get("group") or exp.Group()
        if group.args.get("all"):
            return [item for item in items if not item.find(exp.AggFunc)]
        plain = [(n, item) for n, item in enumerate(items, 1) if not item.find(exp.AggFunc)]
        named = {name: item for n, item in plain for name in (str(n), item.alias.lower()) if name}
        return [
            key if key.name.lower() in self._inputs(key) else named.get(key.name.lower(), key)
            for key in group.iter_expressions()
        ]

    def _is_long_period(self, value: exp.Expr) -> bool:
        """Such as `date_trunc('month', day)`, unless the parent's names say that it is monthly."""
        unit = _unit_of(value).lower()
        if unit not in _LONG_PERIODS or not (column := value.find(exp.Column)):
            return False
        trace = self._trace(column)
        return bool(trace.parent and trace.is_date and unit not in trace.parent.name + trace.column)

    def _may_pick_a_date(self) -> bool:
        conditions = [where.this] if (where := self.select.args.get("where")) else []
        for join in self.select.args.get("joins") or ():
            if join.method:
                return True
            conditions += [exp.column(key.name) for key in join.args.get("using") or ()]
            conditions += filter(None, [join.args.get("on")])
        terms = [t for c in conditions for t in (c.flatten() if isinstance(c, exp.And) else [c])]
        ranges = [term for term in terms if self._is_range_of_dates(term)]
        others = (self._trace(term) for term in terms if term not in ranges)
        return _may_be_one_day(ranges) or any(trace.tells_dates_apart for trace in others)

    def _is_range_of_dates(self, term: exp.Expr) -> bool:
        return (
            isinstance(term, exp.GT | exp.GTE | exp.LT | exp.LTE | exp.Between)
            and self._trace(term.this).is_date
            and len(list(term.find_all(exp.Column, exp.Query))) == 1
        )


def _unit_of(value: exp.Expr) -> str:
    if isinstance(value, exp.TimeToStr):
        return "month" if re.fullmatch(r"(%[YymbBQ]|[^%])*", value.text("format")) else ""
    if isinstance(value, exp.DateTrunc | exp.DatetimeTrunc | exp.TimestampTrunc | exp.LastDay):
        return value.text("unit") or "month"
    return value.name if isinstance(value, exp.Extract) else value.key


def _may_be_one_day(ranges: list[exp.Expr]) -> bool:
    days = sorted(day for term in ranges for day in _days_in(term))
    if days[1:] and (days[-1] - days[0]).days <= 1:
        return True
    starts = (
        term.args.get("low") or term.expression
        for term in ranges
        if not isinstance(term, exp.LT | exp.LTE)
    )
    return any(not _SEVERAL_DAYS.search(start.sql()) for start in starts)


def _days_in(term: exp.Expr) -> Iterator[date]:
    for literal in term.find_all(exp.Literal):
        with suppress(ValueError):
            yield date.fromisoformat(literal.name[:10])
