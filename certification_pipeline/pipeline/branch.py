"""Records the head of the policy's branch, which is what makes a label follow the code."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.ledger import Ledger, ParsedHead, own_project
from certification_pipeline.ledger.events import FirstChange, ModelAtHead, Retirement
from certification_pipeline.ledger.new_head import Commits
from certification_pipeline.ledger.selection import SKETCH
from certification_pipeline.pipeline.successors import successors
from certification_pipeline.policy import POLICY_FILE
from certification_pipeline.project import sketch
from certification_pipeline.project.export import SourceMissing
from certification_pipeline.project.fingerprint import fingerprints
from certification_pipeline.project.layout import BrokenProject
from certification_pipeline.project.nodes import Model
from certification_pipeline.project.origin import Origin
from certification_pipeline.project.outline import Outline
from certification_pipeline.project.workspace import Workspace, open_commit
from certification_pipeline.settings import Settings

_OUTLINE = "outline"


@dataclass(frozen=True)
class SeenHead:
    origin: Origin
    branch: str
    commit: str
    at: datetime


def look_up(origin: Origin, ledger: Ledger) -> SeenHead:
    branch = origin.branch()
    at = ledger.now()
    commit = origin.head(branch)
    origin.fetch(branch, commit)
    own_project.require_its_name(ledger, origin.repository, commit)
    return SeenHead(origin, branch, commit, at)


def last_seen(origin: Origin, ledger: Ledger) -> SeenHead | None:
    """The recorded head, if this machine has its commit."""
    head, outline = ledger.last_head(), last_outline(ledger)
    if head and outline and origin.repository.resolve(head.commit):
        return SeenHead(origin, outline.branch, head.commit, head.seen_at)
    return None


def observe(settings: Settings, ledger: Ledger) -> str | None:
    """Record the present head if it is new. If it cannot be seen, say why."""
    origin = Origin.of(settings)
    if origin is None:
        return "The project is not in a git repository."
    try:
        head = look_up(origin, ledger)
    except Inconclusive as unseen:
        return unseen.reason
    record_if_new(settings, head, ledger)
    return None


def observe_if_unseen_since(time: datetime, settings: Settings, ledger: Ledger) -> str | None:
    """For a question about the past, which an auditor may ask with a ledger and no project."""
    last = ledger.last_head()
    if last and time <= last.seen_at:
        return None
    try:
        return observe(settings, ledger)
    except (Inconclusive, InputError) as error:
        return str(error)


def record_if_new(settings: Settings, head: SeenHead, ledger: Ledger) -> None:
    """A head that did not parse is read again, as the fault may have been the last reader's."""
    last = ledger.last_head()
    if ledger.confirm_head(head.commit, head.at) and not (last and last.problem):
        return
    own_project.require_its_name(ledger, head.origin.repository, head.commit)
    if head.origin.repository.read(head.commit, POLICY_FILE) is None:
        _record_unparsed(head, ledger, f"It has no {POLICY_FILE}.")
        return
    production = replace(settings, target=None, policy=None)
    with suppress(BrokenProject, SourceMissing), open_head(production, head, ledger):
        pass


@contextmanager
def open_head(
    settings: Settings, head: SeenHead, ledger: Ledger
) -> Iterator[tuple[Workspace, Mapping[str, str]]]:
    """The head's workspace and fingerprints, once the ledger knows of them."""
    with ExitStack() as stack:
        try:
            opening = open_commit(settings, head.origin.repository, head.commit)
            workspace = stack.enter_context(opening)
        except (BrokenProject, SourceMissing) as error:
            _record_unparsed(head, ledger, str(error))
            raise
        prints = fingerprints(workspace.project, workspace.policy)
        _record(workspace, prints, head, ledger)
        yield workspace, prints


def last_outline(ledger: Ledger) -> Outline | None:
    """Of the last head that parsed."""
    return Outline.decode(stored) if (stored := ledger.blob(_OUTLINE)) else None


def outline_of(workspace: Workspace, branch: str, commit: str = "") -> Outline:
    project = workspace.project
    models = [m for m in project.under(workspace.policy.applies_to) if not m.is_ephemeral]
    return Outline.of(workspace.manifest_path, project, models, branch, commit)


def _record(
    workspace: Workspace, prints: Mapping[str, str], head: SeenHead, ledger: Ledger
) -> None:
    project = workspace.project
    under_policy = project.under(workspace.policy.applies_to)
    models = [model for model in under_policy if not model.is_ephemeral]
    in_scope = {
        m.unique_id: ModelAtHead(
            fingerprint=prints[m.unique_id],
            name=m.label,
            path=m.path,
            owner=m.owner,
            relation=str(m.relation),
            platform=project.adapter,
        )
        for m in models
    }
    ephemeral = tuple(model.unique_id for model in under_policy if model.is_ephemeral)
    following = successors(workspace, ledger, head.origin.repository)
    parsed = ParsedHead(prints, in_scope, project.descendants, project.name, ephemeral, following)
    own_project.require_a_node_in_common(ledger, head.origin.repository, prints.keys())
    commits = _traced(_commits(head, ledger), workspace, models, head, ledger)
    if ledger.record_head(head.commit, head.at, parsed, commits):
        ledger.put_blob(_OUTLINE, outline_of(workspace, head.branch, head.commit).encode())
        ledger.put_blob(SKETCH, sketch.encode(project))


def _record_unparsed(head: SeenHead, ledger: Ledger, problem: str) -> None:
    ledger.record_unparsed_head(head.commit, head.at, problem, _commits(head, ledger))


def _commits(head: SeenHead, ledger: Ledger) -> Commits:
    """Those since the last recorded head. A shallow clone or a forced push may hide them."""
    last = ledger.last_head()
    span = f"{last.commit}..{head.commit}" if last else ""
    listed = span and head.origin.repository.ask(
        "rev-list", "--first-parent", "--timestamp", "--parents", span
    )
    if not last or not listed:
        return Commits()
    lines = listed.splitlines()
    time, _, *parents = lines[-1].split()
    if parents[:1] != [last.commit]:
        return Commits(last.commit)
    first_at = datetime.fromtimestamp(int(time), UTC)
    return Commits(last.commit, first_at, shows_reverts=len(lines) > 1 and not last.problem)


def _traced(
    commits: Commits, workspace: Workspace, models: Sequence[Model], head: SeenHead, ledger: Ledger
) -> Commits:
    """With the commit that changed each model, and the one that retired each that is gone."""
    from certification_pipeline.gates.traceability import check_retired, first_changes

    if commits.since is None:
        return commits
    project, span = workspace.project, (head.origin.repository, head.commit, commits.since)
    changes = {}
    with suppress(Inconclusive):  # the head is recorded even so, and is named in their place
        changes = {
            subject: (FirstChange(commit=first.commit, path=first.path), first.at)
            for subject, first in first_changes(project, models, *span).items()
        }
    staying = {model.unique_id for model in models}
    gone = {
        subject: state.model.path
        for subject, state in ledger.states().items()
        if state.in_scope and subject not in staying and state.model and state.model.path
    }
    traced = check_retired(project, gone, workspace.policy, *span) if gone else {}
    retirements = {
        subject: Retirement(**dict(result.commits[0]))
        for subject, result in traced.items()
        if result.commits
    }
    return replace(commits, changes=changes, retirements=retirements)
