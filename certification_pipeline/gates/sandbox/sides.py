"""The two tables that are checked, the candidate and production's, as queries read them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from certification_pipeline.gates.sandbox.candidate import Candidate
from certification_pipeline.gates.sandbox.context import Fields, Sandbox, moved_column
from certification_pipeline.gates.sandbox.extent import Extent
from certification_pipeline.gates.sandbox.window import PartitionColumn
from certification_pipeline.project.nodes import Relation
from certification_pipeline.sql.queries import Query, filtered, quoted, table
from certification_pipeline.warehouses.base import Table


@dataclass(frozen=True)
class Side:
    """`whole` and `window` can stand in a FROM clause. With no window, they are the same rows."""

    whole: str
    window: str
    fields: Fields
    partition: PartitionColumn | None
    others: Mapping[Relation, str] = field(default_factory=dict)
    """The temp tables that a test reads in place of other relations."""


@dataclass(frozen=True)
class Sides:
    tables: tuple[Table, ...]
    """What must be built."""
    candidate: Side
    production: Side | None
    has_window: bool
    is_whole: bool
    """If not, only the window of the candidate is built."""

    @classmethod
    def of(cls, sandbox: Sandbox, candidate: Candidate, extent: Extent, *, whole: bool) -> Self:
        own, window = candidate.table, extent.window
        built = own
        if not whole:
            built = replace(own, sql=str(Query.of(own.sql, sandbox.dialect).where(window)))
        tables = tuple(built if each is own else each for each in candidate.overlay.tables.values())
        others = {r: name for r, name in candidate.overlay.names.items() if name != own.name}
        rows = filtered(own.name, window if whole else None)
        ours = Side(own.name, rows, candidate.fields, extent.partitions.candidate, others)
        return cls(tables, ours, _production(sandbox, candidate, extent), bool(window), whole)


def _production(sandbox: Sandbox, candidate: Candidate, extent: Extent) -> Side | None:
    model, column = sandbox.model, extent.partitions.production
    if (fields := sandbox.production(model)) is None:
        return None
    source, selected, partition = table(model.relation, sandbox.dialect), "*", column
    if (moved := moved_column(model)) and moved in candidate.fields.keys() - fields.keys():
        own = candidate.fields[moved]
        selected = f"*, CAST(_PARTITIONTIME AS {own.type}) AS {quoted(own.name, sandbox.dialect)}"
        fields, partition = {**fields, moved: own}, extent.partitions.candidate

    def since(start: int | None) -> str:
        # From the first partition on is every row, and still satisfies `require_partition_filter`.
        if column and (start is not None or sandbox.warehouse.bills):
            return f"(SELECT {selected} FROM {source} WHERE {column.since(start or 0)})"
        return source

    return Side(since(None), since(extent.start), fields, partition)
