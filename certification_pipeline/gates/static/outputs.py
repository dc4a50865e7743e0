"""The columns that a query returns, as far as its own text tells."""

from collections import ChainMap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from sqlglot import exp

from certification_pipeline.project.nodes import EPHEMERAL_PREFIX


@dataclass(frozen=True)
class Outputs:
    names: tuple[str, ...] = ()
    """Those that are certain. An expression with no alias has none."""
    star: exp.Expr | None = None
    """The last star that brings in columns which the model does not name."""


_Ctes = ChainMap[str, Outputs]


def outputs_of(query: exp.Query, spelled_out: Iterable[str] = ()) -> Outputs:
    """A star over a `schema.table` that is `spelled_out` counts as none."""
    return _of_query(query, ChainMap({name.lower(): Outputs() for name in spelled_out}))


def sources_of(select: exp.Select) -> Iterator[exp.Expr]:
    """What its FROM and joins read, also inside brackets."""
    start = select.args.get("from_")
    pending = [*([start] if start else []), *(select.args.get("joins") or ())][::-1]
    while pending:
        clause = pending.pop()
        if isinstance(clause, exp.Join) and clause.kind in ("SEMI", "ANTI"):
            continue
        source = clause.this
        pending += reversed(source.args.get("joins") or ())
        if isinstance(source, exp.Subquery) and not source.alias and _is_join(source.this):
            pending.append(source)
        else:
            yield source


def _is_join(bracketed: exp.Expr) -> bool:
    return isinstance(bracketed, exp.Table) or bool(
        isinstance(bracketed, exp.Subquery) and bracketed.args.get("joins")
    )


def _of_query(query: exp.Expr, ctes: _Ctes) -> Outputs:
    if isinstance(query, exp.Select) and all(map(_is_one_named_column, query.expressions)):
        names = () if query.args.get("kind") == "VALUE" else query.expressions
        return Outputs(_distinct(item.output_name for item in names))  # whatever its CTEs return
    if with_ := query.args.get("with_"):
        ctes = ctes.new_child()
        for cte in with_.expressions:
            if with_.recursive or isinstance(cte.this, exp.Union):
                ctes.setdefault(cte.alias.lower(), Outputs())  # it may read itself
            ctes[cte.alias.lower()] = _renamed(cte) or _of_query(cte.this, ctes)
    if isinstance(query, exp.Select):
        return _merged(_of_item(item, query, ctes) for item in query.expressions)
    if isinstance(query, exp.SetOperation):
        return _of_set_operation(query, ctes)
    if isinstance(query, exp.Subquery):
        return _of_query(query.this, ctes)
    if isinstance(query, exp.Table | exp.Pivot):  # a join in brackets, or a PIVOT statement
        return Outputs(star=query)
    return Outputs()


def _is_one_named_column(item: exp.Expr) -> bool:
    if type(item) is exp.Column:
        return type(item.this) is exp.Identifier
    return type(item) is exp.Alias and type(item.this) is not exp.Columns


def _of_set_operation(operation: exp.SetOperation, ctes: _Ctes) -> Outputs:
    """The first branch names the columns, and a star in any branch leaves them open."""
    branches = []
    first: exp.Expr = operation
    while isinstance(first, exp.SetOperation):
        branch = _of_query(first.expression, ctes)
        adds_names = first.args.get("by_name") and first.kind != "INNER" and first.side != "LEFT"
        branches.append(branch if adds_names else replace(branch, names=()))
        first = first.this
    return _merged([_of_query(first, ctes), *reversed(branches)])


def _of_item(item: exp.Expr, select: exp.Select, ctes: _Ctes) -> Outputs:
    if isinstance(item, exp.Star):
        return _of_star(item, list(sources_of(select)), ctes)
    if isinstance(item, exp.Column) and isinstance(item.this, exp.Star):
        named = [s for s in sources_of(select) if _source_name(s) == item.table.lower()]
        return _of_star(item.this, named, ctes) if named else Outputs(star=item.this)
    if isinstance(item, exp.Dot) and item.is_star and isinstance(item.this.unnest(), exp.Struct):
        return Outputs()
    if isinstance(item, exp.Dot) and item.is_star:
        return Outputs(star=item.expression)
    if isinstance(item.unalias(), exp.Columns) or isinstance(item.this, exp.Columns):
        return Outputs(star=item)
    is_named = isinstance(item.unnest() if type(item) is exp.Paren else item, _NAMED)
    is_value = select.args.get("kind") == "VALUE"
    return Outputs((item.output_name,)) if is_named and not is_value else Outputs()


_NAMED = (exp.Alias, exp.Column, exp.Dot)


def _of_star(star: exp.Star, sources: list[exp.Expr], ctes: _Ctes) -> Outputs:
    if star.args.get("ilike"):
        return Outputs(star=star)
    outputs = _merged(_of_source(source, star, ctes) for source in sources)
    dropped = {column.name.lower() for column in star.args.get("except_") or ()}
    renamed = {alias.this.name.lower(): alias.alias for alias in star.args.get("rename") or ()}
    names = (renamed.get(n.lower(), n) for n in outputs.names if n.lower() not in dropped)
    return Outputs(tuple(names), outputs.star and star)


def _of_source(source: exp.Expr, star: exp.Star, ctes: _Ctes) -> Outputs:
    if isinstance(source, exp.Lateral) and isinstance(source.this, exp.Subquery):
        source = source.this
    if isinstance(source, exp.Subquery):
        outputs = _renamed(source) or _of_query(source.this, ctes)
    elif not isinstance(source, exp.Table) or isinstance(source.this, exp.GenerateSeries):
        # An UNNEST of structs returns their fields, whatever its alias says.
        outputs = (None if isinstance(source, exp.Unnest) else _renamed(source)) or Outputs()
    elif (name := ".".join(filter(None, (source.db, source.name))).lower()) not in ctes:
        outputs = Outputs(star=star)
    elif name.startswith(EPHEMERAL_PREFIX):  # it is another model that names these
        outputs = replace(ctes[name], star=star)
    else:
        outputs = _renamed(source) or ctes[name]
    return replace(outputs, names=()) if source.args.get("pivots") else outputs


def _source_name(source: exp.Expr) -> str:
    """BigQuery's alias of an UNNEST is parsed as the name of a column."""
    return (source.alias_or_name or "".join(source.alias_column_names[:1])).lower()


def _renamed(aliased: exp.Expr) -> Outputs | None:
    names = aliased.alias_column_names
    return Outputs(tuple(names)) if names else None


def _merged(outputs: Iterable[Outputs]) -> Outputs:
    parts = list(outputs)
    star = next((part.star for part in parts if part.star), None)
    return Outputs(_distinct(name for part in parts for name in part.names), star)


def _distinct(names: Iterable[str]) -> tuple[str, ...]:
    first: dict[str, str] = {}
    for name in names:
        first.setdefault(name.lower(), name)
    return tuple(first.values())
