"""One side of a diff as temp tables."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

from certification_pipeline.compare import Rows
from certification_pipeline.overlay import DoesNotBuild, Overlay
from certification_pipeline.pipeline.diff.change import lineage
from certification_pipeline.project.nodes import Model, Node
from certification_pipeline.sql.queries import Query, filtered
from certification_pipeline.warehouses.base import QueryError, Session, Table


@dataclass(frozen=True)
class Build:
    """One model on one side."""

    model: Model
    overlay: Overlay
    tables: Sequence[Table]
    """All that it needs, with its own last."""
    rows: Rows

    def where(self, condition: str) -> Self:
        """Only these rows. Its parents become CTEs, so that the condition reaches their inputs."""
        *parents, own = self.tables
        if own.edits or not all(map(_is_only_a_query, parents)):
            return replace(self, rows=Rows(filtered(own.name, condition), self.rows.fields))
        dialect = self.overlay.warehouse.dialect
        query = Query.of(own.sql, dialect).where(condition)
        for parent in reversed(parents):
            query = Query.of(Query.of(parent.sql, dialect).named(parent.name, query), dialect)
        table = replace(own, name=f"{own.name}_window", sql=str(query))
        overlay = replace(self.overlay, tables={self.model.unique_id: table})
        return type(self)(self.model, overlay, [table], Rows(table.name, self.rows.fields))


class Side:
    """Adds to its overlay what each model needs, so that one which fails stops no other."""

    def __init__(
        self,
        overlay: Overlay,
        prefix: str,
        session: Session,
        overlaid: Collection[str],
        differing: Collection[str],
        shared: dict[str, Table],
    ) -> None:
        self._overlay = overlay
        self._prefix = prefix
        self._session = session
        self._overlaid = overlaid
        self._differing = differing
        self._shared = shared

    def build(self, model: Model) -> Build:
        """Raises `DoesNotBuild` or `Inconclusive`. Costs nothing."""
        rows = self.rows(model)
        return Build(model, self._overlay, self._tables(model), rows)

    def rows(self, node: Node) -> Rows:
        *parents, own = self._tables(node)
        try:
            fields = self._session.describe(own, parents)
            if faults := self._session.faults(own, fields, self._overlay.project.macro_names):
                raise DoesNotBuild(node, faults[0].message)
            if own.is_cast:
                fields = self._session.describe_contract(own.contract)
        except QueryError as error:
            raise self._overlay.blame(error) from error
        return Rows(own.name, fields)

    def _tables(self, node: Node) -> list[Table]:
        keys, _ = lineage(self._overlay.project, node, self._overlaid)
        known = {key: table for key, table in self._shared.items() if key in keys}
        overlay = replace(self._overlay, tables={**self._overlay.tables, **known})
        self._overlay = overlay = overlay.plus(keys - overlay.tables.keys(), self._prefix)
        self._shared |= {k: t for k, t in overlay.tables.items() if k not in self._differing}
        return [table for key, table in overlay.tables.items() if key in keys]


def _is_only_a_query(table: Table) -> bool:
    is_rounded = any("(" in (column.data_type or "") for column in table.contract)
    return not (table.edits or table.setup or is_rounded)
