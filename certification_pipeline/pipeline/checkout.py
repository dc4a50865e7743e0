"""What a run reads: the head of the policy's branch, or the user's working tree."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.ledger import Ledger
from certification_pipeline.pipeline import branch
from certification_pipeline.pipeline.branch import SeenHead
from certification_pipeline.pipeline.gates import Progress
from certification_pipeline.pipeline.mode import Circumstances, why_a_rehearsal
from certification_pipeline.pipeline.request import RunRequest
from certification_pipeline.policy import POLICY_FILE
from certification_pipeline.project.checkout import uncommitted_changes
from certification_pipeline.project.fingerprint import changed_nodes
from certification_pipeline.project.git import Repository
from certification_pipeline.project.origin import Origin
from certification_pipeline.project.profiles import shell_target
from certification_pipeline.project.workspace import Workspace, open_commit, open_working_tree
from certification_pipeline.reasons import Reason
from certification_pipeline.report import GATES
from certification_pipeline.settings import Settings


@dataclass(frozen=True)
class Checkout:
    workspace: Workspace
    rehearsal_reason: str | None
    repository: Repository | None = None
    commit: str | None = None
    fingerprints: Mapping[str, str] | None = None
    changed: frozenset[str] = frozenset()
    """The nodes whose code is not that of the merge base with the policy's branch."""


@contextmanager
def open_checkout(
    settings: Settings, request: RunRequest, ledger: Ledger, progress: Progress
) -> Iterator[Checkout]:
    origin = Origin.of(settings)
    head = (
        _head(origin, settings, request, ledger)
        if origin
        else "The project is not in a git repository."
    )
    if isinstance(head, str):
        repository = origin.repository if origin else None
        with open_working_tree(settings) as workspace:
            commit = repository.resolve("HEAD") if repository else None
            yield Checkout(workspace, head, repository, commit)
        return

    repository, at_head = head.origin.repository, request.at_head or bool(settings.repo)
    run = Circumstances(
        head.branch,
        head.commit,
        checked_out=head.commit if at_head else repository.resolve("HEAD"),
        uncommitted=() if at_head else uncommitted_changes(repository),
        has_policy=repository.read(head.commit, POLICY_FILE) is not None,
        other_policy=bool(settings.policy),
        other_target=bool(settings.target),
        dry_run=request.dry_run,
        keep_going=request.keep_going,
        every_gate=set(request.gates) == set(GATES),
    )
    if not why_a_rehearsal(replace(run, every_gate=True)):
        with branch.open_head(settings, head, ledger) as (workspace, prints):
            # Only now is the policy's target known.
            if shell_target() in (None, workspace.target.name):
                yield Checkout(workspace, why_a_rehearsal(run), repository, head.commit, prints)
                return
        run = replace(run, shell_target=shell_target())
        settings = replace(settings, target=shell_target())
    if not request.dry_run:
        try:
            branch.record_if_new(settings, head, ledger)
        except (Inconclusive, InputError) as error:  # a rehearsal does not depend on it
            progress(f"The head of `{head.branch}` could not be read: {error}")
    opening = (
        open_commit(settings, repository, head.commit) if at_head else open_working_tree(settings)
    )
    with opening as workspace:
        base = (
            run.checked_out
            and not at_head
            and repository.ask("merge-base", head.commit, run.checked_out)
        )
        changed = changed_nodes(workspace.project, repository, base) if base else ()
        yield Checkout(
            workspace, why_a_rehearsal(run), repository, run.checked_out, changed=frozenset(changed)
        )


def _head(
    origin: Origin, settings: Settings, request: RunRequest, ledger: Ledger
) -> SeenHead | str:
    """Or why it cannot be seen, where a rehearsal of the working tree is still of use."""
    try:
        return branch.look_up(origin, ledger)
    except Inconclusive as unseen:
        is_outage = request.at_head and unseen.code == Reason.REMOTE_UNREACHABLE
        if is_outage and (head := branch.last_seen(origin, ledger)):
            return head
        if settings.repo or (request.at_head and unseen.code != Reason.NO_BRANCH):
            raise
        return unseen.reason
