"""The columns that a model's SQL gives other values each time it runs, or each day.

Building the same code twice misses a clock that stands still for a transaction or a day, and a
value that dbt wrote into the SQL. The SQL's tree shows those, and costs nothing.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from enum import IntEnum

from sqlglot import exp

from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model
from certification_pipeline.sql.parsing import UnparsedSql, parse_query
from certification_pipeline.sql.redirect import cte_named, references


class Volatility(IntEnum):
    NONE = 0
    DAILY = 1
    """It follows from the data and today's date."""
    EVERY_BUILD = 2


_FUNCTIONS = (
    *(exp.CurrentTimestamp, exp.CurrentDatetime, exp.CurrentTime, exp.Localtimestamp),
    *(exp.Localtime, exp.Rand, exp.Uuid, exp.CurrentUser, exp.SessionUser),
)
_NAMES = {
    *("now", "get_current_timestamp", "get_current_time", "current_localtime", "uuidv4", "uuidv7"),
    *("transaction_timestamp", "statement_timestamp", "clock_timestamp"),
}
_ORDER_FREE = (exp.Sum, exp.Count, exp.CountIf, exp.Min, exp.Max, exp.LogicalAnd, exp.LogicalOr)
_ORDER_BOUND = (exp.Window, exp.Limit, exp.TableSample, exp.Anonymous, exp.Rand)
_UUID = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}")
_RENDERS_THE_TIME = re.compile(r"\b(run_started_at|datetime)\b")

_Columns = dict[str, Volatility]
"""A query's columns by lower-case name, in order, as far as its text names them."""


def volatile_columns(
    project: Project, model: Model, dialect: str, now: datetime, overlaid: Collection[str] = ()
) -> dict[str, Volatility]:
    """By lower-case name. Parents count if they are views, or are `overlaid` and so built anew."""
    traced: dict[str, _Columns] = {}

    def columns_of(model: Model) -> _Columns:
        if model.unique_id not in traced:
            traced[model.unique_id] = {}
            with suppress(UnparsedSql, RecursionError):
                query = parse_query(project.compiled.get(model.unique_id, ""), dialect)
                tables = {
                    id(table): columns_of(parent)
                    for parent in project.tables_read(model.parents)
                    if isinstance(parent, Model)
                    and (parent.materialized == "view" or parent.unique_id in overlaid)
                    for table in references(query, parent.relation)
                }
                tracer = _Tracer(tables, _written(project, model), now)
                traced[model.unique_id] = tracer.columns(query)
        return traced[model.unique_id]

    return {name: volatility for name, volatility in columns_of(model).items() if volatility}


def may_vary(sql: str, dialect: str) -> bool:
    """Whether two builds could differ, as where the SQL leaves an order open."""
    try:
        query = parse_query(sql, dialect)
    except UnparsedSql:
        return True
    return any(
        (isinstance(node, _ORDER_BOUND) and node.name.lower() not in _NAMES)
        or (isinstance(node, exp.Array) and node.find(exp.Query))
        or (isinstance(node, exp.AggFunc) and not isinstance(node, (*_ORDER_FREE, exp.Avg)))
        or (isinstance(node, exp.Distinct) and node.args.get("on"))
        for node in query.walk()
    )


def _written(project: Project, model: Model) -> str:
    """All the text that dbt renders to make the model's SQL."""
    models = [model, *project.inlined_parents(model.parents)]
    macros = project.macros_reached(name for each in models for name in each.macros)
    return "\n".join([*(each.raw_sql for each in models), *(macro.sql for macro in macros)])


class _Tracer:
    def __init__(self, tables: Mapping[int, _Columns], written: str, now: datetime) -> None:
        self._known = dict(tables)
        self._written = written
        self._now = now
        self._days = tuple(f"{now + timedelta(days):%Y%m%d}" for days in (-1, 0, 1))
        self._renders_the_time = bool(_RENDERS_THE_TIME.search(written))

    def columns(self, node: exp.Expr) -> _Columns:
        if id(node) not in self._known:
            self._known[id(node)] = {}  # a recursive CTE meets itself
            self._known[id(node)] = self._trace(node)
        columns, names = self._known[id(node)], node.alias_column_names
        renamed = zip(map(str.lower, names), columns.values(), strict=False)
        return dict(renamed) | dict(list(columns.items())[len(names) :]) if names else columns

    def _trace(self, node: exp.Expr) -> _Columns:
        if isinstance(node, exp.Table):
            return self.columns(cte) if (cte := cte_named(node)) else {}
        if isinstance(node, exp.Subquery | exp.CTE | exp.Lateral):
            return self.columns(node.this)
        if isinstance(node, exp.SetOperation):
            first, second = self.columns(node.left), self.columns(node.right)
            if len(first) == len(second) and not node.args.get("by_name"):
                second = dict(zip(first, second.values(), strict=True))
            return _either([first, second])
        return self._selected(node) if isinstance(node, exp.Select) else {}

    def _selected(self, select: exp.Select) -> _Columns:
        clauses = filter(None, [select.args.get("from_"), *(select.args.get("joins") or ())])
        sources = {each.this.alias_or_name.lower(): self.columns(each.this) for each in clauses}
        sources[""] = _either(sources.values())
        columns: _Columns = {}
        for at, item in enumerate(select.expressions):
            star = item.this if isinstance(item, exp.Column) else item
            if isinstance(star, exp.Star):
                starred = sources.get(item.text("table").lower(), {})
                columns |= dict(self._starred(star, starred, sources))
            else:
                name = item.output_name.lower() or f"_{at}"
                columns[name] = self._of(item, sources | {"": columns | sources[""]})
        return columns

    def _starred(
        self, star: exp.Star, columns: _Columns, sources: Mapping[str, _Columns]
    ) -> Iterator[tuple[str, Volatility]]:
        left_out = {each.name.lower() for each in star.args.get("except_") or ()}
        renamed = {each.this.name.lower(): each.alias for each in star.args.get("rename") or ()}
        replaced = {e.alias.lower(): self._of(e, sources) for e in star.args.get("replace") or ()}
        for name, volatility in (columns | replaced).items():
            if name not in left_out:
                yield (renamed.get(name) or name).lower(), volatility

    def _of(self, value: exp.Expr, sources: Mapping[str, _Columns]) -> Volatility:
        found = Volatility.NONE
        for node in value.walk(prune=lambda node: isinstance(node, exp.Query)):
            own = self._own(node, sources)
            found = max(found, min(own, Volatility.DAILY) if own and _is_dated(node) else own)
        return found

    def _own(self, node: exp.Expr, sources: Mapping[str, _Columns]) -> Volatility:
        if isinstance(node, exp.Column):
            # `a.b` is also a field of the struct `a`.
            home = sources.get(node.table.lower())
            name = node.parts[0].name if home is None else node.name
            return (sources[""] if home is None else home).get(name.lower(), Volatility.NONE)
        if isinstance(node, exp.Query):
            return max(self.columns(node).values(), default=Volatility.NONE)
        if isinstance(node, exp.Literal):
            return self._rendered(node.name)
        if isinstance(node, _FUNCTIONS) or (
            isinstance(node, exp.Anonymous) and node.name.lower() in _NAMES
        ):
            return Volatility.EVERY_BUILD
        return Volatility.DAILY if isinstance(node, exp.CurrentDate) else Volatility.NONE

    def _rendered(self, literal: str) -> Volatility:
        """A run's id or time, which nobody typed."""
        if _UUID.search(literal) and "invocation_id" in self._written:
            volatility = Volatility.EVERY_BUILD
        elif (digits := re.sub(r"\D", "", literal)).startswith(self._days):
            volatility = Volatility.DAILY if digits in self._days else Volatility.EVERY_BUILD
        elif re.fullmatch(r"\d{10}(\.\d+)?", literal):
            is_now = abs(float(literal) - self._now.timestamp()) < timedelta(1).total_seconds()
            volatility = Volatility.EVERY_BUILD if is_now else Volatility.NONE
        else:
            return Volatility.NONE
        is_rendered = self._renders_the_time or _UUID.search(literal)
        return volatility if is_rendered and literal not in self._written else Volatility.NONE


def _is_dated(node: exp.Expr) -> bool:
    """Whether only its date is used."""
    parent = node.parent
    is_cast = isinstance(parent, exp.Cast) and parent.to.is_type("date")
    return is_cast or isinstance(parent, exp.Date)


def _either(alternatives: Iterable[_Columns]) -> _Columns:
    columns: _Columns = {}
    for each in alternatives:
        for name, volatility in each.items():
            columns[name] = max(volatility, columns.get(name, Volatility.NONE))
    return columns
