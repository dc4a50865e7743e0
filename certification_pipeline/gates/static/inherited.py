"""Which parent describes a column that a model only hands on, under whatever name."""

import re
from graphlib import TopologicalSorter

from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import EPHEMERAL_PREFIX, Column, Model, Node
from certification_pipeline.sql.lineage import copied_from
from certification_pipeline.sql.names import values
from certification_pipeline.sql.names.resolution import Table
from certification_pipeline.sql.names.session import folded
from certification_pipeline.sql.names.statements import resolve
from certification_pipeline.sql.names.values import Gap, Name, Row, TableName, Value, stored
from certification_pipeline.sql.parsing import dialect_of
from certification_pipeline.sql.scripts import Statement

_PLACEHOLDER = re.compile(
    r"""[\W_]*(?:
        (?: n/?a | none | null | x+ | wip | tb[ac] | to[ -]do | placeholder | coming\ soon
          | (?:add\ (?:a\ )?|no\ )?description(?:\ (?:goes\ )?here)?
          | to\ be\ (?:added|defined|described|determined|documented|done)
        )? [\W_]*\Z
        | (?!(?-i:Todo\ [a-z])) (?:todo|tbd|fixme|lorem\ ipsum)\b  # but "Todo list" describes
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_UNLISTED = Gap("its YAML may omit some")


def is_placeholder(text: str) -> bool:
    """Blank text is one too."""
    return bool(_PLACEHOLDER.match(text))


def described_by(project: Project, model: Node, name: str) -> tuple[Node, Column] | None:
    """The nearest ancestor that describes this very column, with its entry for it."""
    lineage = project.derived(_Lineage)
    value = lineage.row_of(model).find(Name.loose(name))
    for origin in copied_from(value) if value else ():
        node = lineage.nodes.get(folded(origin.table))
        column = node.column(".".join(origin.path)) if node else None
        if node and column and not is_placeholder(column.description):
            return node, column
    return None


def columns_of(project: Project, model: Node) -> tuple[list[str], bool]:
    """Those that its SQL and its ancestors' name, and whether a star may bring in more."""
    row = project.derived(_Lineage).row_of(model)
    return [column.name.text for column in row.columns if column.name.text], bool(row.gap)


class _Lineage:
    """The project's tables as name resolution asks for them, from their SQL and their YAML."""

    def __init__(self, project: Project) -> None:
        self.nodes: dict[TableName, Node] = {}
        self._project = project
        self._rows: dict[str, Row] = {}
        self._inlined = {EPHEMERAL_PREFIX + m.name: m for m in project.models.values()}

    def row_of(self, node: Node) -> Row:
        project, key = self._project, node.unique_id
        if key not in self._rows:
            pending = ({key} | project.ancestors([key])) - self._rows.keys()
            graph = {each: project.parents(each) for each in sorted(pending)}
            for each in TopologicalSorter(graph).static_order():
                if each in pending and each in project.nodes:
                    self._add(project.nodes[each])
        return self._rows[key]

    def table(self, name: TableName) -> Table:
        node = self.nodes.get(folded(name))
        return Table(name, self._rows[node.unique_id] if node else Row(gap=_UNLISTED))

    def cte(self, name: str, row: Row) -> Row:
        model = self._inlined.get(name)
        return stored(row, model.relation.parts) if model else row

    def _add(self, node: Node) -> None:
        row = None
        if isinstance(node, Model) and (sql := self._project.compiled.get(node.unique_id)):
            dialect = dialect_of(self._project.adapter)
            row = resolve([Statement(sql)], dialect, self, node.relation.database).output
        row = row or Row(gap=_UNLISTED)
        if row.gap:
            names = (Name.loose(column.name) for column in node.columns)
            listed = [values.Column(name, Value()) for name in names if not row.find(name)]
            row = Row([*row.columns, *listed], row.gap)
        self._rows[node.unique_id] = stored(row, node.relation.parts)
        self.nodes[folded(node.relation.parts)] = node
