"""`certify diff`: the base and the head, built from the same inputs and compared."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.pipeline.diff.change import Change
from certification_pipeline.pipeline.diff.models import compare_models
from certification_pipeline.pipeline.diff.weakened import weakened
from certification_pipeline.pipeline.gates import Progress
from certification_pipeline.pipeline.reach import merge_base
from certification_pipeline.policy import POLICY_FILE, Policy, load_policy
from certification_pipeline.project.checkout import uncommitted_changes
from certification_pipeline.project.fingerprint import changed_nodes
from certification_pipeline.project.layout import BrokenProject
from certification_pipeline.project.origin import Origin
from certification_pipeline.project.workspace import Workspace, open_commit, open_working_tree
from certification_pipeline.reasons import Reason
from certification_pipeline.report.diff import Diff
from certification_pipeline.settings import Settings


def diff(
    settings: Settings,
    revision: str,
    selectors: Sequence[str] = (),
    progress: Progress = lambda _: None,
) -> Diff:
    origin = Origin.of(settings)
    commit = origin.repository.resolve("HEAD") if origin else None
    if not (origin and commit):
        raise InputError("`certify diff` needs a git repository with a commit.")
    fork_point = merge_base(origin.repository, commit, revision)
    progress(f"Reading the project, now and at {fork_point[:8]}")
    with _both_sides(settings, origin, fork_point) as (base, head):
        change = Change.between(base, head, selectors, _unmerged(base, origin, fork_point))
        chosen = [each.base.unique_id for each in change.subjects if each.base and selectors]
        policies = _own_policy(base), _own_policy(head)
        weakenings = tuple(weakened(base.project, head.project, policies, chosen))
        progress(f"Building and comparing {len(change.subjects)} of its models")
        models, receipt = compare_models(settings, base, head, change)
    return Diff(
        base=fork_point,
        head=None if uncommitted_changes(origin.repository) else commit,
        models=tuple(models),
        weakened=weakenings,
        bytes_billed=receipt.bytes_billed or None,
        notes=receipt.notes,
    )


@contextmanager
def _both_sides(
    settings: Settings, origin: Origin, commit: str
) -> Iterator[tuple[Workspace, Workspace]]:
    with ExitStack() as stack:
        head = stack.enter_context(open_working_tree(settings))
        same_target = replace(settings, target=head.target.name)
        try:
            base = stack.enter_context(open_commit(same_target, origin.repository, commit))
        except BrokenProject as why:
            reason = f"The base, {commit[:8]}, cannot be read. {why}"
            raise Inconclusive(Reason.BASE_DOES_NOT_BUILD, reason) from why
        yield base, head


def _unmerged(base: Workspace, origin: Origin, commit: str) -> set[str]:
    """The nodes that the base itself has changed, if it is not on the policy's branch."""
    repository, branch = origin.repository, origin.branch()
    for trunk in (f"origin/{branch}", branch):
        if merged := repository.resolve(trunk) and repository.ask("merge-base", trunk, commit):
            return set() if merged == commit else changed_nodes(base.project, repository, merged)
    return set()


def _own_policy(workspace: Workspace) -> Policy:
    """The project's own file, also where `--policy` names the one that the diff runs under."""
    path = (workspace.project.root or Path()) / POLICY_FILE
    with suppress(InputError):
        return load_policy(path)
    return workspace.policy
