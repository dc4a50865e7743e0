"""Whether production shows the upstream change that made a run due."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from certification_pipeline.compare import Digester, Layout, Rows, merged, volatile_columns
from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates.sandbox.context import Sandbox
from certification_pipeline.gates.sandbox.evidence import Evidence
from certification_pipeline.overlay import DoesNotBuild, Overlay, can_build
from certification_pipeline.project.nodes import Model, Node
from certification_pipeline.report.digest import Digest
from certification_pipeline.sql.queries import table
from certification_pipeline.warehouses.base import Answers, Probe, QueryError
from certification_pipeline.words import listed


@dataclass(frozen=True)
class Awaited:
    """A table has been rebuilt if it is what its code gives, or has moved since the last run."""

    sandbox: Sandbox
    tables: Mapping[str, tuple[Digester, Digester | None]]
    """For each changed ancestor and each below it: its table, and what its code gives."""

    @classmethod
    def of(cls, sandbox: Sandbox) -> Self:
        project, changed = sandbox.project, sandbox.run.awaited
        between = (changed | project.descendants(changed)) & project.ancestors(
            [sandbox.model.unique_id]
        )
        tables = {}
        for node in project.tables_read(sorted(between)):
            if node.unique_id in between and node.kind not in ("source", "function"):
                with suppress(Inconclusive):  # the identity may read only the model's own parents
                    if digesters := _digesters(sandbox, node):
                        tables[node.unique_id] = digesters
        return cls(sandbox, tables)

    @property
    def probes(self) -> list[Probe]:
        return [each.probe for pair in self.tables.values() for each in pair if each]

    def digests(self, answers: Answers) -> dict[str, Digest]:
        """Of their production tables, for the next run."""
        read = {key: _digest(built, answers) for key, (built, _) in self.tables.items()}
        return {key: digest for key, digest in read.items() if digest}

    def judge(self, answers: Answers) -> Evidence:
        earlier = self.sandbox.run.earlier
        before, now = earlier[-1].ancestors if earlier else {}, self.digests(answers)

        def is_rebuilt(key: str) -> bool:
            if key not in now:
                return False
            given = _digest(self.tables[key][1], answers)
            if (
                given
                and given.columns.keys() == now[key].columns.keys()
                and given.matches(now[key])
            ):
                return True
            return key in before and not before[key].matches(now[key])

        if not (behind := tuple(key for key in self.tables if not is_rebuilt(key))):
            return Evidence()
        names = listed(self.sandbox.project.nodes[key].name for key in behind)
        note = f"Production does not show the change to {names} yet, so the model stays due."
        return Evidence(not_rebuilt=behind, notes=(note,))


def _digesters(sandbox: Sandbox, node: Node) -> tuple[Digester, Digester | None] | None:
    if (built := sandbox.production(node)) is None:
        return None
    project, dialect = sandbox.project, sandbox.dialect
    volatile = (
        volatile_columns(project, node, dialect, sandbox.run.now) if isinstance(node, Model) else {}
    )

    def digester(rows: Rows) -> Digester:
        return Digester(rows, Layout(), dialect, volatile, optional=True)

    given = None
    if can_build(node):
        with suppress(DoesNotBuild, QueryError, Inconclusive):
            [own] = Overlay(project, sandbox.warehouse).plus([node.unique_id]).tables.values()
            given = digester(Rows(f"(\n{own.sql}\n)", sandbox.session.describe(own)))
    return digester(Rows(table(node.relation, dialect), list(built.values()))), given


def _digest(digester: Digester | None, answers: Answers) -> Digest | None:
    with suppress(QueryError, Inconclusive):
        return merged(digester.read(answers), Layout()) if digester else None
    return None
