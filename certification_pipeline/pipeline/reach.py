"""Which models a change reaches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from certification_pipeline.errors import InputError
from certification_pipeline.project.fingerprint import changed_nodes, fingerprints
from certification_pipeline.project.git import Repository
from certification_pipeline.project.layout import BrokenProject
from certification_pipeline.project.nodes import Model
from certification_pipeline.project.workspace import Workspace, open_commit
from certification_pipeline.settings import Settings


@dataclass(frozen=True)
class Reach:
    changed: Sequence[Model]
    """The selected models whose own fingerprint is new."""
    below: Sequence[Model] = ()
    """The other selected models that read a changed node, directly or not."""
    beyond: Sequence[Model] = ()
    """The rest of the models that it changes or that read one. It can still break their SQL."""
    rebuilt: frozenset[str] = frozenset()
    """The nodes whose rows or columns it may change."""
    retired: Sequence[Model] = ()
    """As they were at the base."""
    before: Mapping[str, str] = field(default_factory=dict)
    """The base's fingerprint of each model that could hold a certificate."""


def reach_of(
    settings: Settings,
    workspace: Workspace,
    selectors: Sequence[str],
    prints: Mapping[str, str],
    repository: Repository,
    base: str,
) -> Reach:
    project = workspace.project
    try:
        with open_commit(settings, repository, base) as earlier:
            old_prints, old = fingerprints(earlier.project, earlier.policy), certifiable(earlier)
    except BrokenProject:
        old_prints, old = {}, []
    applies_to = workspace.policy.applies_to
    selected = project.select(selectors, applies_to) if selectors else project.under(applies_to)
    changed = [m for m in selected if old_prints.get(m.unique_id) != prints[m.unique_id]]
    rebuilt = changed_nodes(project, repository, base)
    reached = (rebuilt | project.descendants(rebuilt)) - {model.unique_id for model in changed}
    below = [model for model in selected if model.unique_id in reached]
    reached -= {model.unique_id for model in below}
    remain = {
        name for model in certifiable(workspace) for name in (model.unique_id, model.relation)
    }
    return Reach(
        changed,
        below,
        [model for key, model in project.models.items() if key in reached],
        frozenset(rebuilt),
        [] if selectors else [m for m in old if remain.isdisjoint((m.unique_id, m.relation))],
        {model.unique_id: old_prints[model.unique_id] for model in old},
    )


def certifiable(workspace: Workspace) -> list[Model]:
    models = workspace.project.under(workspace.policy.applies_to)
    return [model for model in models if not model.is_ephemeral]


def merge_base(repository: Repository | None, commit: str | None, revision: str) -> str:
    if not repository or not commit:
        raise InputError("Comparing with a base needs a git repository with a commit.")
    other = repository.resolve(revision) or repository.resolve(f"origin/{revision}")
    if not other:
        raise InputError(f"git knows no `{revision}`. In CI, fetch that branch and its history.")
    if base := repository.ask("merge-base", other, commit):
        return base
    raise InputError(
        f"`{revision}` and this checkout share no commit. "
        "If the clone is shallow, run `git fetch --unshallow`."
    )
