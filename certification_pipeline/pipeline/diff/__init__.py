"""`certify diff`: the base and the head, built from the same inputs and compared."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.gates.catalog import PiiTracer
from certification_pipeline.pipeline.diff.change import Change
from certification_pipeline.pipeline.diff.outcomes import model_diff
from certification_pipeline.pipeline.diff.session import Compared, DiffSession, Trouble
from certification_pipeline.pipeline.diff.weakened import weakened
from certification_pipeline.pipeline.reach import merge_base
from certification_pipeline.pipeline.selection import catalog_of
from certification_pipeline.pipeline.warehouse import Refusal, authorise
from certification_pipeline.policy import POLICY_FILE, Policy, load_policy
from certification_pipeline.policy.sandbox import SandboxPolicy
from certification_pipeline.project.checkout import uncommitted_changes
from certification_pipeline.project.git import Repository
from certification_pipeline.project.graph import Project
from certification_pipeline.project.workspace import Workspace, open_commit, open_working_tree
from certification_pipeline.report.diff import Diff, ModelDiff
from certification_pipeline.settings import Settings
from certification_pipeline.warehouses.base import Assignment, Receipt


def diff(
    settings: Settings,
    revision: str,
    selectors: Sequence[str] = (),
    progress: Callable[[str], None] = lambda _: None,
) -> Diff:
    repository = Repository.holding(settings.project_dir)
    commit = repository.resolve("HEAD") if repository else None
    if not (repository and commit):
        raise InputError("`certify diff` needs a git repository with a commit.")
    fork_point = merge_base(repository, commit, revision)
    progress(f"Reading the project, now and at {fork_point[:8]}")
    with (
        open_working_tree(settings) as head,
        open_commit(replace(settings, target=head.target.name), repository, fork_point) as base,
    ):
        change = Change.between(base, head, selectors)
        chosen = [each.base.unique_id for each in change.subjects if each.base and selectors]
        policies = _own_policy(base), _own_policy(head)
        weakenings = tuple(weakened(base.project, head.project, policies, chosen))
        progress(f"Building and comparing {len(change.subjects)} of its models")
        models, receipt = compare_models(settings, base, head, change)
    return Diff(
        base=fork_point,
        head=None if uncommitted_changes(repository) else commit,
        models=tuple(models),
        weakened=weakenings,
        bytes_billed=receipt.bytes_billed or None,
        notes=receipt.notes,
    )


def compare_models(
    settings: Settings, base: Workspace, head: Workspace, change: Change
) -> tuple[list[ModelDiff], Receipt]:
    if not change.subjects:
        return [], Receipt()
    (_, base_keys), (_, head_keys) = change.sides
    found: Sequence[Compared | Trouble]
    receipt = Receipt()
    with authorise(head, {*head_keys, *head.project.ancestors(head_keys)}) as warehouse:
        if isinstance(warehouse, Refusal):
            found = [warehouse.why] * len(change.subjects)
        else:
            connection = warehouse.compile_output()
            change = replace(
                change,
                base=base.compile(_with_seeds(base.project, base_keys), connection),
                head=head.compile(_with_seeds(head.project, head_keys), connection),
            )
            base.dbt.close()  # each may hold a lock on the database
            head.dbt.close()
            assignment = Assignment("diff", _limits(head.policy, change), uuid4().hex)
            with warehouse.session(assignment) as session:
                now = datetime.now(UTC)
                found = DiffSession(change, head.policy, warehouse, session, now).results()
                receipt = session.receipt()

    tracers = [
        PiiTracer(project, side.policy, catalog_of(settings, project, side.policy))
        for side, project in ((base, change.base), (head, change.head))
    ]
    models = []
    for subject, result in zip(change.subjects, found, strict=True):
        pii = None
        with suppress(Inconclusive):  # a branch cannot unmask a column by dropping its label
            sides = zip(tracers, (subject.base, subject.head), strict=True)
            pii = {name for tracer, model in sides if model for name in tracer.columns(model)}
        allowed = head.policy.narrowed(subject.model.is_meant_by).sandbox.sample_columns
        models.append(model_diff(change, subject, result, allowed, pii))
    return models, receipt


def _with_seeds(project: Project, keys: Sequence[str]) -> list[str]:
    above = project.ancestors(keys) & project.nodes.keys()
    return [*keys, *(key for key in above if project.nodes[key].kind == "seed")]


def _limits(policy: Policy, change: Change) -> SandboxPolicy:
    """One cap for the whole diff, and each limit the largest that one of its models has."""
    each = [policy.narrowed(subject.model.is_meant_by).sandbox for subject in change.subjects]
    limits = ("max_bytes_billed", "timeout_seconds", "memory_limit_mb")
    return each[0].model_copy(update={key: max(getattr(e, key) for e in each) for key in limits})


def _own_policy(workspace: Workspace) -> Policy:
    """The project's own file, also where `--policy` names the one that the diff runs under."""
    path = (workspace.project.root or Path()) / POLICY_FILE
    with suppress(InputError):
        return load_policy(path)
    return workspace.policy
