"""The files that dbt reads in a project or a package."""

import posixpath
from collections.abc import Mapping
from typing import Any, NamedTuple

from certification_pipeline.policy import POLICY_FILE

PROJECT_FILE = "dbt_project.yml"
VARS_FILE = "vars.yml"
IGNORE_FILE = ".dbtignore"
LOCK_FILE = "package-lock.yml"
PACKAGE_LISTS = ("packages.yml", "dependencies.yml")
PACKAGE_FILES = (*PACKAGE_LISTS, LOCK_FILE)
TOP_FILES = (PROJECT_FILE, VARS_FILE, IGNORE_FILE, "selectors.yml", POLICY_FILE, *PACKAGE_FILES)
"""Those beside `dbt_project.yml`, with the policy."""

_DEFAULT_FOLDERS = {
    "model": ["models"],
    "seed": ["seeds"],
    "snapshot": ["snapshots"],
    "function": ["functions"],
    "macro": ["macros"],
    "test": ["tests"],
    "analysis": ["analyses"],
    "docs": [],
}
_SUFFIXES = (".sql", ".py", ".csv", ".yml", ".yaml", ".md")
_JINJA_SUFFIXES = (".jinja", ".jinja2", ".j2")  # dbt 1.12 reads `orders.sql.j2` as `orders.sql`


class SourceName(NamedTuple):
    stem: str
    suffix: str
    """In lower case, with its dot."""


def source_folders(settings: Mapping[Any, Any]) -> dict[str, str]:
    """Each folder that a `dbt_project.yml` has dbt search, with what it holds, such as `seed`."""
    folders: dict[str, str] = {}
    for kind, default in _DEFAULT_FOLDERS.items():
        named = settings.get(f"{kind}-paths")
        for folder in named if isinstance(named, list) else default:
            folders.setdefault(posixpath.normpath(str(folder).replace("\\", "/")), kind)
    return folders


def source_name(path: str) -> SourceName | None:
    """The name of a file in a source folder, or None if dbt passes over that file."""
    stem, suffix = posixpath.splitext(posixpath.basename(path))
    if suffix.lower() in _JINJA_SUFFIXES:
        stem, suffix = posixpath.splitext(stem)
    is_read = suffix.lower() in _SUFFIXES and not stem.startswith((".", "#", "~"))
    return SourceName(stem, suffix.lower()) if is_read else None
