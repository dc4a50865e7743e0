"""Builds a model from one copy of its inputs, compares it with the unchanged one, and tests it."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from certification_pipeline.compare import Comparison, Difference, Layout, Rows, layout_of
from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates.sandbox.candidate import Candidate
from certification_pipeline.gates.sandbox.context import Sandbox
from certification_pipeline.gates.sandbox.extent import Extent
from certification_pipeline.gates.sandbox.sides import Sides
from certification_pipeline.gates.sandbox.testing.data_tests import DataTests
from certification_pipeline.gates.sandbox.testing.unit_tests import UnitTests
from certification_pipeline.gates.sandbox.window import Partitions
from certification_pipeline.overlay import DoesNotBuild, Overlay
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Node
from certification_pipeline.report.sandbox import DataTestResult
from certification_pipeline.sql import queries
from certification_pipeline.warehouses.base import PREFIX, Plan, Probe, QueryError, Table, answer_to


@dataclass(frozen=True)
class MutantBuild:
    difference: Difference
    tests: Sequence[DataTestResult]


@dataclass(frozen=True)
class MutantBuilder:
    sandbox: Sandbox
    candidate: Candidate
    """Its overlay holds the tables that the session keeps: the inputs, and the unchanged model."""
    rebuilt: Collection[str]
    """The nodes that a mutant reaches."""
    not_copied: Sequence[Node]
    """The inputs that each build reads from production."""
    most_rows: int
    """Of any table that is kept."""
    unchanged: Rows

    @classmethod
    def of(
        cls, sandbox: Sandbox, candidate: Candidate, mutated: Collection[str]
    ) -> "MutantBuilder":
        """Copies the inputs, and builds the unchanged model. Raises as `build` does."""
        project, session = sandbox.project, sandbox.session
        keys = candidate.overlay.tables.keys()
        inputs, fields = _inputs(sandbox, candidate), tuple(candidate.fields.values())
        if candidate.table.is_cast:
            fields = session.describe_contract(candidate.table.contract)

        def keeping(copies: Mapping[str, Table]) -> "MutantBuilder":
            overlay = Overlay(project, sandbox.warehouse, copies).plus(keys)
            tables = tuple(overlay.tables.values())
            counts = tuple(Probe(f"SELECT COUNT(*) AS n FROM {table.name}") for table in tables)
            try:
                answers = session.run(Plan(tables, counts, keep=True))
                most_rows = max(int(answer_to(count, answers).row["n"]) for count in counts)
            except QueryError as error:
                raise overlay.blame(error) from None
            return cls(
                sandbox,
                replace(candidate, overlay=overlay),
                keys & {*mutated, *project.descendants(mutated)},
                [node for node in inputs if node.unique_id not in copies],
                most_rows,
                Rows(overlay.tables[sandbox.model.unique_id].name, fields),
            )

        with suppress(Inconclusive, DoesNotBuild):  # too large, or it reads a pseudocolumn
            return keeping(_copies(sandbox, inputs))
        return keeping({})

    @property
    def layout(self) -> Layout:
        sandbox = self.sandbox
        zone = sandbox.policy.sandbox.time_zone
        return layout_of(sandbox.model, self.unchanged.fields, sandbox.dialect, zone)

    def build(self, project: Project, number: int, ignored: Collection[str]) -> MutantBuild:
        """Raises `DoesNotBuild` where dbt would stop, and `Inconclusive` if that is not known."""
        sandbox, kept = replace(self.sandbox, project=project), self.candidate.overlay.tables
        shared = {key: table for key, table in kept.items() if key not in self.rebuilt}
        overlay = Overlay(project, sandbox.warehouse, shared).plus(self.rebuilt, f"m{number}_")
        own = replace(overlay, tables={k: t for k, t in overlay.tables.items() if k not in shared})
        sides = Sides.of(
            sandbox, replace(self.candidate, overlay=overlay), self._whole_model, whole=True
        )
        try:
            rows = self._rows(own)
            comparison = Comparison(self.unchanged, rows, self.layout, sandbox.dialect, ignored)
            candidate = replace(self.candidate, overlay=own)
            tests = DataTests.of(sandbox, candidate, sides), UnitTests.of(sandbox, candidate)
            asked = [*comparison.probes, *tests[0].probes, *tests[1].probes]
            bare = {probe: replace(probe, sample=None) for probe in asked}  # no row is shown
            plan = Plan(tuple(own.tables.values()), tuple(dict.fromkeys(bare.values())))
            said = sandbox.session.run(plan)
            answers = {probe: said[each] for probe, each in bare.items() if each in said}
            difference = comparison.read(answers)
        except QueryError as error:
            raise own.blame(error) from None
        return MutantBuild(
            difference, [result for each in tests for result in each.judge(answers).tests]
        )

    def _rows(self, overlay: Overlay) -> Rows:
        model, session = self.sandbox.model, self.sandbox.session
        table = overlay.tables[model.unique_id]
        fields = session.describe(table, overlay.before(model.unique_id))
        is_retyped = fields != tuple(self.candidate.fields.values())
        if is_retyped and (faults := session.faults(table, fields, overlay.project.macro_names)):
            raise DoesNotBuild(model, faults[0].message)
        return Rows(table.name, self.unchanged.fields if table.is_cast else fields)

    @property
    def _whole_model(self) -> Extent:
        """`dbt build` knows no window. The partitions serve `landing_lag`."""
        sandbox, fields = self.sandbox, self.candidate.fields
        by, zone = sandbox.model.partitioning, sandbox.policy.sandbox.time_zone
        return Extent(Partitions.of(by, fields, {}, sandbox.dialect, zone) if by else Partitions())


def _inputs(sandbox: Sandbox, candidate: Candidate) -> list[Node]:
    """What the overlay and the model's tests read from production."""
    overlay, project = candidate.overlay, sandbox.project
    parents = [key for own in overlay.tables for key in project.nodes[own].parents]
    parents += [key for test in sandbox.model.tests if test.enabled for key in test.parents]
    read = project.tables_read(parents)
    return [n for n in read if n.kind != "function" and n.relation not in overlay.names]


def _copies(sandbox: Sandbox, inputs: Sequence[Node]) -> dict[str, Table]:
    """Of those that can be read whole. One may demand a partition filter."""
    copies = {}
    for number, node in enumerate(inputs):
        source = queries.table(node.relation, sandbox.dialect)
        copy = Table(f"{PREFIX}input{number}", f"SELECT * FROM {source}")
        with suppress(QueryError, Inconclusive):
            sandbox.session.describe(copy)
            copies[node.unique_id] = copy
    return copies
