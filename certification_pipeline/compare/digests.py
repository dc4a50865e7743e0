"""What can be recorded of a relation, slice by slice, to tell later whether it has moved.

A column's digest is a sum over the rows, so it does not depend on their order, notices a row that
is there twice, and adds up from days to a month. Each row adds the first 7 bytes of the MD5 of its
key and its value, in their text form.

No hash of a float lasts: a rebuild may change its last digits, and wherever it is rounded, some
value lies on the edge. So a float adds its size, on the scale of `FLOAT_ERROR`, times a weight that
its key's hash decides. Such a digest starts with `~`, and two of them match if they are close.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from decimal import Context, Decimal
from functools import cached_property, reduce
from typing import Any

from certification_pipeline.compare.kinds import Kind, kind_of
from certification_pipeline.compare.layout import Layout, Rows
from certification_pipeline.compare.slices import day_of, key_text, month_of, slice_name, slice_sql
from certification_pipeline.compare.sums import sums_in, sums_sql
from certification_pipeline.compare.values import ROW, Value, joined_text
from certification_pipeline.report.digest import FLOAT_STEPS, FLOAT_WEIGHTS, WHOLE_ROW, Digest
from certification_pipeline.warehouses.base import Answers, Probe, answer_to
from certification_pipeline.warehouses.spelling import spelling_of

_EXACT = Context(prec=120, traps=[])
_FLOAT_DIGITS = Context(prec=13, traps=[])
_MODULUS = 2**56


@dataclass(frozen=True)
class Digester:
    rows: Rows
    layout: Layout
    dialect: str
    ignored: Collection[str] = ()
    totals_only: bool = False
    optional: bool = False

    @cached_property
    def probe(self) -> Probe:
        spelling, layout = spelling_of(self.dialect), self._layout
        where = slice_sql(self.rows, layout, self.dialect, buckets=not self.totals_only)
        values, sums = [f"{where} AS slice"], ["1"]
        for at, name in enumerate(layout.summed):
            measure = Value.of(self.rows[name], self.dialect)
            measure = measure.float() if measure.kind is Kind.FLOAT else measure
            values.append(f"{measure.sql} AS m{at}")
            is_integer = measure.kind is Kind.INTEGER
            sums.append(f"CAST(m{at} AS {spelling.wide_integer})" if is_integer else f"m{at}")
        if self._columns:
            key = key_text(self.rows, layout, self.dialect)
            values.append(f"{key} AS k")
            if any(value.kind is Kind.FLOAT for value in self._columns.values()):
                values.append(f"{_weight(spelling.hash.format(key))} AS weight")
            values += [f"{value.sql} AS c{at}" for at, value in enumerate(self._columns.values())]
            sums += [f"CAST({term} AS {spelling.wide_integer})" for term in self._terms().values()]
        rows = f"SELECT {', '.join(values)} FROM {self.rows.source} AS {ROW}{spelling.once}"
        sql = (
            f"SELECT CAST(slice AS {spelling.text}) AS slice_text, {sums_sql(sums, spelling)}\n"
            f"FROM ({rows}) AS certify__values GROUP BY slice"
        )
        return Probe(sql, optional=self.optional, many=True)

    def read(self, answers: Answers) -> dict[str, Digest]:
        """By slice, in order. A slice with no rows is left out."""
        return self.digests(answer_to(self.probe, answers).rows)

    def digests(self, rows: Iterable[Mapping[str, Any]]) -> dict[str, Digest]:
        slices, names = defaultdict(list), list(self._terms())
        for row in rows:
            slices[slice_name(row["slice_text"], self._layout)].append(self._digest(row, names))
        return {name: reduce(_added, parts) for name, parts in sorted(slices.items())}

    @cached_property
    def _layout(self) -> Layout:
        return self.layout.within([self.rows], self.dialect, self.ignored)

    @cached_property
    def _columns(self) -> dict[str, Value]:
        """Floats as they are, and the rest as text."""
        left_out = {name.lower() for name in self.ignored}
        values = {
            name: Value.of(field, self.dialect)
            for name, field in sorted(self.rows.by_name.items())
            if name not in left_out and not self.totals_only
        }
        return {name: v.float() if v.kind is Kind.FLOAT else v.text() for name, v in values.items()}

    def _terms(self) -> dict[str, str]:
        """What one row adds to each digest."""
        spelling = spelling_of(self.dialect)

        def hashed(*texts: str) -> str:
            return spelling.hash.format(f"k || {joined_text(texts, spelling)}")

        terms, texts = {}, []
        for at, (name, value) in enumerate(self._columns.items()):
            if value.kind is Kind.FLOAT:
                terms[name] = f"weight * {_size(f'c{at}')}"
            else:
                terms[name] = hashed(f"c{at}")
                texts.append(f"c{at}")
        return terms | ({WHOLE_ROW: hashed(*texts)} if texts and not self._layout.key else {})

    def _digest(self, row: Mapping[str, Any], names: Iterable[str]) -> Digest:
        count, *sums = sums_in(row)
        totals, columns = {}, {}
        for name, total in zip(self._layout.summed, sums, strict=False):
            is_float = kind_of(self.rows[name].type, self.dialect) is Kind.FLOAT
            totals[name] = Decimal(f"{_FLOAT_DIGITS.normalize(total):f}") if is_float else total
        for name, number in zip(names, map(int, sums[len(totals) :]), strict=True):
            is_float = name in self._columns and self._columns[name].kind is Kind.FLOAT
            columns[name] = f"~{number}" if is_float else f"{number % _MODULUS:014x}"
        return Digest(rows=int(count), totals=totals, columns=columns)


def merged(slices: Mapping[str, Digest], layout: Layout) -> Digest:
    """The digest of all their rows. A semi-additive total is that of the last day among them."""
    whole = reduce(_added, slices.values(), Digest())
    last = slices[max(days)].totals if (days := list(filter(day_of, slices))) else {}
    balances = {name.lower() for name in layout.semi_additive}
    totals = {
        name: last[name] if name.lower() in balances else total
        for name, total in whole.totals.items()
        if name in last or name.lower() not in balances
    }
    return whole.model_copy(update={"totals": totals})


def by_month(slices: Mapping[str, Digest], layout: Layout) -> dict[str | None, Digest]:
    """Rows that have no day are under None."""
    months: dict[str | None, dict[str, Digest]] = defaultdict(dict)
    for name, digest in slices.items():
        months[month_of(name)][name] = digest
    return {month: merged(days, layout) for month, days in months.items()}


def _weight(hashed: str) -> str:
    return f"(1 - 2 * MOD({hashed}, 2)) * ({FLOAT_WEIGHTS} + MOD({hashed}, {FLOAT_WEIGHTS - 1}))"


def _size(value: str) -> str:
    """No finite float's ASINH is beyond 711, so what is not one gets a size of its own."""
    size = (
        f"CASE WHEN ABS(ASINH({value})) < 720 THEN ASINH({value}) WHEN {value} IS NULL THEN 730"
        f" WHEN {value} < 0 THEN -740 WHEN 1 / {value} = 0 THEN 740 ELSE 750 END"
    )
    return f"CAST(ROUND({size} * {FLOAT_STEPS}) AS BIGINT)"


def _added(one: Digest, other: Digest) -> Digest:
    totals = one.totals | other.totals
    for name in one.totals.keys() & other.totals.keys():
        totals[name] = _EXACT.add(one.totals[name], other.totals[name])
    columns = one.columns | other.columns
    for name in one.columns.keys() & other.columns.keys():
        ours, theirs = one.columns[name], other.columns[name]
        if ours.startswith("~"):
            columns[name] = f"~{int(ours[1:]) + int(theirs[1:])}"
        else:
            columns[name] = f"{(int(ours, 16) + int(theirs, 16)) % _MODULUS:014x}"
    return Digest(rows=one.rows + other.rows, totals=totals, columns=columns)
