"""Which models a command is about, and which catalog they are checked against."""

from collections.abc import Sequence

from certification_pipeline.catalogs.base import Catalog
from certification_pipeline.errors import InputError
from certification_pipeline.policy import POLICY_FILE, Policy, default_policy, load_policy
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model
from certification_pipeline.settings import Settings


def select(project: Project, policy: Policy, selectors: Sequence[str]) -> list[Model]:
    if selectors:
        return project.select(selectors, policy.applies_to)
    if not (models := project.under(policy.applies_to)):
        globs = ", ".join(policy.applies_to)
        raise InputError(f"No model is under applies_to ({globs}), so there is nothing to check.")
    return models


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
