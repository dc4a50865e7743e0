"""Resolves dbt models, parents first, so that each sees its parents as this commit builds them."""

import csv
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter

from certification_pipeline.gates.catalog.knowledge import Knowledge
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model, Node
from certification_pipeline.sql.names.resolution import Resolution, Table, Unread
from certification_pipeline.sql.names.session import folded
from certification_pipeline.sql.names.statements import resolve
from certification_pipeline.sql.names.values import (
    Column,
    Name,
    Row,
    TableName,
    Value,
    stored,
)
from certification_pipeline.sql.scripts import Statement

_INLINED = "__dbt__cte__"
_ADDS_NO_COLUMNS = (
    "table",
    "view",
    "incremental",
    "ephemeral",
    "materialized_view",
    "dynamic_table",
)


@dataclass(frozen=True)
class Parents:
    """The tables that one model sees."""

    knowledge: Knowledge
    built: Mapping[TableName, Table]
    ephemeral: Mapping[str, Model]

    def table(self, name: TableName) -> Table:
        return self.built.get(folded(name)) or self.knowledge.table(name)

    def cte(self, name: str, row: Row) -> Row:
        model = self.ephemeral.get(name.removeprefix(_INLINED)) if _INLINED in name else None
        return stored(row, model.relation.parts) if model else row


class Upstream:
    def __init__(self, project: Project, knowledge: Knowledge, assume_worst: bool = False) -> None:
        """With `assume_worst`, what cannot be traced may hold anything that its parents do."""
        self.tables: dict[str, Table] = {}
        self.resolutions: dict[str, Resolution] = {}
        self._project = project
        self._knowledge = knowledge
        self._assume_worst = assume_worst

    def resolve(self, unique_ids: Collection[str]) -> None:
        nodes = self._project.nodes
        reached = {*unique_ids, *self._project.ancestors(unique_ids)} - self.tables.keys()
        graph = {key: nodes[key].parents for key in sorted(reached) if key in nodes}
        order = [nodes[key] for key in TopologicalSorter(graph).static_order() if key in graph]
        self._knowledge.fetch(node.relation.parts for node in order)
        try:
            self._knowledge.settled(lambda: list(map(self._resolve, order)))
        except BaseException:  # an outage must not leave tables that were made without the catalog
            self.tables.clear()
            raise

    def parents_of(self, node: Node) -> Parents:
        read = self._project.tables_read(node.parents)
        inlined = self._project.inlined_parents(node.parents)
        built = {folded(p.relation.parts): self.tables[p.unique_id] for p in (*inlined, *read)}
        names = {name.lower(): m for m in inlined for name in (m.name, m.relation.identifier)}
        return Parents(self._knowledge, built, names)

    def everything(self) -> Parents:
        nodes = self._project.nodes
        built = {folded(nodes[key].relation.parts): table for key, table in self.tables.items()}
        return Parents(self._knowledge, built, {})

    def _resolve(self, node: Node) -> None:
        listed = self._knowledge.table(node.relation.parts)
        self.resolutions[node.unique_id] = found = self._resolution(node)
        row = found.output or self._seed_header(node)
        if row is None and node.parents:
            row = self._untraced(node, listed.row)
        elif row and (row.gap or not _is_exactly_its_sql(node)):
            row = _completed(row, listed.row)
        self.tables[node.unique_id] = (
            Table(listed.name, stored(row, listed.name)) if row else listed
        )

    def _resolution(self, node: Node) -> Resolution:
        sql = self._project.compiled.get(node.unique_id)
        if sql is None or (isinstance(node, Model) and node.language != "sql"):
            return Resolution()
        statement = Statement(sql, declares=("_dbt_max_partition",))
        parents, dialect = self.parents_of(node), self._knowledge.dialect
        found = resolve([statement], dialect, parents, node.relation.database)
        if found.output is None and not found.unread:
            found.unread.append(Unread("it holds no query", None))
        return found

    def _seed_header(self, node: Node) -> Row | None:
        if not node.unique_id.startswith("seed.") or not self._project.root:
            return None
        try:
            with (self._project.root / node.path).open(encoding="utf-8-sig", newline="") as file:
                header = next(csv.reader(file), [])
        except (OSError, ValueError, csv.Error):
            return None
        # A lone name may be a header with another delimiter.
        return Row([Column(Name.loose(n.strip()), Value()) for n in header]) if header[1:] else None

    def _untraced(self, node: Node, listed: Row) -> Row:
        """With no SQL to follow, a column is taken to come from its parents' of the same name."""
        parents = [self.tables[key].row for key in node.parents if key in self.tables]
        anything = Value(tuple(v for row in parents for v in row.values if self._assume_worst))
        columns = []
        for name, value, _ in listed.columns:
            same = [found for row in parents if (found := row.find(Name.loose(name.text)))]
            fields = None if self._assume_worst else value.fields
            columns.append(Column(name, Value((*same, anything), value.kind, fields)))
        return Row(columns, listed.gap and replace(listed.gap, value=anything))


def _is_exactly_its_sql(node: Node) -> bool:
    if not isinstance(node, Model):
        return node.unique_id.startswith("seed.")
    hooks = str(node.config.get("post-hook") or "").lower()
    return node.materialized in _ADDS_NO_COLUMNS and "column" not in hooks


def _completed(row: Row, listed: Row) -> Row:
    """The catalog says what a star over unknown columns, a snapshot or a hook adds."""
    rest = row.gap.value if row.gap else Value()
    more = [Column(c.name, Value((rest,))) for c in listed.columns if not row.find(c.name)]
    return Row([*row.columns, *more], listed.gap and replace(listed.gap, value=rest))
