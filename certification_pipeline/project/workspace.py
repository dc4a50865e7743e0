"""A scratch copy of a project with its policy, its target and one dbt process."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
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
from certification_pipeline.project.nodes import CompileFailure, Model
from certification_pipeline.project.target import Target
from certification_pipeline.reasons import Reason
from certification_pipeline.redaction import mask_error
from certification_pipeline.settings import Settings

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
    can_connect: bool

    def compile(self, models: Sequence[Model], *, connect: bool, tests: bool) -> Project:
        """Compile these models and their ancestors. One that fails does not stop the others."""
        ids = {model.unique_id for model in models}
        ids |= self.project.ancestors(ids)
        wanted = [k for k, m in self.project.models.items() if k in ids and m.language == "sql"]
        if tests:
            wanted += {test.unique_id: 0 for m in models for test in m.tests if test.enabled}
        # What fails with no connection can only have failed in its own code.
        outcomes = {key: self._compile(key, connect=False) for key in wanted}
        if connect and self.can_connect:
            for key, outcome in outcomes.items():
                if isinstance(outcome, CompileFailure) and outcome.kind == "needs_connection":
                    outcomes[key] = self._compile(key, connect=True)
        return replace(
            self.project,
            compiled={key: sql for key, sql in outcomes.items() if isinstance(sql, str)},
            compile_failures={k: why for k, why in outcomes.items() if not isinstance(why, str)},
        )

    def _compile(self, unique_id: str, *, connect: bool) -> str | CompileFailure:
        seconds = self.policy.sandbox.compile_timeout_seconds
        try:
            return self.dbt.compile(unique_id, connect=connect, seconds=seconds)
        except Inconclusive as stopped:
            return CompileFailure("not_compiled", stopped.reason)
        except DbtError as error:
            message = _one_line(error, self.project.root)
            if connect:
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
        target = profiles.load_target(
            profiles.find_profiles(settings.profiles_dir, [layout.root, home]),
            layout.profile,
            settings.target or policy.dbt.target,
            home,
            offline=harden is None,
        )
        output = harden(target, policy) if harden else None
        with closing(Dbt(scratch, settings.dbt_executable)) as dbt:
            dbt.use_profile(target, output or target.output)
            manifest = _parse(dbt, layout, _variables(policy), settings)
            project = load_manifest(manifest, layout.root, layout.installed_packages())
            yield Workspace(policy, bool(found), target, project, manifest, dbt, bool(output))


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
