"""`certify init`: writes a policy if there is none, and measures the project against it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from certification_pipeline import yaml_text
from certification_pipeline.adoption import conventions, survey
from certification_pipeline.adoption.first_policy import FirstPolicy
from certification_pipeline.adoption.nearest import ranking
from certification_pipeline.errors import InputError
from certification_pipeline.pipeline.gates import Runner
from certification_pipeline.pipeline.selection import select_tables
from certification_pipeline.policy import POLICY_FILE, Policy, load_policy, parse_policy
from certification_pipeline.project.graph import Project
from certification_pipeline.project.layout import Layout
from certification_pipeline.project.manifest import load_manifest
from certification_pipeline.project.nodes import Model
from certification_pipeline.project.origin import Origin
from certification_pipeline.project.profiles import find_profiles, shell_target
from certification_pipeline.project.workspace import open_working_tree
from certification_pipeline.report import Result
from certification_pipeline.settings import Settings

_PRODUCTION = ("prod", "production", "prd")

Compile = Callable[[Sequence[str]], Project]


def initialise(settings: Settings, manifest: Path | None) -> list[str]:
    """The lines to show."""
    path = settings.project_home / POLICY_FILE
    if manifest:  # which does not say what database its target was
        project = load_manifest(manifest, settings.project_dir)
        return list(_initialise(settings, project, lambda _: project, None))
    if not (settings.target or path.exists()):
        settings = replace(settings, target=_production_target(settings) or shell_target())
    with open_working_tree(settings) as workspace:
        database = survey.database(workspace.target)
        return list(_initialise(settings, workspace.project, workspace.compile, database))


def _initialise(
    settings: Settings, project: Project, compile: Compile, database: str | None
) -> Iterator[str]:
    path = settings.project_home / POLICY_FILE
    if path.exists():
        policy = load_policy(path)
        results = _measure(*_compiled(project, compile, policy), policy)
        yield from (f"{path} exists, and was left as it is.", "", *ranking(results))
        return
    draft = FirstPolicy.of(project, Origin.of(settings), settings.target, database)
    policy = parse_policy(draft.text)
    project, models = _compiled(project, compile, policy)
    draft = replace(draft, relaxed=conventions.unmet_rules(project, models, policy))
    results = _measure(project, models, policy)
    _create(path, draft.text)
    yield from (f"Wrote {path}. Read it, then commit it.", "")
    yield from (f"- {note}" for note in draft.notes)
    yield from ("", *ranking(results, ignoring=draft.relaxed))


def _compiled(project: Project, compile: Compile, policy: Policy) -> tuple[Project, list[Model]]:
    models = select_tables(project, policy, ())
    return compile([model.unique_id for model in models]), models


def _measure(project: Project, models: Sequence[Model], policy: Policy) -> list[Result]:
    runner = Runner(project, policy, ["static"])
    return [runner.result(m, gates, "rehearsal") for m, gates in runner.judge(models)]


def _create(path: Path, text: str) -> None:
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        if not isinstance(error, FileExistsError) and path.exists():
            path.unlink()  # the next `init` would leave half a policy as it is
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def _production_target(settings: Settings) -> str | None:
    file = find_profiles(settings.profiles_dir, [settings.project_home])
    profiles = yaml_text.load(file.read_bytes(), file.name)
    try:
        targets = list(profiles[Layout.read(settings.project_home).profile]["outputs"])
    except (LookupError, TypeError):  # opening the project says what is wrong with the profile
        return None
    return next((name for name in targets if str(name).lower() in _PRODUCTION), None)
