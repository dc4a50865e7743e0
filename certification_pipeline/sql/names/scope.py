"""The names that an expression can see, and what a dotted path means among them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlglot import exp

from certification_pipeline.sql.names.resolution import Miss, Place
from certification_pipeline.sql.names.session import Session
from certification_pipeline.sql.names.values import (
    SCALAR,
    UNNAMED,
    Column,
    Name,
    Row,
    TableName,
    Value,
    joint_gap,
    struct_of,
)

_PIPE_STEP = re.compile(r"__tmp\d+")
"""sqlglot turns the steps of pipe syntax into CTEs, and so loses their tables' aliases."""
_RENUMBERED = re.compile(r"(.+)[_:]\d+")


@dataclass(slots=True, eq=False)
class Source:
    """An item of a FROM clause."""

    name: Name
    row: Row
    label: str
    table: TableName | None = None
    qualifiers: TableName = ()
    """The database and schema that may stand before its name, in lower case."""
    pseudo_columns: frozenset[str] = frozenset()

    @property
    def place(self) -> Place:
        return Place(self.label, self.row, self.table)

    @property
    def value(self) -> Value:
        return self.row.value or struct_of(self.row)

    def find(self, name: Name) -> Value | None:
        return self.row.find(name) or (SCALAR if name.key in self.pseudo_columns else None)


class _Meaning(NamedTuple):
    """What the first parts of a path may stand for. With no value, that is the source itself."""

    parts: int
    value: Value | None
    source: Source | None = None


@dataclass(slots=True, eq=False)
class Scope:
    session: Session
    outer: "Scope | None" = None
    sources: list[Source] = field(default_factory=list)
    ctes: dict[str, tuple[Name, Row]] = field(default_factory=dict)
    merged: dict[str, Column] = field(default_factory=dict)
    """The columns of USING."""
    aliases: dict[str, Column] = field(default_factory=dict)
    is_lenient: bool = False
    """Whether a name here may be something other than a column, so that no miss counts."""

    def inner(self, *sources: Source) -> "Scope":
        return Scope(self.session, self, list(sources))

    def lenient(self) -> "Scope":
        return Scope(self.session, self, is_lenient=True)

    def outwards(self) -> Iterator["Scope"]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.outer

    def cte(self, name: Name) -> Row | None:
        for scope in self.outwards():
            if (found := scope.ctes.get(name.key)) and found[0].means(name):
                return found[1]
        return None

    def source_of(self, path: Sequence[exp.Expr]) -> Source | None:
        """The FROM item that the path starts in."""
        names = [self.session.dialect.name(part) for part in path]
        meanings = (meaning for scope in self.outwards() for meaning in scope._meanings(names))
        return next((meaning.source for meaning in meanings if meaning.source), None)

    def resolve(self, path: Sequence[exp.Expr]) -> Value:
        """Any reading of the path that works will do. If none does, the likeliest is blamed."""
        dialect = self.session.dialect
        names = [dialect.name(part) for part in path]
        passed: list[Source] = []
        blamed = None
        for scope in self.outwards():
            for meaning in scope._meanings(names):
                value, miss = self._follow(meaning, path, names)
                if miss is None:
                    return value
                blamed = blamed or (value, miss)
            if blamed and dialect.is_strict:
                break
            passed += scope.sources
        if variable := self.session.variables.get(names[0].key):
            return self._follow(_Meaning(1, variable), path, names)[0]
        is_keyword = (
            names[0].key in dialect.keywords and not path[0].args.get("quoted") and not path[1:]
        )
        if is_keyword or names[-1].key == "nextval":
            return SCALAR
        if blamed:
            self._report(blamed[1])
            return blamed[0]
        if path[1:] and any(_PIPE_STEP.fullmatch(source.label) for source in passed):
            return self.resolve(path[1:])
        noun = "column" if len(path) == 1 else "column or table alias"
        return self.missing(path[0], [source.place for source in passed], noun)

    def field_of(self, value: Value, part: exp.Expr, label: str) -> Value:
        found, miss = self._field(value, part, label)
        self._report(miss)
        return found

    def column_of(self, place: Place, part: exp.Expr) -> Value:
        return place.row.find(self.session.dialect.name(part)) or self.missing(part, [place])

    def missing(self, part: exp.Expr, places: Sequence[Place], noun: str = "column") -> Value:
        """Report the name, and give what it may hold."""
        value, miss = self._miss(part, places, noun)
        self._report(miss)
        return value

    def _report(self, miss: Miss | None) -> None:
        if miss and not self.is_lenient:
            self.session.found.misses.append(miss)

    def _meanings(self, names: Sequence[Name]) -> Iterator[_Meaning]:
        first, dialect = names[0], self.session.dialect
        alias_wins = len(names) > 1 or dialect.id == "bigquery"
        named = list(self._sources_named(names)) if alias_wins else []
        yield from named
        if named and not dialect.has_struct_dots:
            return
        if (merged := self.merged.get(first.key)) and merged.name.means(first):
            yield _Meaning(1, merged.value)
        for source in () if named and dialect.is_strict else self.sources:
            if value := source.find(first):
                yield _Meaning(1, value, source)
        if (alias := self.aliases.get(first.key)) and alias.name.means(first):
            yield _Meaning(1, alias.value)
        if not alias_wins and dialect.has_row_values:
            yield from self._sources_named(names)

    def _sources_named(self, names: Sequence[Name]) -> Iterator[_Meaning]:
        for source in self.sources:
            if names[0].means(source.name):
                yield _Meaning(1, None, source)
            for count in range(1, min(3, len(names) - 1)) if source.table else ():
                before = {earlier.key for earlier in names[:count]}
                is_its_home = len(source.qualifiers) < 2 or before.issubset(source.qualifiers)
                if is_its_home and names[count].means(source.name):
                    yield _Meaning(count + 1, None, source)

    def _follow(
        self, meaning: _Meaning, path: Sequence[exp.Expr], names: Sequence[Name]
    ) -> tuple[Value, Miss | None]:
        used, value, source = meaning
        if value is None:
            assert source
            if used == len(path) or source.row.value:
                value = source.value
            elif value := source.find(names[used]):
                used += 1
            else:
                return self._miss(path[used], [source.place], "column")
        for index in range(used, len(path)):
            value, miss = self._field(value, path[index], path[index - 1].name)
            if miss:
                return value, miss
        return value, None

    def _field(self, value: Value, part: exp.Expr, label: str) -> tuple[Value, Miss | None]:
        if value.fields is None and value.kind != "scalar":
            return Value((value,), value.kind), None
        fields = value.fields or Row()
        if found := fields.find(self.session.dialect.name(part)):
            return found, None
        place = Place(label, fields, value.origin.table if value.origin else None)
        return self._miss(part, [place], "field")

    def _miss(
        self, part: exp.Expr, places: Sequence[Place], noun: str
    ) -> tuple[Value, Miss | None]:
        gap = joint_gap(place.row.gap for place in places)
        value = Value((gap.value,) if gap else ())
        if gap and all(place.row.gap and place.row.gap.is_told for place in places):
            return value, None
        doubt = gap.reason if gap else self._made_up(part.name.lower(), places)
        return value, Miss(part.name, self.session.line(part), tuple(places), noun, doubt)

    def _made_up(self, key: str, places: Sequence[Place]) -> str | None:
        """Why the warehouse itself may have given a column this name."""
        keys = [column.name.key for place in places for column in place.row.columns]
        if UNNAMED.key in keys and re.fullmatch(self.session.dialect.unaliased_names, key):
            return "the warehouse names an expression that has no alias"
        if (twin := _RENUMBERED.fullmatch(key)) and any(
            sum(column.name.key == twin[1] for column in place.row.columns) > 1 for place in places
        ):
            return "the warehouse renames a column that is selected twice"
        return None
