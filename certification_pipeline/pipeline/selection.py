"""Which models a command is about, and which catalog they are checked against."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from certification_pipeline.catalogs.base import Catalog
from certification_pipeline.errors import InputError, did_you_mean
from certification_pipeline.policy import POLICY_FILE, Policy, default_policy, load_policy
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model
from certification_pipeline.project.selectors import is_a_search
from certification_pipeline.settings import Settings

if TYPE_CHECKING:
    from certification_pipeline.project.workspace import Workspace


def select(project: Project, policy: Policy, selectors: Sequence[str]) -> list[Model]:
    if selectors:
        return project.select(selectors, policy.applies_to)
    if not (models := project.under(policy.applies_to)):
        globs = ", ".join(policy.applies_to)
        raise InputError(f"No model is under applies_to ({globs}), so there is nothing to check.")
    return models


def select_tables(project: Project, policy: Policy, selectors: Sequence[str]) -> list[Model]:
    """Less the ephemeral ones."""
    selected = select(project, policy, selectors)
    if models := [model for model in selected if not model.is_ephemeral]:
        return models
    raise InputError(
        f"`{selected[0].label}` is ephemeral, so it has no table to certify. "
        "It is tested as part of the models that read it."
    )


def warnings_of(workspace: "Workspace") -> list[str]:
    return [*workspace.warnings, *unmatched(workspace.policy, workspace.project)]


def unmatched(policy: Policy, project: Project) -> Iterator[str]:
    """A warning for each entry that does nothing, as after a misspelling or a rename."""
    entries = [
        *((f"The waiver of `{waiver.rule}`", waiver.model) for waiver in policy.waivers),
        *(("An override", override.models) for override in policy.overrides),
        *((f"The team rule `{rule.id}`", rule.models) for rule in policy.team_rules if rule.models),
    ]
    models = project.models.values()
    for entry, name in entries:
        if not any(model.is_meant_by(name) for model in models):
            hint = did_you_mean(name, {model.label for model in models})
            if is_a_search(name):
                hint = " The policy takes a name, a unique id or a path glob."
            yield f"{entry} does nothing, since no model matches `{name}`.{hint}"


def policy_of(settings: Settings) -> Policy:
    """For a command that needs no dbt project: the one named, the one here, or the defaults."""
    own = settings.project_dir / POLICY_FILE
    path = settings.policy or (own if own.exists() else None)
    return load_policy(path) if path else default_policy()


def catalog_of(settings: Settings, project: Project, policy: Policy) -> Catalog | None:
    if not (source := settings.catalog_source):
        return None
    from certification_pipeline.catalogs import open_catalog

    return open_catalog(source, project.adapter, policy.datahub)
