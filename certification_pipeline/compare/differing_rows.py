"""The SQL that finds the rows in which two relations differ.

Rows are paired by their key, in one join. Whether that key is unique is not known until the query
runs, so the same query holds the comparison of multisets too, and only one of the two gets rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from certification_pipeline.compare.kinds import Kind
from certification_pipeline.compare.sums import sums_sql
from certification_pipeline.compare.values import ROW, Value, chained
from certification_pipeline.report.digest import FLOAT_ERROR
from certification_pipeline.warehouses.base import FLAGGED
from certification_pipeline.warehouses.spelling import Spelling


@dataclass(frozen=True)
class SharedColumn:
    """One that both sides have. Queries call it by its position."""

    name: str
    alias: str
    values: tuple[Value, Value]
    is_key: bool
    tolerance: Decimal | None

    @property
    def is_float(self) -> bool:
        return self.values[0].kind is Kind.FLOAT

    @property
    def is_exact(self) -> bool:
        return not (self.is_float or self.tolerance)

    def differs(self, one: str, other: str) -> str:
        """1 or 0."""
        same = [f"{one} IS NOT DISTINCT FROM {other}"]
        if self.is_float:
            same.append(f"ABS(ASINH({one}) - ASINH({other})) <= {FLOAT_ERROR}")
        if self.tolerance:
            # As floats, 1.01 and 1.00 are a little more than 0.01 apart.
            slack = f" * {1 + 1e-6}" if self.is_float else ""
            same.append(f"ABS({one} - {other}) <= {self.tolerance:f}{slack}")
        return f"CASE {' '.join(f'WHEN {each} THEN 0' for each in same)} ELSE 1 END"


@dataclass(frozen=True)
class DifferingRows:
    sources: tuple[str, str]
    slices: tuple[str, str]
    columns: Sequence[SharedColumn]
    spelling: Spelling

    def counts(self) -> str:
        """A row for each pair of slices, before and after, in which rows differ.

        Its sums are of the rows added, removed and changed, and changed in each of `compared`. One
        more row, which is not flagged, has 1 if the rows were paired by their key.
        """
        terms = ["added", "removed", "changed", *(f"d{c.alias} * changed" for c in self.compared)]
        text = self.spelling.text
        return (
            f"{self._with_key}\n"
            f"SELECT TRUE AS {FLAGGED}, CAST(was_in AS {text}) AS slice_before,"
            f" CAST(is_in AS {text}) AS slice_after, {sums_sql(terms, self.spelling)}\n"
            f"FROM ({self._differing(())}) AS certify__differing GROUP BY was_in, is_in\n"
            "UNION ALL SELECT FALSE, NULL, NULL, CASE WHEN is_unique THEN '1' ELSE '0' END"
            " FROM certify__key"
        )

    def sample(self, limit: int) -> str:
        """Any rows that differ, with each column before (`b`) and after (`a`) as text."""
        shown = ["removed", "added", *(f"d{column.alias}" for column in self.compared)]
        shown += [
            f"CAST({side}{column.alias} AS {self.spelling.text}) AS {side}{column.alias}_text"
            for column in self.columns
            for side in "ba"
        ]
        return (
            f"{self._with_key}\nSELECT {', '.join(shown)}\n"
            f"FROM ({self._differing(self.columns)}) AS certify__differing LIMIT {limit}"
        )

    @property
    def _key(self) -> list[SharedColumn]:
        return [column for column in self.columns if column.is_key]

    @property
    def compared(self) -> list[SharedColumn]:
        """Those in which a pair of rows can differ."""
        return [column for column in self.columns if self._key and not column.is_key]

    @property
    def _with_key(self) -> str:
        repeats = " OR ".join(
            f"EXISTS (SELECT 1 FROM ({self._side(at, self._key)}) AS certify__keys"
            f" GROUP BY {_names(self._key)} HAVING COUNT(*) > 1)"
            for at in (0, 1)
        )
        is_unique = f"NOT ({repeats})" if self._key else "FALSE"
        return f"WITH certify__key AS (SELECT {is_unique} AS is_unique)"

    def _differing(self, shown: Sequence[SharedColumn]) -> str:
        if not self._key:
            return self._as_multisets(shown, "TRUE")
        by_key = self._by_key(shown, "(SELECT is_unique FROM certify__key)")
        as_multisets = self._as_multisets(shown, "(SELECT NOT is_unique FROM certify__key)")
        return f"{by_key}\nUNION ALL\n{as_multisets}"

    def _side(self, at: int, columns: Sequence[SharedColumn], condition: str = "TRUE") -> str:
        values = "".join(f", {column.values[at].sql} AS {column.alias}" for column in columns)
        return (
            f"SELECT {2 * at - 1} AS surplus, {self.slices[at]} AS slice{values}\n"
            f"FROM {self.sources[at]} AS {ROW} WHERE {condition}"
        )

    def _by_key(self, shown: Sequence[SharedColumn], condition: str) -> str:
        flags = {c.alias: c.differs(f"b.{c.alias}", f"a.{c.alias}") for c in self.compared}
        pair = ["b.slice AS was_in", "a.slice AS is_in"]
        pair += [
            "CASE WHEN a.surplus IS NULL THEN 1 ELSE 0 END AS removed",
            "CASE WHEN b.surplus IS NULL THEN 1 ELSE 0 END AS added",
        ]
        pair += [f"{flag} AS d{alias}" for alias, flag in flags.items()]
        pair += [f"{side}.{c.alias} AS {side}{c.alias}" for c in shown for side in "ba"]
        same_key = [self.spelling.joins.format(f"b.{c.alias}", f"a.{c.alias}") for c in self._key]
        before, after = (self._side(at, self.columns, condition) for at in (0, 1))
        return (
            "SELECT 1 - removed - added AS changed, *\n"
            f"FROM (SELECT {', '.join(pair)}\n"
            f"FROM ({before}) AS b\nFULL JOIN ({after}) AS a\n"
            f"ON {chained(same_key, 'AND')}{self.spelling.once}) AS certify__pairs\n"
            f"WHERE {chained(['removed', 'added', *(f'd{alias}' for alias in flags)], '+')} > 0"
        )

    def _as_multisets(self, shown: Sequence[SharedColumn], condition: str) -> str:
        both = "\nUNION ALL\n".join(self._side(at, self.columns, condition) for at in (0, 1))
        names = _names(self.columns, "slice")
        rows = (
            f"SELECT {names}, SUM(surplus) AS surplus FROM ({both}) AS certify__both\n"
            f"GROUP BY {names} HAVING SUM(certify__both.surplus) <> 0"
        )
        if not all(column.is_exact for column in self.columns):
            rows = self._without_near_pairs(rows)
        selected = ["slice AS was_in", "slice AS is_in"]
        selected += ["GREATEST(-surplus, 0) AS removed", "GREATEST(surplus, 0) AS added"]
        selected += [f"0 AS d{column.alias}" for column in self.compared]
        selected += [f"{c.alias} AS {side}{c.alias}" for c in shown for side in "ba"]
        return f"SELECT 0 AS changed, {', '.join(selected)}\nFROM ({rows}) AS certify__unmatched"

    def _without_near_pairs(self, unmatched: str) -> str:
        """Sorts the rows so that near ones are neighbours, and lets each run of them cancel out."""
        near = [column for column in self.columns if not column.is_exact]
        exact = _names([column for column in self.columns if column.is_exact], "slice")
        # Unrelated weights, so that rows which differ do not fall between two that are near.
        sizes = [
            f"{(at + 2) ** 0.5:.6f} * CASE WHEN ABS(ASINH({c.alias})) < 720"
            f" THEN ASINH({c.alias}) ELSE 720 END"
            for at, c in enumerate(near)
        ]
        ranked = (
            f"SELECT *, ROW_NUMBER() OVER (PARTITION BY {exact} ORDER BY {chained(sizes, '+')},"
            f" {_names(near)}) AS place FROM ({unmatched}) AS certify__left"
        )
        window = f"WINDOW w AS (PARTITION BY {exact} ORDER BY place)"
        previous = "".join(f", LAG({c.alias}) OVER w AS p{c.alias}" for c in near)
        gaps = chained([column.differs(column.alias, f"p{column.alias}") for column in near], "+")
        runs = (
            f"SELECT *, SUM({gaps}) OVER w AS run\n"
            f"FROM (SELECT *{previous} FROM ({ranked}) AS certify__ranked {window})"
            f" AS certify__neighbours {window}"
        )
        least = ", ".join(f"MIN({column.alias}) AS {column.alias}" for column in near)
        return (
            f"SELECT {exact}, {least}, SUM(surplus) AS surplus FROM ({runs}) AS certify__runs\n"
            f"GROUP BY {exact}, run HAVING SUM(certify__runs.surplus) <> 0"
        )


def _names(columns: Sequence[SharedColumn], *more: str) -> str:
    return ", ".join([*more, *(column.alias for column in columns)])
