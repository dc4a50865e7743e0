"""The pairs of columns that are known to be joined on."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from certification_pipeline.catalogs.base import Catalog, Dataset
from certification_pipeline.gates.catalog.knowledge import Knowledge
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import DataTest, Node
from certification_pipeline.sql.lineage import copied_from
from certification_pipeline.sql.names.resolution import Equality, Tables
from certification_pipeline.sql.names.statements import resolve
from certification_pipeline.sql.names.values import Name, Origin, Value
from certification_pipeline.sql.parsing import UnparsedSql
from certification_pipeline.sql.scripts import statements_in

Pair = frozenset[Origin]
"""Source columns. A column that is joined to itself is a pair of one."""


def pair_of(left: Value, right: Value) -> Pair | None:
    """None where a side is computed, and so is no source's column."""
    sides = [copied_from(left), copied_from(right)]
    return frozenset(side[-1] for side in sides) if all(sides) else None


@dataclass
class JoinHistory:
    knowledge: Knowledge
    pairs: set[Pair] = field(default_factory=set)
    queried: set[str] = field(default_factory=set)
    """The URNs for which a recorded query could be read."""

    def datasets_of(self, join: Equality) -> list[Dataset]:
        """Those that its keys pass through."""
        origins = (*copied_from(join.left), *copied_from(join.right))
        return [dataset for o in origins if (dataset := self.knowledge.dataset(o.table))]

    def covers(self, join: Equality) -> bool:
        return any(dataset.urn in self.queried for dataset in self.datasets_of(join))

    def learn_queries(self, joins: Iterable[Equality], catalog: Catalog, tables: Tables) -> None:
        datasets = {dataset.urn: dataset for join in joins for dataset in self.datasets_of(join)}
        recorded = catalog.queries(datasets.values()) if datasets else {}
        # A query that leaves out the database or schema most likely ran in its table's.
        texts = {
            (sql, datasets[urn].name[:-1]): urn
            for urn, of_one in recorded.items()
            for sql in of_one
        }
        read = self.knowledge.settled(lambda: {key: self._pairs_in(*key, tables) for key in texts})
        for urn, of_one in recorded.items():
            for sql in of_one:
                if (pairs := read[sql, datasets[urn].name[:-1]]) is not None:
                    self.pairs |= pairs
                    self.queried.add(urn)

    def learn_tests(self, project: Project, tables: Tables, among: Iterable[str]) -> None:
        for child, parent, test in relationships(project, among):
            ends = (child, test.column), (parent, test.arguments.get("field"))
            left, right = (
                tables.table(node.relation.parts).row.find(Name.loose(str(name).strip('"`')))
                for node, name in ends
            )
            if left and right and (pair := pair_of(left, right)):
                self.pairs.add(pair)

    def _pairs_in(self, sql: str, home: tuple[str, ...], tables: Tables) -> set[Pair] | None:
        dialect = self.knowledge.dialect
        database, schema = (None, None, *home)[-2:]
        with suppress(UnparsedSql):
            found = resolve(statements_in(sql, dialect), dialect, tables, database, schema)
            if not found.unread or found.equalities:
                return {pair for e in found.equalities if (pair := pair_of(e.left, e.right))}
        return None


def relationships(project: Project, among: Iterable[str]) -> Iterator[tuple[Node, Node, DataTest]]:
    """The `relationships` tests of those nodes, each with the node that it points to."""
    for child in (project.nodes[key] for key in among):
        for test in child.own_tests:
            if test.enabled and re.match("relationships", test.generic or ""):
                others = [key for key in test.parents if key != child.unique_id]
                yield child, project.nodes.get(others[0], child) if others else child, test
