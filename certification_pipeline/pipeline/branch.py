"""Records the head of the policy's branch, which is what makes a label follow the code."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime

from certification_pipeline.errors import Inconclusive
from certification_pipeline.ledger import Ledger, ParsedHead
from certification_pipeline.ledger.events import ModelAtHead
from certification_pipeline.policy import POLICY_FILE
from certification_pipeline.project.fingerprint import fingerprints
from certification_pipeline.project.layout import BrokenProject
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


def sight(origin: Origin, ledger: Ledger) -> SeenHead:
    branch = origin.branch()
    at = ledger.now()
    commit = origin.head(branch)
    origin.fetch(branch, commit)
    return SeenHead(origin, branch, commit, at)


def last_sighting(origin: Origin, ledger: Ledger) -> SeenHead | None:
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
        head = sight(origin, ledger)
    except Inconclusive as unseen:
        return unseen.reason
    record_if_new(settings, head, ledger)
    return None


def record_if_new(settings: Settings, head: SeenHead, ledger: Ledger) -> None:
    if ledger.confirm_head(head.commit, head.at):
        return
    if head.origin.repository.read(head.commit, POLICY_FILE) is None:
        ledger.record_unparsed_head(head.commit, head.at, f"It has no {POLICY_FILE}.")
        return
    production = replace(settings, target=None, policy=None)
    with suppress(BrokenProject), open_head(production, head, ledger):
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
        except BrokenProject as error:
            ledger.record_unparsed_head(head.commit, head.at, str(error))
            raise
        prints = fingerprints(workspace.project, workspace.policy)
        _record(workspace, prints, head, ledger)
        yield workspace, prints


def last_outline(ledger: Ledger) -> Outline | None:
    """Of the last head that parsed."""
    return Outline.decode(stored) if (stored := ledger.blob(_OUTLINE)) else None


def _record(
    workspace: Workspace, prints: Mapping[str, str], head: SeenHead, ledger: Ledger
) -> None:
    project = workspace.project
    models = [m for m in project.under(workspace.policy.applies_to) if not m.is_ephemeral]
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
    parsed = ParsedHead(fingerprints=prints, in_scope=in_scope, descendants=project.descendants)
    if not ledger.record_head(head.commit, head.at, parsed).superseded:
        outline = Outline.of(workspace.manifest_path, project, models, head.branch, head.commit)
        ledger.put_blob(_OUTLINE, outline.encode())
