"""The probes that compare two relations, and the reader of their answers."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from typing import Any

from certification_pipeline.compare.difference import Difference, RowCounts, SampleRow
from certification_pipeline.compare.differing_rows import DifferingRows, SharedColumn
from certification_pipeline.compare.digests import Digester
from certification_pipeline.compare.kinds import NUMBERS
from certification_pipeline.compare.layout import Layout, Rows
from certification_pipeline.compare.slices import slice_name, slice_sql
from certification_pipeline.compare.sums import sums_in
from certification_pipeline.compare.values import alike
from certification_pipeline.sql.queries import filtered
from certification_pipeline.warehouses.base import FLAGGED, Answers, Probe, answer_to
from certification_pipeline.warehouses.spelling import spelling_of

_COUNTS = "certify__counts"


@dataclass(frozen=True)
class Comparison:
    """Columns are matched by name, in any case and order."""

    before: Rows
    after: Rows
    layout: Layout
    dialect: str
    ignored: Collection[str] = ()
    """Columns whose values are left out. See `Layout.essential` before leaving one out."""
    tolerance: Mapping[str, Decimal | float] = field(default_factory=dict)
    """For a numeric column, the absolute difference allowed in one row."""
    sample_rows: int = 0
    digests: bool = False
    """Whether to take each side's digests too, slice by slice."""
    optional: bool = False

    @cached_property
    def probes(self) -> tuple[Probe]:
        """One statement, so that a warehouse bills each side once."""
        counts, first = f"({self._differing.counts()})", ""
        if self._may_share_digests:
            counts, first = _COUNTS, f"WITH {_COUNTS} AS {counts}\n"
        parts = [
            f"{first}SELECT 'rows' AS part, {FLAGGED}, slice_before AS slice_text, slice_after,"
            f" sums FROM {counts} AS certify__rows_part"
        ]
        parts += [
            f"SELECT '{name}', FALSE, slice_text, NULL, sums"
            f" FROM ({side.probe.sql}) AS certify__{name}_part"
            for name, side in self._sides.items()
        ]
        sample = self._differing.sample(self.sample_rows) if self.sample_rows else None
        return (Probe("\nUNION ALL\n".join(parts), sample, optional=self.optional, many=True),)

    def read(self, answers: Answers) -> Difference:
        """Raises the `QueryError` or `Inconclusive` that the probe met."""
        answer = answer_to(self.probes[0], answers)
        parts = defaultdict(list)
        for row in answer.rows:
            parts[row["part"], bool(row[FLAGGED])].append(row)
        before, after = (side.digests(parts[name, False]) for name, side in self._sides.items())
        if self._may_share_digests and not parts["rows", True]:
            before = after
        [by_key] = sums_in(parts["rows", False][0])
        rows, slices = RowCounts(), defaultdict[str, RowCounts](RowCounts)
        for row in parts["rows", True]:
            counts = self._counts(row)
            rows.add(counts)
            ends = ["slice_text"] * bool(counts.removed or counts.changed)
            ends += ["slice_after"] * bool(counts.added or counts.changed)
            for name in {slice_name(row[end], self._layout) for end in ends}:
                slices[name].add(counts)
        old, new = self.before.by_name, self.after.by_name
        return Difference(
            layout=self._layout if by_key else replace(self._layout, key=()),
            rows=rows,
            slices=dict(sorted(slices.items())),
            before=before,
            after=after,
            added_columns=tuple(field for name, field in new.items() if name not in old),
            removed_columns=tuple(field for name, field in old.items() if name not in new),
            retyped_columns=tuple(
                (old[name], field)
                for name, field in new.items()
                if name in old and old[name].type != field.type
            ),
            sample=tuple(sorted(map(self._sample_row, answer.sample), key=_values)),
        )

    @cached_property
    def _layout(self) -> Layout:
        return self.layout.within([self.before, self.after], self.dialect, self.ignored)

    @cached_property
    def _columns(self) -> list[SharedColumn]:
        left_out = {name.lower() for name in self.ignored}
        key = {self.after[name] for name in self._layout.key}
        tolerances = {
            name.lower(): Decimal(str(amount))
            for name, amount in self.tolerance.items()
            if all(side.has(name, NUMBERS, self.dialect) for side in (self.before, self.after))
            and self.after[name] not in key
        }
        columns = []
        for at, (name, new) in enumerate(self.after.by_name.items()):
            if name in self.before.by_name and name not in left_out:
                allowed = tolerances.get(name)
                values = alike(self.before[name], new, self.dialect, is_exact=not allowed)
                columns.append(SharedColumn(new.name, f"c{at}", values, new in key, allowed))
        return columns

    @cached_property
    def _differing(self) -> DifferingRows:
        was_in, is_in = (
            slice_sql(side, self._layout, self.dialect, buckets=self.digests)
            for side in (self.before, self.after)
        )
        sources = self.before.source, self.after.source
        return DifferingRows(sources, (was_in, is_in), self._columns, spelling_of(self.dialect))

    @cached_property
    def _may_share_digests(self) -> bool:
        """Hashing is most of the work, and where no row differs, one side's digests serve both."""
        return (
            self.digests
            and spelling_of(self.dialect).keeps_ctes
            and set(self.before.fields) == set(self.after.fields)
            and all(column.is_exact for column in self._columns)
        )

    @cached_property
    def _sides(self) -> dict[str, Digester]:
        before = self.before
        if self._may_share_digests:
            differs = f"EXISTS (SELECT 1 FROM {_COUNTS} WHERE {FLAGGED})"
            before = replace(before, source=filtered(before.source, differs))
        return {
            name: Digester(rows, self._layout, self.dialect, self.ignored, not self.digests)
            for name, rows in (("before", before), ("after", self.after))
        }

    def _counts(self, row: Mapping[str, Any]) -> RowCounts:
        added, removed, changed, *each = map(int, sums_in(row))
        columns = zip((column.name for column in self._differing.compared), each, strict=True)
        return RowCounts(added, removed, changed, +Counter(dict(columns)))

    def _sample_row(self, row: Mapping[str, Any]) -> SampleRow:
        before, after = ({c.name: row[f"{s}{c.alias}_text"] for c in self._columns} for s in "ba")
        if removed := int(row["removed"]):
            return SampleRow(before, None, count=removed)
        if added := int(row["added"]):
            return SampleRow(None, after, count=added)
        changed = (column.name for column in self._columns if int(row.get(f"d{column.alias}", 0)))
        return SampleRow(before, after, tuple(changed))


def _values(row: SampleRow) -> list[str]:
    return [value or "" for value in (row.before or row.after or {}).values()]
