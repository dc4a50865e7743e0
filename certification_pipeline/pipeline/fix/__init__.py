"""`certify fix`: writes what can be known of a model, and leaves the rest to a person.

The edits are tried on a copy of the project, and reach the user's files once dbt has parsed them.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

from certification_pipeline.errors import InputError
from certification_pipeline.gates.catalog import PiiTracer
from certification_pipeline.gates.static.inherited import is_placeholder
from certification_pipeline.ledger import Ledger
from certification_pipeline.pipeline.budget import Budget
from certification_pipeline.pipeline.fix import files
from certification_pipeline.pipeline.fix.data_tests import Syntax
from certification_pipeline.pipeline.fix.draft import Draft
from certification_pipeline.pipeline.fix.drafting import Drafter
from certification_pipeline.pipeline.gates import Progress, Runner
from certification_pipeline.pipeline.reach import merge_base
from certification_pipeline.pipeline.selection import catalog_of, select_tables
from certification_pipeline.pipeline.warehouse import authorise
from certification_pipeline.project.fingerprint import changed_nodes
from certification_pipeline.project.git import Repository
from certification_pipeline.project.graph import Project
from certification_pipeline.project.layout import BrokenProject
from certification_pipeline.project.workspace import Workspace, open_working_tree
from certification_pipeline.report.fix import Fixes, ModelFix
from certification_pipeline.settings import Settings
from certification_pipeline.triage.patches import diff_of
from certification_pipeline.words import counted


@dataclass(frozen=True)
class FixRequest:
    models: Sequence[str] = ()
    owner: str | None = None
    accept: bool = False
    dry_run: bool = False


def fix(settings: Settings, request: FixRequest, progress: Progress = lambda _: None) -> Fixes:
    owner = request.owner and request.owner.strip()
    if owner is not None and (is_placeholder(owner) or re.search(r"^EMAIL$|[{}\n]", owner)):
        raise InputError(f"--owner `{owner}` is not an address or the name of a team.")
    progress("Reading the project")
    with open_working_tree(settings) as workspace:
        policy, root = workspace.policy, workspace.project.root
        assert root
        models = select_tables(workspace.project, policy, request.models)
        keys = [model.unique_id for model in models]
        above = workspace.project.ancestors(keys) & workspace.project.nodes.keys()
        seeds = [key for key in sorted(above) if workspace.project.nodes[key].kind == "seed"]
        with ExitStack() as stack:
            warehouse = stack.enter_context(authorise(workspace, {*keys, *above}))
            ledger = stack.enter_context(Ledger.of(settings)) if settings.ledger else None
            budget = Budget.of(workspace, warehouse, ledger)
            connection = stack.enter_context(budget.compiling(policy.sandbox))
            project = workspace.compile([*keys, *seeds], connection)
            workspace.dbt.close()  # it may hold a lock on the database

            progress(f"Asking the warehouse about {counted(len(models), 'model')}")
            pii = PiiTracer(project, policy, catalog_of(settings, project, policy))
            syntax, changed = Syntax(workspace), _changed(settings, workspace)
            drafter = Drafter(project, policy, budget, syntax, pii, owner, request.accept, changed)
            drafts = list(drafter.drafts(models))

            changes = list(files.changes(drafts, project, root))
            files.write(changes, root)
            if changes:
                progress("Checking the edits")
                results = _after_the_edits(settings, workspace, drafts, connection)
            else:
                results = _results(project, workspace, drafts)
    if not request.dry_run:
        files.write(changes, settings.project_home)
    return Fixes(
        dry_run=request.dry_run,
        files=tuple(change.path for change in changes),
        patch="".join(diff_of(change.path, change.old, change.new) for change in changes),
        models=tuple(sorted(results, key=lambda result: result.name)),
    )


def _changed(settings: Settings, workspace: Workspace) -> set[str]:
    """The nodes whose code is not that of the policy's branch, where git can tell."""
    if repository := Repository.holding(settings.project_home):
        with suppress(InputError):
            base = merge_base(repository, repository.resolve("HEAD"), workspace.policy.branch)
            return changed_nodes(workspace.project, repository, base)
    return set()


def _after_the_edits(
    settings: Settings,
    workspace: Workspace,
    drafts: Sequence[Draft],
    connection: Mapping[str, Any] | None,
) -> list[ModelFix]:
    try:
        with open_working_tree(settings, workspace.policy, workspace.project.root) as edited:
            project = edited.compile([draft.model.unique_id for draft in drafts], connection)
            return _results(project, edited, drafts)
    except BrokenProject as error:
        raise InputError(f"Nothing was written, because after the edits {error}") from error


def _results(project: Project, workspace: Workspace, drafts: Sequence[Draft]) -> list[ModelFix]:
    models = [project.models[draft.model.unique_id] for draft in drafts]
    judged = Runner(project, workspace.policy, ["static"]).judge(models)
    return [
        ModelFix(
            subject=model.unique_id,
            name=model.label,
            changed=tuple(draft.changed),
            proposed=tuple(draft.proposed),
            declined=tuple(map(workspace.project.mask, draft.declined)),
            findings=tuple(static.errors),
            trouble=draft.trouble,
        )
        for draft, (model, (static,)) in zip(drafts, judged, strict=True)
    ]
