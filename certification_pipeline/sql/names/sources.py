"""The FROM clause: its items, and how joins combine their columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from sqlglot import exp

from certification_pipeline.sql.names.expressions import check_condition, evaluate, path_of
from certification_pipeline.sql.names.pivots import pivoted
from certification_pipeline.sql.names.resolution import Equality, Table
from certification_pipeline.sql.names.scope import Scope, Source
from certification_pipeline.sql.names.session import folded
from certification_pipeline.sql.names.table_functions import array_sources, function_row
from certification_pipeline.sql.names.values import (
    UNNAMED,
    Column,
    Name,
    Row,
    Value,
    either,
    joint_gap,
    renamed,
)


@dataclass
class From:
    """Fills a scope with sources."""

    scope: Scope
    star: list[Column] = field(default_factory=list)
    """What `*` stands for."""
    has_comma_join: bool = False
    _conditions: list[tuple[exp.Expr, int]] = field(default_factory=list)
    _filters: list[Source] = field(default_factory=list)

    @property
    def row(self) -> Row:
        return Row(self.star, joint_gap(source.row.gap for source in self._selectable))

    def add(self, item: exp.Expr, joins: Sequence[exp.Join] = ()) -> None:
        self.star += self._item(item)
        for join in joins:
            self.star = self._join(self.star, join)

    def check_conditions(self, aliases: dict[str, Column]) -> None:
        """After the select list, whose aliases some warehouses let an ON see."""
        for condition, visible in self._conditions:
            scope = replace(self.scope, sources=self.scope.sources[:visible], aliases=aliases)
            check_condition(condition, scope, is_join=True)

    @property
    def _selectable(self) -> list[Source]:
        return [source for source in self.scope.sources if source not in self._filters]

    def _item(self, item: exp.Expr) -> list[Column]:
        """Adds its sources to the scope, and gives its share of `*`."""
        first = len(self.scope.sources)
        if _is_bracketed_join(item):
            star = self._item(item.this)
            if item.alias:
                inside = self.scope.sources[first:]
                row = Row(star, joint_gap(source.row.gap for source in inside))
                self.scope.sources.append(aliased(item, Source(UNNAMED, row, ""), self.scope))
                star = list(self.scope.sources[-1].row.columns)
        else:
            sources = self._sources(item)
            self.scope.sources += sources
            star = [column for source in sources for column in star_of(source)]
        star = self.pivot(item, star, first)
        for join in item.args.get("joins") or ():
            star = self._join(star, join)
        return star

    def pivot(self, node: exp.Expr, star: list[Column], first: int = 0) -> list[Column]:
        """The node's pivots take the place of the sources from `first` on."""
        for pivot in node.args.get("pivots") or ():
            inputs = self.scope.sources[first:]
            row = Row(star, joint_gap(source.row.gap for source in inputs))
            row = pivoted(pivot, row, replace(self.scope, sources=inputs))
            source = aliased(pivot, Source(inputs[-1].name, row, "The pivot"), self.scope)
            if len(inputs) > 1:  # their join conditions still need them
                self.check_conditions({})
                self._conditions.clear()
            self.scope.sources[first:] = [source]
            star = list(source.row.columns)
        return star

    def _sources(self, item: exp.Expr) -> list[Source]:
        scope, dialect = self.scope, self.scope.session.dialect
        if isinstance(item, exp.Unnest):
            return array_sources(item, [evaluate(e, scope) for e in item.expressions], scope)
        if isinstance(item, exp.Table) and not isinstance(item.this, exp.Func):
            if path := self._array_path(item):
                return array_sources(item, [scope.resolve(path)], scope)
            return [aliased(item, self._named(item), scope)]
        if isinstance(item, exp.Subquery | exp.Values):
            sees = scope.outer if dialect.is_strict and scope.outer else scope
            row = scope.session.query(item.this if isinstance(item, exp.Subquery) else item, sees)
            return [aliased(item, Source(UNNAMED, row, "The subquery"), scope)]
        if isinstance(item, exp.Lateral) and isinstance(item.this, exp.Query):
            row = scope.session.query(item.this, scope)
            named = item if item.args.get("alias") else item.this
            return [aliased(named, Source(UNNAMED, row, "The subquery"), scope)]
        return [aliased(item, Source(UNNAMED, function_row(item, scope), "The function"), scope)]

    def _array_path(self, item: exp.Table) -> Sequence[exp.Expr] | None:
        """BigQuery reads `FROM t.lines` as an array where `t` is in scope."""
        if self.scope.session.dialect.id != "bigquery" or item.meta.get("quoted_table"):
            return None
        parts = item.parts
        source = self.scope.source_of(parts[:1]) if len(parts) > 1 else None
        is_alias = source and source.name.key == parts[0].name.lower()
        return parts if is_alias and all(map(path_of, parts)) else None

    def _named(self, item: exp.Table) -> Source:
        session = self.scope.session
        name = session.dialect.name(item.parts[-1]) if item.parts else UNNAMED
        if len(item.parts) == 1 and (row := self.scope.cte(name)):
            return Source(name, row, item.name)
        return table_source(item, session.use(item), self.scope)

    def _join(self, left: list[Column], join: exp.Join) -> list[Column]:
        first = len(self.scope.sources)
        right = self._item(join.this)
        for key in ("on", "match_condition"):
            if condition := join.args.get(key):
                self._conditions.append((condition, len(self.scope.sources)))
        keys = self._keys(join, left, right, first)
        self.has_comma_join |= not keys and not join.args.get("on")
        if join.kind in ("SEMI", "ANTI"):
            self._filters += self.scope.sources[first:]
            return left
        if not keys:
            return left + right
        self.scope.merged |= keys
        others = [column for column in right if column.name.key not in keys]
        if self.scope.session.dialect.id == "duckdb":  # there the keys keep their places
            in_place = [keys.pop(column.name.key, column) for column in left]
            return [*in_place, *keys.values(), *others]
        return [*keys.values(), *(c for c in left if c.name.key not in keys), *others]

    def _keys(
        self, join: exp.Join, left: list[Column], right: list[Column], first: int
    ) -> dict[str, Column]:
        """The columns that USING or NATURAL merges."""
        scope, session = self.scope, self.scope.session
        pairs: list[tuple[Name, Value, Value, exp.Expr]] = []
        lefts, rights = Row(left), Row(right)
        for key in join.args.get("using") or ():
            part = key.this if isinstance(key, exp.Column) else key
            name = session.dialect.name(part)
            ours = lefts.find(name) or self._key_in(scope.sources[:first], part)
            theirs = rights.find(name) or self._key_in(scope.sources[first:], part)
            pairs.append((name, ours, theirs, part))
        if join.method == "NATURAL":
            pairs = [(c.name, c.value, same, join) for c in left if (same := rights.find(c.name))]
        keys = {}
        for name, ours, theirs, node in pairs:
            session.found.equalities.append(Equality(ours, theirs, session.line(node), True))
            kept = {"RIGHT": [theirs], "FULL": [ours, theirs]}.get(join.side, [ours])
            keys[name.key] = Column(name, either(kept))
        return keys

    def _key_in(self, sources: list[Source], part: exp.Expr) -> Value:
        side = Scope(self.scope.session, None, sources, is_lenient=self.scope.is_lenient)
        return side.resolve([part])


def _is_bracketed_join(item: exp.Expr) -> bool:
    inner = item.this if isinstance(item, exp.Subquery) else None
    if isinstance(inner, exp.Subquery):
        return bool(inner.args.get("joins") or inner.alias) or _is_bracketed_join(inner)
    return isinstance(inner, exp.Table | exp.Unnest)


def table_source(node: exp.Table, table: Table, scope: Scope) -> Source:
    dialect = scope.session.dialect
    pseudo = dialect.pseudo_columns | ({"_table_suffix"} if node.name.endswith("*") else set())
    name = dialect.name(node.parts[-1]) if node.parts else UNNAMED
    qualifiers = folded(scope.session.name_of(node)[:-1])
    return Source(name, table.row, node.name, table.name, qualifiers, pseudo)


def aliased(item: exp.Expr, source: Source, scope: Scope) -> Source:
    if not (alias := item.args.get("alias")):
        return source
    name_of = scope.session.dialect.name
    source.row = renamed(source.row, [name_of(_identifier(column)) for column in alias.columns])
    if alias.this:
        source.label = source.label if isinstance(item, exp.Table) and item.name else alias.name
        source.name = name_of(alias.this)
    return source


def _identifier(column: exp.Expr) -> exp.Expr:
    return column.this if isinstance(column, exp.ColumnDef) else column


def star_of(source: Source) -> Sequence[Column]:
    value = source.row.value
    return [Column(source.name, value)] if value and not value.fields else source.row.columns
