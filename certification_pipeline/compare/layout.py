"""What is compared: a relation's rows, and the parts that its columns play."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from certification_pipeline.compare.kinds import DATES, NUMBERS, Kind, kind_of
from certification_pipeline.project.nodes import Model, unquoted
from certification_pipeline.warehouses.base import Field, by_name


@dataclass(frozen=True)
class Rows:
    source: str
    """What can stand in a FROM clause: a table's name, or a query in brackets."""
    fields: Sequence[Field]

    @cached_property
    def by_name(self) -> dict[str, Field]:
        return by_name(self.fields)

    def __getitem__(self, name: str) -> Field:
        return self.by_name.get(name) or self.by_name[name.lower()]

    def has(self, name: str, kinds: Collection[Kind], dialect: str) -> bool:
        is_there = name in self.by_name or name.lower() in self.by_name
        return is_there and kind_of(self[name].type, dialect) in kinds


@dataclass(frozen=True)
class Layout:
    """Columns by name, in any case."""

    key: tuple[str, ...] = ()
    period: str | None = None
    time_zone: str = "UTC"
    """Where the period column's days start, if it holds instants."""
    additive: tuple[str, ...] = ()
    semi_additive: tuple[str, ...] = ()
    non_additive: tuple[str, ...] = ()

    @property
    def summed(self) -> tuple[str, ...]:
        """The measures that have totals. A semi-additive one has none without a last day."""
        return (*self.additive, *(self.semi_additive if self.period else ()))

    def essential(self, names: Iterable[str]) -> list[str]:
        """Those that may not be left out in silence: the key, the period and the measures."""
        measures = (*self.additive, *self.semi_additive, *self.non_additive)
        parts = {name.lower() for name in (*self.key, self.period, *measures) if name}
        return [name for name in names if name.lower() in parts]

    def without_totals_of(self, names: Collection[str]) -> Self:
        """`names` are in lower case."""
        return replace(
            self,
            additive=tuple(name for name in self.additive if name.lower() not in names),
            semi_additive=tuple(name for name in self.semi_additive if name.lower() not in names),
        )

    def within(self, sides: Sequence[Rows], dialect: str, ignored: Iterable[str]) -> Self:
        """As much of it as every side has, with the right types and spelt as the last does."""
        left_out = {name.lower() for name in ignored}

        def kept(names: Iterable[str | None], kinds: Collection[Kind]) -> tuple[str, ...]:
            return tuple(
                sides[-1][name].name
                for name in names
                if name
                and name.lower() not in left_out
                and all(side.has(name, kinds, dialect) for side in sides)
            )

        key = kept(self.key, set(Kind))
        return replace(
            self,
            key=key if len(key) == len(self.key) else (),
            period=next(iter(kept([self.period], DATES)), None),
            additive=kept(self.additive, NUMBERS),
            semi_additive=kept(self.semi_additive, NUMBERS),
        )


def layout_of(model: Model, fields: Sequence[Field], dialect: str, time_zone: str) -> Layout:
    """A model's key, period column and measures, given the columns that it really has."""
    rows = Rows("", fields)
    declared = model.meta.get("period_column")
    named = [
        declared and unquoted(str(declared)),
        model.partitioning and model.partitioning.column,
        model.event_time,
    ]
    in_grain = [name for name in model.grain if rows.has(name, DATES, dialect)]
    periods = [name for name in named if name and rows.has(name, DATES, dialect)]
    periods += in_grain if len(in_grain) == 1 else []

    additivity = measures_of(model)

    def measures(kind: str) -> tuple[str, ...]:
        return tuple(f.name for name, f in rows.by_name.items() if additivity.get(name) == kind)

    return Layout(
        key=model.grain,
        period=rows[periods[0]].name if periods else None,
        time_zone=time_zone,
        additive=measures("additive"),
        semi_additive=measures("semi_additive"),
        non_additive=measures("non_additive"),
    )


def measures_of(model: Model) -> dict[str, str]:
    """The additivity of each, by lower-case name."""
    additivity = {unquoted(m.column).lower(): "non_additive" for m in model.measures}
    additivity |= {
        unquoted(m.column).lower(): "semi_additive" if m.has_non_additive_dimension else "additive"
        for m in model.measures
        if m.is_sum
    }
    return additivity | {
        column.name.lower(): str(stated)
        for column in model.columns
        if (stated := column.meta.get("additivity"))
    }
