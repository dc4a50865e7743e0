"""Collects what is known about a failure, for triage."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from typing import Any

import yaml

from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.gates.static.team_rules import as_rule
from certification_pipeline.ledger.events import Outcome
from certification_pipeline.pipeline.selection import catalog_of
from certification_pipeline.policy import Policy
from certification_pipeline.project.fingerprint import input_files
from certification_pipeline.project.git import Repository
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model, Node
from certification_pipeline.project.workspace import Workspace, open_commit, open_working_tree
from certification_pipeline.report import Result
from certification_pipeline.rules import all_rules
from certification_pipeline.settings import Settings
from certification_pipeline.triage.case import Case, Upstream
from certification_pipeline.triage.patches import diff_of


@dataclass(frozen=True)
class Failure:
    settings: Settings
    result: Result
    repository: Repository | None
    last_certified: Outcome | None

    @property
    def prefix(self) -> str:
        return self.repository.prefix if self.repository else ""

    @property
    def certified_commit(self) -> str | None:
        return self.last_certified.commit if self.last_certified else None

    @property
    def certified_fingerprint(self) -> str | None:
        return self.last_certified.fingerprint if self.last_certified else None

    def open(self) -> AbstractContextManager[Workspace]:
        """What the failed run read."""
        is_commit = self.result.mode == "certification" or self.settings.repo
        if is_commit and self.repository and self.result.commit:
            return open_commit(self.settings, self.repository, self.result.commit)
        return open_working_tree(self.settings)

    def inputs(self, workspace: Workspace, model: Model) -> dict[str, str]:
        """The text of each file that the model is made of, by its path in the dbt project."""
        paths = input_files(workspace.project, workspace.policy, [model])[model.unique_id]
        return _texts(workspace.project, [model.path, *paths])

    def as_certified(self, paths: Iterable[str]) -> dict[str, str]:
        """The text of those of these files that the last certified commit has."""
        if not (self.certified_commit and self.repository):
            return {}
        found = {path: self.repository.read(self.certified_commit, path) for path in paths}
        return {path: data.decode(errors="replace") for path, data in found.items() if data}


def gather(failure: Failure, workspace: Workspace) -> Case:
    project, policy = workspace.project, workspace.policy
    model = project.select([failure.result.subject])[0]
    inputs = failure.inputs(workspace, model)
    certified = failure.as_certified(inputs)
    own = [model, *project.inlined_parents(model.parents)]
    read = project.tables_read([*model.parents, *(key for t in model.tests for key in t.parents)])
    above = sorted(project.ancestors([model.unique_id]) & project.nodes.keys())
    further = [project.nodes[key] for key in above]
    upstream = {node.unique_id: node for node in (*read, *further) if node is not model}
    return Case(
        result=failure.result,
        certified_fingerprint=failure.certified_fingerprint,
        files={failure.prefix + m.path: inputs[m.path] for m in own if m.path in inputs},
        prefix=failure.prefix,
        diff="".join(
            _change(failure.prefix + path, certified.get(path, ""), text)
            for path, text in (inputs.items() if certified else ())
        ),
        declarations=_declarations(model, project),
        upstream=tuple(
            Upstream(table=n.relation.identifier, owner=n.owner) for n in upstream.values()
        ),
        urns=_urns([model, *upstream.values()], failure, workspace),
        standards=standards(policy, _texts(project, [policy.triage.standards_file or ""])),
    )


def standards(policy: Policy, written: Mapping[str, str]) -> str:
    every = (*all_rules().values(), *map(as_rule, policy.team_rules))
    rules = [f"- {rule.id}: {rule.standard}" for rule in every if rule.is_on(policy)]
    limits = f"A patch may change {policy.triage.max_patch_lines} lines."
    return "\n".join([*rules, limits, *written.values()])


def _change(path: str, before: str, after: str) -> str:
    if before != after and path.lower().endswith(".csv"):  # a seed's rows are data, not code
        before, after = "", "Its rows changed.\n"
    return diff_of(path, before, after)


def _urns(nodes: Sequence[Node], failure: Failure, workspace: Workspace) -> tuple[str, ...]:
    with suppress(Inconclusive, InputError):  # the agent can do without
        if catalog := catalog_of(failure.settings, workspace.project, workspace.policy):
            found = catalog.datasets([node.relation.parts for node in nodes]).values()
            return tuple(each.urn for each in found if each.urn.startswith("urn:"))
    return ()


def _texts(project: Project, paths: list[str]) -> dict[str, str]:
    root = project.root
    assert root
    inside = (path for path in paths if (root / path).resolve().is_relative_to(root))
    return {
        p: (root / p).read_bytes().decode(errors="replace") for p in inside if (root / p).is_file()
    }


def _declarations(model: Model, project: Project) -> str:
    """From the source's words. Compiled SQL may hold what `env_var` gave."""

    def stated(**facts: Any) -> dict[str, Any]:
        return {key: value for key, value in facts.items() if value}

    tests = {
        test.name: stated(where=test.where, arguments=_without_model(test.arguments))
        if test.generic
        else test.raw_sql
        for test in model.tests
        if test.enabled
    }
    facts = stated(
        description=model.description,
        materialized=model.materialized,
        grain=list(model.grain),
        columns={c.name: f"{c.data_type or ''}: {c.description}" for c in model.columns},
        tests=tests,
        parents={
            node.name: [column.name for column in node.columns]
            for node in project.tables_read(model.parents)
        },
    )
    return yaml.safe_dump(facts, sort_keys=False, allow_unicode=True, width=120)


def _without_model(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in arguments.items() if key != "model"}
