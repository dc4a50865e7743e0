"""A scratch copy of a project with its policy, its target and one dbt process."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.policy import POLICY_FILE, Policy, default_policy, load_policy
from certification_pipeline.project import checkout, packages, profiles
from certification_pipeline.project.dbt import Dbt, DbtError
from certification_pipeline.project.git import Repository
from certification_pipeline.project.graph import Project
from certification_pipeline.project.layout import BrokenProject, Layout
from certification_pipeline.project.manifest import load_manifest
from certification_pipeline.project.nodes import CompileFailure, Model, Relation
from certification_pipeline.project.target import Target
from certification_pipeline.reasons import Reason
from certification_pipeline.redaction import mask_error
from certification_pipeline.settings import Settings

Connection = Mapping[str, Any]
"""A warehouse's read-only profile output, with which alone dbt may connect."""

Harden = Callable[[Target, Policy], Mapping[str, Any] | None]
"""Gives the read-only profile output with which dbt may connect, or None if it must not."""

_FAULTS_OF_THE_MACHINE = {"EnvVarMissingError", "DbtProfileError", "OSError", "MemoryError"}
_PARTIAL_PARSE = "partial_parse.msgpack"


@dataclass(frozen=True)
class Workspace:
    policy: Policy
    has_policy_file: bool
    target: Target
    project: Project
    manifest_path: Path
    dbt: Dbt
    production_target: Callable[[], Target]
    hardened: Connection | None = None

    def compile(
        self,
        nodes: Iterable[Any],
        connection: Connection | None = None,
        *,
        connect: bool = False,
        tests: bool = False,
    ) -> Project:
        """Compile these unique ids and their ancestors. One that fails does not stop the others."""
        asked = {getattr(node, "unique_id", node) for node in nodes}
        connection = self.hardened if connect else connection
        ids = asked | self.project.ancestors(asked)
        wanted = [k for k, m in self.project.models.items() if k in ids and m.language == "sql"]
        project = self._with(self.project, wanted, connection)
        models = [project.models[key] for key in asked] if tests else []
        return self.compile_tests(project, models, {}, connection)

    def compile_tests(
        self,
        project: Project,
        models: Iterable[Model],
        columns: Mapping[Relation, Sequence[tuple[str, str]]],
        connection: Connection | None = None,
    ) -> Project:
        tests = {test.unique_id: 0 for model in models for test in model.tests if test.enabled}
        return self._with(project, list(tests), connection)

    def _with(self, project: Project, wanted: list[str], connection: Connection | None) -> Project:
        # What fails with no connection can only have failed in its own code.
        outcomes = {key: self._compile(key, None) for key in wanted}
        if connection:
            for key, outcome in outcomes.items():
                if isinstance(outcome, CompileFailure) and outcome.kind == "needs_connection":
                    outcomes[key] = self._compile(key, connection)
        compiled = {key: sql for key, sql in outcomes.items() if isinstance(sql, str)}
        failures = {key: why for key, why in outcomes.items() if not isinstance(why, str)}
        return replace(
            project,
            compiled={**project.compiled, **compiled},
            compile_failures={**project.compile_failures, **failures},
        )

    def _compile(self, unique_id: str, connection: Connection | None) -> str | CompileFailure:
        seconds = self.policy.sandbox.compile_timeout_seconds
        try:
            return self.dbt.compile(unique_id, connection=connection, seconds=seconds)
        except Inconclusive as stopped:
            return CompileFailure("not_compiled", stopped.reason)
        except DbtError as error:
            message = _one_line(error, self.project.root)
            if connection:
                return CompileFailure("warehouse", mask_error(message))
            if "connection never acquired" in message:
                return CompileFailure("needs_connection", "it queries the warehouse to compile")
            own = "CompilationError" in error.classes
            return CompileFailure("own_code" if own else "not_compiled", message)


def open_commit(
    settings: Settings,
    repository: Repository,
    commit: str,
    harden: Harden | None = None,
    policy: Policy | None = None,
) -> AbstractContextManager[Workspace]:
    return _open(settings, partial(checkout.export_commit, repository, commit), harden, policy)


def open_working_tree(
    settings: Settings,
    harden: Harden | None = None,
    policy: Policy | None = None,
    folder: Path | None = None,
) -> AbstractContextManager[Workspace]:
    """`folder` holds a variant of the project, which is read in its place."""
    copy = partial(checkout.copy_working_tree, folder or settings.project_home)
    settings = replace(settings, target=settings.target or profiles.shell_target())
    return _open(settings, copy, harden, policy)


@contextmanager
def _open(
    settings: Settings,
    lay_out: Callable[[Path], Layout],
    harden: Harden | None,
    policy: Policy | None,
) -> Iterator[Workspace]:
    with tempfile.TemporaryDirectory(prefix="certify-") as folder:
        scratch = Path(folder).resolve()
        layout = lay_out(scratch / "tree")
        found = policy or _read_policy(settings, layout.root)
        policy = found or default_policy()
        home = settings.project_home
        load_target = partial(
            profiles.load_target,
            profiles.find_profiles(settings.profiles_dir, [layout.root, home]),
            layout.profile,
            settings.target or policy.dbt.target,
            home,
        )
        target, production = load_target(offline=True), partial(load_target, offline=False)
        output = harden(production(), policy) if harden else None
        with closing(Dbt(scratch, settings.dbt_executable)) as dbt:
            dbt.use_profile(target, target.output)
            manifest = _parse(dbt, layout, _variables(policy), settings)
            project = load_manifest(manifest, layout.root, layout.installed_packages())
            yield Workspace(policy, bool(found), target, project, manifest, dbt, production, output)


def _read_policy(settings: Settings, root: Path) -> Policy | None:
    if settings.policy:
        return load_policy(settings.policy)
    try:
        return (
            load_policy(root / POLICY_FILE, POLICY_FILE) if (root / POLICY_FILE).exists() else None
        )
    except InputError as error:
        raise BrokenProject(str(error)) from error


def _parse(dbt: Dbt, layout: Layout, variables: Mapping[str, Any], settings: Settings) -> Path:
    if packages.needs_packages(layout):
        try:
            cache = settings.make_state_dir() / "packages"
            packages.install_packages(layout, cache, partial(dbt.deps, layout.root, variables))
        except DbtError as error:
            reason = f"`dbt deps` failed: {_one_line(error, layout.root)}"
            raise Inconclusive(Reason.DBT_DEPS_FAILED, reason) from error
    kept, working = settings.state_path / _PARTIAL_PARSE, dbt.target_path / _PARTIAL_PARSE
    dbt.target_path.mkdir()
    with suppress(OSError):
        shutil.copyfile(kept, working)
    try:
        manifest = dbt.parse(layout.root, variables)
    except DbtError as error:
        kind = InputError if _FAULTS_OF_THE_MACHINE & set(error.classes) else BrokenProject
        raise kind(f"dbt cannot parse the project: {_one_line(error, layout.root)}") from error
    with suppress(OSError):  # only a cache, and `check` makes no state folder for it
        staged = shutil.copyfile(working, kept.with_suffix(f".{os.getpid()}"))
        Path(staged).replace(kept)
    return manifest


def _variables(policy: Policy) -> dict[str, Any]:
    today = datetime.now(UTC).astimezone(ZoneInfo(policy.sandbox.time_zone)).date()
    dates = {
        "{today}": today,
        "{yesterday}": today - timedelta(days=1),
        "{window_start}": today - timedelta(days=policy.sandbox.partitions_to_test - 1),
    }

    def filled(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: filled(item) for key, item in value.items()}
        if isinstance(value, list):
            return [filled(item) for item in value]
        for template, day in dates.items():
            value = value.replace(template, str(day)) if isinstance(value, str) else value
        return value

    return {name: filled(value) for name, value in policy.dbt.vars.items()}


def _one_line(error: DbtError, root: Path | None) -> str:
    return " ".join(error.message.replace(f"{root}/", "").replace(str(root), ".").split())
