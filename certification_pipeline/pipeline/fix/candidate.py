"""A model as its code now gives it, and the questions that `fix` asks the warehouse about it."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Self

from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates.sandbox.candidate import fields_of
from certification_pipeline.gates.sandbox.context import Sandbox
from certification_pipeline.overlay import Overlay, reached_by
from certification_pipeline.project.nodes import Model, Node
from certification_pipeline.reasons import Reason
from certification_pipeline.sql import queries
from certification_pipeline.warehouses.base import (
    Answers,
    Fault,
    Field,
    Plan,
    Probe,
    QueryError,
    Table,
)
from certification_pipeline.warehouses.columns import needs_quotes


@dataclass(frozen=True)
class BareCandidate:
    """A model's candidate, built with no contract, since that is what may be wrong or missing."""

    sandbox: Sandbox
    parents: Overlay
    table: Table
    fields: tuple[Field, ...]

    @classmethod
    def of(cls, sandbox: Sandbox, changed: Collection[str], lagging: Collection[str]) -> Self:
        """Ancestors that the branch changed, or whose tables lag behind their code, are overlaid.

        Raises `DoesNotBuild` or `Inconclusive`.
        """
        model, project, key = sandbox.model, sandbox.project, sandbox.model.unique_id
        if key in project.queried and any(parent in lagging for parent in model.parents):
            reason = "A macro writes its SQL from production's parents, which are behind their code"
            raise Inconclusive(Reason.WAITING_FOR_PRODUCTION, f"{reason}. Build them first.")
        stale = reached_by(project, {*changed, *lagging}, [key]) - {key}
        parents = Overlay(project, sandbox.warehouse).plus(stale)
        overlay = parents.plus([key])
        try:
            fields = fields_of(sandbox, model, overlay.tables[key], overlay.before(key))
        except QueryError as error:
            raise overlay.blame(error) from error
        return cls(sandbox, parents, overlay.tables[key], fields)

    @property
    def dialect(self) -> str:
        return self.sandbox.dialect

    @property
    def keeps_history(self) -> bool:
        """Whether dbt adds to its production table, and does not build it anew."""
        model = self.sandbox.model
        return model.is_incremental and self.sandbox.production(model) is not None

    def field(self, name: str) -> Field | None:
        return next((each for each in self.fields if each.name.lower() == name.lower()), None)

    def describe(self, sql: str) -> tuple[Field, ...] | None:
        """What other SQL would return in the model's place, if it is valid."""
        model = self.sandbox.model
        table = replace(self.table, sql=str(self.parents.query(model, sql)))
        try:
            return fields_of(self.sandbox, model, table, list(self.parents.tables.values()))
        except QueryError:
            return None

    def contract_faults(self, model: Model) -> list[Fault]:
        faults = self.sandbox.session.faults(self.contracted(model), self.fields)
        return [fault for fault in faults if fault.key in ("columns", "contract", "constraints")]

    def contracted(self, model: Model) -> Table:
        constraints = tuple(each for each in model.constraints if each.type != "foreign_key")
        return replace(self.table, contract=model.columns, constraints=constraints)

    def run(self, table: Table, probes: Iterable[Probe] = ()) -> Answers:
        plan = Plan((*self.parents.tables.values(), table), tuple(dict.fromkeys(probes)))
        return self.sandbox.session.run(plan)

    def table_of(self, node: Node) -> str:
        return self.parents.names.get(node.relation) or queries.table(node.relation, self.dialect)

    def spelled(self, name: str) -> str:
        """One of its columns, as a person would type it in SQL."""
        name = found.name if (found := self.field(name)) else name
        return queries.quoted(name, self.dialect) if needs_quotes(name, self.dialect) else name
