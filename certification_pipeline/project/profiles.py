"""Finds the dbt profile and picks its target, without importing dbt."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml
from jinja2 import TemplateError
from jinja2.sandbox import SandboxedEnvironment

from certification_pipeline import yaml_text
from certification_pipeline.errors import InputError, did_you_mean
from certification_pipeline.project.target import Target

# These end up in compiled SQL. The others only matter to a connection.
_NAMING_KEYS = {"type", "project", "database", "dbname", "catalog", "dataset", "schema", "path"}
_CONVERTED = re.compile(r"\|\s*(as_number|as_bool|as_native|int|float)\b")


def find_profiles(given: Path | None, project_folders: Iterable[Path]) -> Path:
    named = given or os.environ.get("DBT_PROFILES_DIR")
    folders = [Path(named)] if named else [*project_folders, Path.home() / ".dbt"]
    for folder in folders:
        if (folder / "profiles.yml").is_file():
            return folder / "profiles.yml"
    where = named or "the project or in ~/.dbt"
    raise InputError(f"There is no profiles.yml in {where}. Name its folder with --profiles-dir.")


def shell_target() -> str | None:
    return os.environ.get("DBT_TARGET") or None


def load_target(
    path: Path, profile_name: str, target_name: str | None, base_dir: Path, *, offline: bool
) -> Target:
    """With `offline`, variables that only a connection needs may be unset."""
    profiles = _mapping(yaml_text.load(path.read_bytes(), path.name))
    profile = _entry(profiles, render(profile_name), "profiles.yml has no profile")
    name = target_name or render(profile.get("target", "default"))
    output = _entry(_mapping(profile.get("outputs")), name, "The dbt profile has no target")
    if "type" not in output:
        raise InputError(f"The dbt target `{name}` has no `type`.")
    rendered = {
        key: render(value, unset="0" if offline and key not in _NAMING_KEYS else None)
        for key, value in output.items()
    }
    if rendered["type"] == "bigquery" and not rendered.keys() & {"project", "database"}:
        # dbt would go looking for credentials to learn it.
        raise InputError(f"The dbt target `{name}` must name its BigQuery `project`.")
    return Target(render(profile_name), name, rendered, base_dir)


def render(value: Any, unset: str | None = None) -> Any:
    """Render the Jinja that dbt allows in a profile. `unset` stands in for a missing variable."""
    if isinstance(value, dict):
        return {key: render(item, unset) for key, item in value.items()}
    if isinstance(value, list):
        return [render(item, unset) for item in value]
    if not isinstance(value, str) or not ("{{" in value or "{%" in value):
        return value

    def env_var(name: str, default: Any = unset) -> Any:
        if (found := os.environ.get(name, default)) is None:
            raise InputError(f"dbt needs the environment variable {name}, which is not set.")
        return found

    jinja = SandboxedEnvironment(keep_trailing_newline=True)
    jinja.filters |= dict.fromkeys(("as_number", "as_bool", "as_native", "as_text"), str)
    try:
        text = jinja.from_string(value).render(env_var=env_var, var=lambda _, default: default)
        return yaml.safe_load(text) if _CONVERTED.search(value) else text
    except (TemplateError, TypeError, yaml.YAMLError) as error:
        # The error's own text could quote a secret.
        raise InputError(f"Cannot render profiles.yml ({type(error).__name__}).") from error


def _mapping(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}


def _entry(entries: Mapping[str, Any], name: str, complaint: str) -> Mapping[str, Any]:
    if name not in entries:
        raise InputError(f"{complaint} `{name}`.{did_you_mean(str(name), map(str, entries))}")
    return _mapping(entries[name])
