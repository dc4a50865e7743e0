"""A model and the ancestors that it needs as temp tables, with its columns. Nothing runs here."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from certification_pipeline.compare import Rows
from certification_pipeline.overlay import DoesNotBuild, Overlay
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model, Node
from certification_pipeline.sql.queries import Query, filtered
from certification_pipeline.warehouses.base import QueryError, Session, Table


@dataclass(frozen=True)
class Build:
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


@dataclass
class Builder:
    """Adds to its overlay only what each model needs, so that one which fails stops no other."""

    overlay: Overlay
    session: Session
    overlaid: Collection[str]
    """The nodes that are built, and not read from production."""
    prefix: str = ""
    common: Collection[str] = ()
    """Those of them whose code is the same for every builder that has these `common_tables`."""
    common_tables: dict[str, Table] = field(default_factory=dict)

    def build(self, model: Model) -> Build:
        """Raises `DoesNotBuild` or `Inconclusive`."""
        rows = self.rows(model)
        return Build(model, self.overlay, self._tables(model), rows)

    def rows(self, node: Node) -> Rows:
        *parents, own = self._tables(node)
        try:
            fields = self.session.describe(own, parents)
            if faults := self.session.faults(own, fields, self.overlay.project.macro_names):
                raise DoesNotBuild(node, faults[0].message)
            if own.is_cast:
                fields = self.session.describe_contract(own.contract)
        except QueryError as error:
            raise self.overlay.blame(error) from error
        return Rows(own.name, fields)

    def _tables(self, node: Node) -> list[Table]:
        keys, _ = built_and_read(self.overlay.project, node, self.overlaid)
        known = {key: table for key, table in self.common_tables.items() if key in keys}
        overlay = replace(self.overlay, tables={**self.overlay.tables, **known})
        self.overlay = overlay = overlay.plus(keys - overlay.tables.keys(), self.prefix)
        self.common_tables |= {k: table for k, table in overlay.tables.items() if k in self.common}
        return [table for key, table in overlay.tables.items() if key in keys]


def built_and_read(
    project: Project, model: Node, overlaid: Collection[str]
) -> tuple[set[str], set[str]]:
    """The overlaid nodes that it needs, itself too, and the nodes that those read in production."""
    built, read, pending = {model.unique_id}, set(), list(model.parents)
    while pending:
        node = project.nodes.get(pending.pop())
        if node is None or node.unique_id in built:
            continue
        if is_inlined(node) and (node.parents or node.kind != "source"):
            pending += node.parents
        elif node.unique_id in overlaid:
            built.add(node.unique_id)
            pending += node.parents
        else:
            read.add(node.unique_id)
    return built, read


def is_inlined(node: Node) -> bool:
    """An ephemeral model is part of its readers' SQL, and a source is only a name in it."""
    return node.kind == "source" or (isinstance(node, Model) and node.is_ephemeral)


def _is_only_a_query(table: Table) -> bool:
    is_rounded = any("(" in (column.data_type or "") for column in table.contract)
    return not (table.edits or table.setup or is_rounded)
