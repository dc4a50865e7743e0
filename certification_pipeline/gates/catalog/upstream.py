"""Resolves dbt models, parents first, so that each sees its parents as this commit builds them."""

import csv
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter

from certification_pipeline.gates.catalog.knowledge import Knowledge
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import EPHEMERAL_PREFIX, Hooks, Model, Node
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

_ADDS_NO_COLUMNS = (
    "table",
    "view",
    "incremental",
    "ephemeral",
    "materialized_view",
    "dynamic_table",
)
_MAY_ADD_COLUMNS = re.compile(
    r"\b(add(?!\s+(constraint|primary|foreign|unique)\b)|rename|replace|call|execute)\b", re.I
)
_DECLARED = re.compile(r"\bdeclare\s+((?:\w+\s*,\s*)*\w+)", re.I)


@dataclass(frozen=True)
class Parents:
    """The tables that one model sees."""

    knowledge: Knowledge
    built: Mapping[TableName, Table]
    ephemeral: Mapping[str, Model]
    """By the name of the CTE that dbt writes for it."""

    def table(self, name: TableName) -> Table:
        return self.built.get(folded(name)) or self.knowledge.table(name)

    def cte(self, name: str, row: Row) -> Row:
        model = self.ephemeral.get(name)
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

    def incremental(self, model: Model, line: int) -> Resolution:
        """Of its incremental SQL, counted from `line`. There `this` has the model's own columns."""
        sql, parents = self._project.incremental[model.unique_id], self.parents_of(model)
        this = folded(model.relation.parts)
        parents = replace(parents, built={**parents.built, this: self.tables[model.unique_id]})
        found = self._knowledge.settled(lambda: self._resolved(model, sql, parents, line))
        return replace(found, uses=[use for use in found.uses if folded(use.name) != this])

    def parents_of(self, node: Node) -> Parents:
        read = self._project.tables_read(node.parents)
        inlined = self._project.inlined_parents(node.parents)
        built = {folded(p.relation.parts): self.tables[p.unique_id] for p in (*inlined, *read)}
        names = {
            EPHEMERAL_PREFIX + name.lower(): model
            for model in inlined
            for name in (model.name, model.relation.identifier)
        }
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
        elif row and (row.gap or not self._is_exactly_its_sql(node)):
            row = _completed(row, listed.row)
        self.tables[node.unique_id] = (
            Table(listed.name, stored(row, listed.name)) if row else listed
        )

    def _resolution(self, node: Node) -> Resolution:
        sql = self._project.compiled.get(node.unique_id)
        if sql is None or (isinstance(node, Model) and node.language != "sql"):
            return Resolution()
        return self._resolved(node, sql, self.parents_of(node))

    def _resolved(self, node: Node, sql: str, parents: Parents, line: int = 1) -> Resolution:
        hooks = self._project.hooks.get(node.unique_id, Hooks())
        before = "\n".join(hook.sql or hook.source for hook in (hooks.header, *hooks.pre) if hook)
        variables = re.findall(r"\w+", " ".join(_DECLARED.findall(before)))
        statement = Statement(sql, line, ("_dbt_max_partition", *variables))
        found = resolve([statement], self._knowledge.dialect, parents, node.relation.database)
        if found.output is None and not found.unread:
            found.unread.append(Unread("it holds no query", None))
        if isinstance(node, Model) and self._saw_older_tables(node):
            doubt, typed = "a macro wrote it from what production holds now", node.raw_sql.lower()
            found.misses = [
                miss if miss.name.lower() in typed else replace(miss, doubt=miss.doubt or doubt)
                for miss in found.misses
            ]
        return found

    def _saw_older_tables(self, model: Model) -> bool:
        """Whether it asked production, while it compiled, about tables that this commit builds."""
        read = self._project.tables_read(model.parents)
        return model.unique_id in self._project.queried and any(p.kind != "source" for p in read)

    def _is_exactly_its_sql(self, node: Node) -> bool:
        if not isinstance(node, Model):
            return node.kind == "seed"
        hooks = self._project.hooks.get(node.unique_id)
        after = [hook.sql for hook in hooks.post] if hooks else [str(node.config.get("post-hook"))]
        return (
            node.materialized in _ADDS_NO_COLUMNS
            and not any(sql is None or _MAY_ADD_COLUMNS.search(sql) for sql in after)
            and not self._saw_older_tables(node)
        )

    def _seed_header(self, node: Node) -> Row | None:
        if node.kind != "seed" or not self._project.root:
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


def _completed(row: Row, listed: Row) -> Row:
    """The catalog says what a star over unknown columns, a snapshot or a hook adds."""
    rest = row.gap.value if row.gap else Value()
    more = [Column(c.name, Value((rest,))) for c in listed.columns if not row.find(c.name)]
    return Row([*row.columns, *more], listed.gap and replace(listed.gap, value=rest))
