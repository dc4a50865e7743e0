"""What a project and its history already do, as far as a policy must know it."""

import re
from collections.abc import Sequence
from os.path import relpath
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from certification_pipeline.gates.traceability.tickets import tickets_in
from certification_pipeline.policy.sandbox import SandboxPolicy
from certification_pipeline.policy.traceability import TraceabilityPolicy
from certification_pipeline.project.git import Repository
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model
from certification_pipeline.project.target import Target
from certification_pipeline.warehouses import open_warehouse
from certification_pipeline.warehouses.duckdb.profile import IN_MEMORY, is_file

_MART_FOLDER = re.compile(r"(?:\d+_)?(?:(?:data_?)?marts?|gold|presentation)", re.IGNORECASE)
_TICKET_PATTERNS = (TraceabilityPolicy().ticket_pattern, r"#\d+", r"!\d+")
_COMMITS_READ = 500


class Tickets(NamedTuple):
    pattern: str
    citing: int
    commits: int


def marts(project: Project) -> list[str]:
    """Globs for the folders that are named as marts, else for those of `fct_` and `dim_` models."""
    models = own_models(project)
    named = {folder for model in models if (folder := _mart_folder(model))}
    facts = (m for m in models if m.name.lower().startswith(("fct_", "fact_", "dim_", "rpt_")))
    folders = named or {PurePosixPath(model.path).parent for model in facts}
    folders = folders or {PurePosixPath(PurePosixPath(model.path).parts[0]) for model in models}
    outermost = (folder for folder in folders if folders.isdisjoint(folder.parents))
    globs = sorted(map(_all_below, outermost))
    return globs + sorted(f"!{_all_below(each)}" for each in _installed_beside(project, globs))


def _mart_folder(model: Model) -> PurePosixPath | None:
    folders = reversed(PurePosixPath(model.path).parents)
    return next((folder for folder in folders if _MART_FOLDER.fullmatch(folder.name)), None)


def own_models(project: Project) -> list[Model]:
    """All of them, in a project that only installs a package in order to build it."""
    models = list(project.models.values())
    return [model for model in models if model.package == project.name] or models


def _installed_beside(project: Project, globs: Sequence[str]) -> set[str]:
    """The folders of installed packages whose own paths these globs match too."""
    own = {model.package for model in own_models(project)}
    installed = (model for model in project.under(globs) if model.package not in own)
    paths = (model.path.removesuffix(model.path_in_package) for model in installed)
    return {str(PurePosixPath(path).parent) for path in paths}


def _all_below(folder: object) -> str:
    return re.sub(r"[][*]", "?", str(folder)) + "/**"


def database(target: Target) -> str | None:
    """As the profile names it: a DuckDB file, a BigQuery project, or another kind's database."""
    if target.type == "duckdb":
        typed = str(target.output.get("path") or IN_MEMORY)
        if not is_file(typed):  # a URL may hold a token
            return None
        path = open_warehouse(target, SandboxPolicy()).database  # which may be an attached one
        return path if Path(typed).is_absolute() else relpath(path, target.base_dir.resolve())
    named = (target.output.get(key) for key in ("project", "database", "dbname"))
    return next(map(str, filter(None, named)), None)


def tickets(repository: Repository) -> Tickets:
    """The pattern that most commits of the main line cite."""
    log = repository.text(
        *("log", "--first-parent", "-z", "--format=%B", f"--max-count={_COMMITS_READ}", "HEAD"),
        *("--", repository.prefix or "."),
    )
    messages = [message for message in log.split("\0") if message]
    counted = (Tickets(p, _citing(p, messages), len(messages)) for p in _TICKET_PATTERNS)
    return max(counted, key=lambda each: each.citing)


def _citing(pattern: str, messages: Sequence[str]) -> int:
    return sum(map(bool, tickets_in(messages, TraceabilityPolicy(ticket_pattern=pattern))))
