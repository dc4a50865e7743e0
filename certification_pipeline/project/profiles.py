"""Finds the dbt profile and picks its target. dbt renders it."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from certification_pipeline import yaml_text
from certification_pipeline.errors import InputError, did_you_mean
from certification_pipeline.project.dbt import DbtError
from certification_pipeline.project.target import Target

Render = Callable[[Mapping[str, Any], str | None], Mapping[str, Any]]
"""Renders entries of a profile. The text stands in for a missing environment variable."""

# These end up in compiled SQL. The others only matter to a connection.
_NAMING_KEYS = {"type", "project", "database", "dbname", "catalog", "dataset", "schema", "path"}


def find_profiles(given: Path | None, project_folders: Iterable[Path]) -> Path:
    named = given or _dbt_setting("PROFILES_DIR")
    folders = [Path(named)] if named else [*project_folders, Path.home() / ".dbt"]
    for folder in folders:
        if (folder / "profiles.yml").is_file():
            return folder / "profiles.yml"
    where = named or "the project or in ~/.dbt"
    raise InputError(f"There is no profiles.yml in {where}. Name its folder with --profiles-dir.")


def shell_target() -> str | None:
    return _dbt_setting("TARGET")


def load_target(
    path: Path, profile_name: str, target_name: str | None, base_dir: Path, render: Render
) -> Target:
    """Variables that only a connection needs may be unset: `Target.incomplete` then says so."""
    profiles = yaml_text.mapping(yaml_text.load(path.read_bytes(), path.name))
    profile_name = _rendered(render, "profile", profile_name or _dbt_setting("PROFILE") or "")
    profile = _entry(profiles, profile_name, "profiles.yml has no profile")
    name = target_name or _rendered(render, "target", profile.get("target", "default"))
    written = _entry(
        yaml_text.mapping(profile.get("outputs")), name, "The dbt profile has no target"
    )
    output, incomplete = _output(written, render)
    if "type" not in output:
        raise InputError(f"The dbt target `{name}` has no `type`.")
    if output["type"] == "bigquery" and not output.keys() & {"project", "database"}:
        # dbt would go looking for credentials to learn it.
        raise InputError(f"The dbt target `{name}` must name its BigQuery `project`.")
    if keyfile := output.get("keyfile"):  # dbt runs in the project's folder, and we do not
        output["keyfile"] = str(base_dir / Path(str(keyfile)).expanduser())
    return Target(profile_name, name, output, base_dir, incomplete)


def _output(written: Mapping[str, Any], render: Render) -> tuple[dict[str, Any], str | None]:
    output, incomplete = {}, None
    for key, value in written.items():
        try:
            output[key] = _rendered(render, key, value)
        except InputError as fault:
            if key in _NAMING_KEYS:
                raise
            incomplete = incomplete or str(fault)
            if not re.search("fromjson|fromyaml", str(value)):  # which no stand-in would suit
                with suppress(DbtError):
                    output |= render({key: value}, "0")
    return output, incomplete


def _rendered(render: Render, key: str, value: Any) -> Any:
    try:
        return render({key: value}, None)[key]
    except DbtError as error:  # its own text could quote a secret
        if unset := error.unset_variable:
            why = f"dbt needs the environment variable {unset}, which is not set."
        elif var := re.search(r"Required var '(\w+)'", error.message):
            why = f"profiles.yml needs the var `{var[1]}`. Give it under `dbt.vars` in the policy."
        else:
            why = f"dbt cannot render `{key}` in profiles.yml. `dbt debug` says why."
        raise InputError(why) from None


def _dbt_setting(name: str) -> str | None:
    return os.environ.get(f"DBT_ENGINE_{name}") or os.environ.get(f"DBT_{name}") or None


def _entry(entries: Mapping[str, Any], name: str, complaint: str) -> Mapping[str, Any]:
    if name not in entries:
        raise InputError(f"{complaint} `{name}`.{did_you_mean(str(name), map(str, entries))}")
    return yaml_text.mapping(entries[name])
