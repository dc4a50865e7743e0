"""`certify init`: writes a policy if there is none, and measures the project against it."""

from collections.abc import Iterator
from pathlib import Path

from certification_pipeline import yaml_text
from certification_pipeline.adoption.first_policy import draft
from certification_pipeline.adoption.nearest import ranking
from certification_pipeline.errors import InputError
from certification_pipeline.pipeline.gates import Runner
from certification_pipeline.pipeline.selection import select
from certification_pipeline.policy import POLICY_FILE, Policy, load_policy, parse_policy
from certification_pipeline.project.graph import Project
from certification_pipeline.project.manifest import load_manifest
from certification_pipeline.project.origin import Origin
from certification_pipeline.project.profiles import find_profiles
from certification_pipeline.project.workspace import open_working_tree
from certification_pipeline.settings import Settings

_PRODUCTION = ("prod", "production", "prd")


def initialise(settings: Settings, manifest: Path | None) -> Iterator[str]:
    """The lines to show."""
    path = settings.project_home / POLICY_FILE
    if manifest:
        project = load_manifest(manifest, settings.project_dir)
        policy, said = _policy(path, project, settings, settings.target)
        yield from (said, "")
    else:
        with open_working_tree(settings) as workspace:
            target = settings.target or _production_target(settings, workspace.target.profile)
            policy, said = _policy(path, workspace.project, settings, target)
            yield from (said, "")
            models = select(workspace.project, policy, ())
            project = workspace.compile(model.unique_id for model in models)
    trial = Runner(project, policy, ["static"])
    tables = [model for model in select(project, policy, ()) if not model.is_ephemeral]
    if not tables:
        raise InputError("Every model under applies_to is ephemeral, so none can be certified.")
    yield from ranking([trial.result(m, gates, "rehearsal") for m, gates in trial.judge(tables)])


def _policy(
    path: Path, project: Project, settings: Settings, target: str | None
) -> tuple[Policy, str]:
    if path.exists():
        return load_policy(path), f"{path} exists, and was left as it is."
    text = draft(project, Origin.of(settings), target)
    policy = parse_policy(text)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    return policy, f"Wrote {path}. Read it, then commit it."


def _production_target(settings: Settings, profile: str) -> str | None:
    file = find_profiles(settings.profiles_dir, [settings.project_home])
    targets = yaml_text.load(file.read_bytes(), file.name)[profile]["outputs"]
    return next((name for name in targets if str(name).lower() in _PRODUCTION), None)
