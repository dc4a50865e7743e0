"""Decides what to write for each model."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property, partial
from uuid import uuid4

from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates import static
from certification_pipeline.gates.catalog import PiiTracer
from certification_pipeline.gates.sandbox import SandboxRun, parents
from certification_pipeline.gates.sandbox.context import Sandbox
from certification_pipeline.gates.static.inherited import described_by, is_placeholder
from certification_pipeline.gates.static.known import known_grain
from certification_pipeline.gates.static.required_tests import grain_tests
from certification_pipeline.gates.static.subject import Subject
from certification_pipeline.overlay import DoesNotBuild
from certification_pipeline.pipeline.budget import Budget
from certification_pipeline.pipeline.fix import contract, files
from certification_pipeline.pipeline.fix.candidate import BareCandidate
from certification_pipeline.pipeline.fix.data_tests import Syntax
from certification_pipeline.pipeline.fix.draft import Draft, YamlEdit
from certification_pipeline.pipeline.fix.proposals import Proposer
from certification_pipeline.pipeline.fix.stars import spell_out
from certification_pipeline.policy import Policy
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Column, Model, Node
from certification_pipeline.project.yaml_lines import written_description
from certification_pipeline.sql.parsing import UnparsedSql, dialect_of, parse_query
from certification_pipeline.words import in_backticks


@dataclass(frozen=True)
class Drafter:
    project: Project
    policy: Policy
    budget: Budget
    syntax: Syntax
    pii: PiiTracer
    owner: str | None
    accept: bool
    changed: Collection[str]
    """The nodes whose code is not that of the policy's branch."""

    def drafts(self, models: Sequence[Model]) -> Iterator[Draft]:
        """Dimensions go first, since a fact's foreign keys point at their grains."""
        lagging = self._lagging(models)
        keyed: dict[str, Model] = {}
        for model in sorted(self.project.under(self.policy.applies_to), key=_is_no_dimension):
            self._note_key(model, keyed)
        for model in sorted(models, key=_is_no_dimension):
            yield (draft := self._draft(model, lagging, keyed))
            self._note_key(draft.model, keyed)

    def _draft(self, model: Model, lagging: Collection[str], keyed: dict[str, Model]) -> Draft:
        policy, today = self.policy.narrowed(model.is_meant_by), datetime.now(UTC).date()
        draft = Draft(model, static.rules_to_mend(model, self.project, policy, today))
        if model.package != self.project.name:
            draft.declined.append("Anything: it belongs to an installed package.")
            return draft
        if self.owner and "owner" in draft.rules and not model.owner:
            draft.write(f"The owner, {self.owner}.", YamlEdit("config.meta.owner", self.owner))
        if "grain_tests" in draft.rules:
            self._write_known_grain(draft)
        try:
            if model.language != "sql":
                draft.declined.append("Its columns and tests: the sandbox runs no Python model.")
            else:
                with self._sandbox(model) as sandbox:
                    candidate = BareCandidate.of(sandbox, self.changed, lagging)
                    self._ask_the_warehouse(draft, candidate, keyed)
        except DoesNotBuild as error:
            draft.declined.append(f"What needs the warehouse: {error.node.name} is broken. {error}")
            draft.trouble = "failed"
        except Inconclusive as why:
            draft.declined.append(f"What needs the warehouse: {why}")
            draft.trouble = "inconclusive"
        if "column_docs" in draft.rules:
            self._inherit_descriptions(draft)
        return draft

    def _ask_the_warehouse(
        self, draft: Draft, candidate: BareCandidate, keyed: dict[str, Model]
    ) -> None:
        assert self.project.root
        contract.list_columns(draft, candidate)
        subject = self._subject(draft.model)
        if "select_star_in_final_cte" in draft.rules:
            spell_out(draft, subject, candidate, files.read(self.project.root, draft.model.path))
        if "contract" in draft.rules:
            contract.write_contract(draft, candidate)
        is_private = partial(self._is_private, candidate.sandbox)
        Proposer(
            draft, subject, candidate, self.syntax, keyed, is_private, self.accept
        ).ask_the_rows()

    def _write_known_grain(self, draft: Draft) -> None:
        subject = self._subject(draft.model)
        is_met = all(breach.is_caution for breach in grain_tests(subject))
        if not (is_met or draft.model.meta.get("grain")) and (known := known_grain(subject)):
            grain, source = known
            draft.write_grain(grain, f"The grain {in_backticks(grain)}, from {source}.")

    def _inherit_descriptions(self, draft: Draft) -> None:
        by_parent: dict[str, dict[str, str]] = {}
        for column in (each for each in draft.model.columns if is_placeholder(each.description)):
            if found := described_by(self.project, draft.model, column.name):
                parent, theirs = found
                if text := self._as_written(parent, theirs):
                    by_parent.setdefault(parent.name, {})[column.name] = text
        for name, texts in by_parent.items():
            draft.write_columns(f"The description of {{}}, from {name}.", "description", texts)

    def _as_written(self, node: Node, column: Column) -> str | None:
        """As its YAML has it, or else as dbt rendered it, if that holds no secret and no Jinja."""
        text = column.description
        is_plain = self.project.mask(text) == text and not re.search(r"\{[{%#]", text)
        return written_description(self.project, node, column.name) or (text if is_plain else None)

    def _note_key(self, model: Model, keyed: dict[str, Model]) -> None:
        """Notes a model that a foreign key could point at, under the name of its one key."""
        grain, _ = known_grain(self._subject(model, with_sql=False)) or ((), "")
        can_be_a_parent = not model.is_ephemeral and model.version == model.latest_version
        if can_be_a_parent and len(grain) == 1 and grain[0].lower() != "id":
            keyed.setdefault(grain[0].lower(), model)

    def _is_private(self, sandbox: Sandbox, column: str) -> bool:
        with suppress(Inconclusive):  # then nobody knows what is PII
            is_pii = column.lower() in self.pii.columns(sandbox.model)
            return is_pii or not sandbox.policy.sandbox.sample_rows
        return True

    def _lagging(self, models: Sequence[Model]) -> Collection[str]:
        """The ancestors whose production tables do not have the columns that their code gives."""
        with suppress(Inconclusive), self._sandbox(models[0]) as sandbox:
            return parents.lags(sandbox, [key for model in models for key in model.parents], ())
        return ()

    def _subject(self, model: Model, with_sql: bool = True) -> Subject:
        dialect = dialect_of(self.project.adapter)
        subject = Subject(model, self.project, self.policy.static, dialect, None)
        if with_sql and (sql := self.project.compiled.get(model.unique_id)):
            with suppress(UnparsedSql):
                return replace(subject, query=parse_query(sql, dialect), compiled=sql)
        return subject

    @contextmanager
    def _sandbox(self, model: Model) -> Iterator[Sandbox]:
        policy = self.policy.narrowed(model.is_meant_by)
        run = SandboxRun("rehearsal", uuid4().hex, datetime.now(UTC))
        with (
            self.budget.allowance(run.assignment(model, policy)) as allowed,
            allowed.session() as session,
        ):
            yield Sandbox(model, self._without_contracts, policy, run, allowed.warehouse, session)

    @cached_property
    def _without_contracts(self) -> Project:
        bare = {k: replace(m, contract_enforced=False) for k, m in self.project.models.items()}
        return replace(self.project, nodes={**self.project.nodes, **bare})


def _is_no_dimension(model: Model) -> bool:
    return not model.name.lower().startswith("dim_")
