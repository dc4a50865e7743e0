"""A scratch copy of a project with its policy, its target and one dbt process."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from certification_pipeline import logs
from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.policy import POLICY_FILE, Policy, default_policy, load_policy
from certification_pipeline.project import checkout, packages, profiles
from certification_pipeline.project.compiling import Compilation
from certification_pipeline.project.dbt import Columns, Connection, Dbt, DbtError, Variables
from certification_pipeline.project.files import VARS_FILE
from certification_pipeline.project.git import Repository
from certification_pipeline.project.graph import Project
from certification_pipeline.project.layout import BrokenProject, Layout
from certification_pipeline.project.manifest import load_manifest
from certification_pipeline.project.nodes import CompileFailure, Flags, Model, Node
from certification_pipeline.project.parse_cache import ParseCache
from certification_pipeline.project.scratch import scratch_folder
from certification_pipeline.project.target import Target
from certification_pipeline.project.variables import dbt_variables
from certification_pipeline.reasons import Reason
from certification_pipeline.redaction import SHORTEST_SECRET, mask_error, mask_values
from certification_pipeline.settings import Settings

_FAULTS_OF_THE_MACHINE = {"EnvVarMissingError", "DbtProfileError", "OSError", "MemoryError"}
_FIRST_TO_READ_VARS_FILE = (1, 12)


@dataclass(frozen=True)
class Versions:
    dbt: str
    adapter: str


@dataclass(frozen=True)
class Workspace:
    policy: Policy
    target: Target
    """Good for names. `production_target` gives one that is good for connecting."""
    project: Project
    manifest_path: Path
    dbt: Dbt
    versions: Versions
    warnings: tuple[str, ...]
    """What the user should know of how dbt read the project."""
    opened_at: datetime

    def production_target(self) -> Target:
        if self.target.incomplete:
            raise InputError(self.target.incomplete)
        return self.target

    def compile(
        self,
        nodes: Iterable[str],
        connection: Connection | None = None,
        columns: Columns | None = None,
    ) -> Project:
        """These unique ids, and the models among their ancestors.

        Only those named get their incremental form, or a seed's query.
        """
        compilation = Compilation(self.project, self._ask, connection, columns or {})
        compilation.add_nodes(nodes)
        return self._finished(compilation)

    def compile_tests(
        self,
        project: Project,
        nodes: Iterable[Node],
        columns: Columns,
        connection: Connection | None = None,
    ) -> Project:
        """Adds these nodes' data tests and unit tests, which see `columns` while they compile."""
        compilation = Compilation(project, self._ask, connection, columns)
        compilation.add_tests(nodes)
        return self._finished(compilation)

    def render(self, model: Model, text: str, connection: Mapping[str, Any]) -> str | None:
        """What the model would compile to if this were its file. None if it would not."""
        request = {"unique_id": model.unique_id, "incremental": False, "columns": []}
        with suppress(Inconclusive, DbtError):
            return self._ask(model, text=text, connection=connection, **request).get("sql")
        return None

    def _ask(self, node: Node, **request: Any) -> Mapping[str, Any]:
        assert self.project.root
        policy = self.policy.narrowed(node.is_meant_by) if isinstance(node, Model) else self.policy
        variables = dbt_variables(policy, self.opened_at)
        seconds = policy.sandbox.compile_timeout_seconds
        return self.dbt.compile(self.project.root, self.target, variables, seconds, **request)

    def _finished(self, compilation: Compilation) -> Project:
        secrets = _secrets(self.dbt, self.project, self.target)
        self.dbt.parses.keep(_long(secrets))  # those for a model's own vars

        def explained(failure: CompileFailure) -> CompileFailure:
            message = _one_line(failure.message, self.project.root, secrets)
            if failure.kind in ("warehouse", "writes"):  # it may quote a row
                message = mask_error(message)
            if "Required var" in message:
                message = " ".join([message, *self.warnings])
            return CompileFailure(failure.kind, message)

        return replace(compilation.result(explained), secrets=secrets)


def open_commit(
    settings: Settings,
    repository: Repository,
    commit: str,
    policy: Policy | None = None,
) -> AbstractContextManager[Workspace]:
    return _open(settings, partial(checkout.export_commit, repository, commit), policy, commit)


def open_working_tree(
    settings: Settings,
    policy: Policy | None = None,
    folder: Path | None = None,
) -> AbstractContextManager[Workspace]:
    """`folder` holds a variant of the project, which is read in its place."""
    copy = partial(checkout.copy_working_tree, folder or settings.project_home)
    settings = replace(settings, target=settings.target or profiles.shell_target())
    return _open(settings, copy, policy, "variant" if folder else "working-tree")


@contextmanager
def _open(
    settings: Settings,
    lay_out: Callable[[Path], Layout],
    policy: Policy | None,
    source: str,
) -> Iterator[Workspace]:
    parses = ParseCache(settings, source)
    with scratch_folder() as scratch, closing(Dbt(scratch, settings, parses)) as dbt:
        with logs.step("Copy the project"):
            layout = lay_out(scratch / "tree")
        policy, now = policy or _read_policy(settings, layout.root), datetime.now(UTC)
        variables = dbt_variables(policy, now)
        target = profiles.load_target(
            profiles.find_profiles(settings.profiles_dir, [layout.root, settings.project_home]),
            layout.profile,
            settings.target or policy.dbt.target,
            settings.project_home,
            partial(dbt.render, variables),
        )
        logs.hide(target.secrets)
        _install_packages(dbt, layout, variables, settings)
        project, versions = _parse(dbt, layout, target, variables)
        yield Workspace(
            policy=policy,
            target=target,
            project=project,
            manifest_path=dbt.manifest_path,
            dbt=dbt,
            versions=versions,
            warnings=_warnings(dbt, layout),
            opened_at=now,
        )


def _read_policy(settings: Settings, root: Path) -> Policy:
    if settings.policy:
        return load_policy(settings.policy)
    if not (root / POLICY_FILE).exists():
        return default_policy()
    try:
        return load_policy(root / POLICY_FILE, POLICY_FILE)
    except InputError as error:
        raise BrokenProject(str(error)) from error


def _install_packages(dbt: Dbt, layout: Layout, variables: Variables, settings: Settings) -> None:
    if packages.needs_packages(layout):
        try:
            cache = settings.make_state_dir() / "packages"
            packages.install_packages(layout, cache, partial(dbt.deps, layout.root, variables))
        except DbtError as error:
            said = _one_line(error.message, layout.root, dbt.env_values)
            raise Inconclusive(Reason.DBT_DEPS_FAILED, f"`dbt deps` failed: {said}") from None


def _parse(
    dbt: Dbt, layout: Layout, target: Target, variables: Variables
) -> tuple[Project, Versions]:
    try:
        parsed = dbt.parse(layout.root, target, variables)
    except DbtError as error:
        kind = InputError if _FAULTS_OF_THE_MACHINE & set(error.classes) else BrokenProject
        said = _one_line(error.message, layout.root, dbt.env_values | target.secrets)
        sentences = ["dbt cannot parse the project:", said, *_warnings(dbt, layout)]
        raise kind(" ".join(sentences)) from None
    project = load_manifest(dbt.manifest_path, layout.root, layout.installed_packages())
    secrets = _secrets(dbt, project, target)
    dbt.parses.keep(_long(secrets))
    project = replace(project, flags=msgspec.convert(parsed["flags"], Flags), secrets=secrets)
    return project, Versions(dbt.version, parsed["adapter_version"])


def _warnings(dbt: Dbt, layout: Layout) -> tuple[str, ...]:
    if dbt.release < _FIRST_TO_READ_VARS_FILE and (layout.root / VARS_FILE).exists():
        return (
            f"dbt {dbt.version} ignores vars.yml, which dbt reads from 1.12 on. "
            "Name the dbt that builds production with --dbt-executable.",
        )
    return ()


def _secrets(dbt: Dbt, project: Project, target: Target) -> frozenset[str]:
    """What `env_var` gave, less what every report shows anyway as part of a name."""
    names = "\n".join([target.name, *(str(node.relation) for node in project.nodes.values())])
    values = {value for value in dbt.env_values if value.strip() and value not in names}
    secrets = frozenset(value for value in values if value.lower() not in ("true", "false"))
    logs.hide(_long(secrets))
    return secrets


def _long(secrets: Iterable[str]) -> list[str]:
    """A shorter one would be found in any text by chance."""
    return [secret for secret in secrets if len(secret) >= SHORTEST_SECRET]


def _one_line(message: str, root: Path | None, secrets: Iterable[str]) -> str:
    relative = message.replace(f"{root}/", "").replace(str(root), ".")
    return " ".join(mask_values(relative, secrets).split())
