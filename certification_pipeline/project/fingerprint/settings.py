"""The parts of `dbt_project.yml`, `vars.yml` and the package files."""

import json
from collections.abc import Iterator
from fnmatch import fnmatch

from certification_pipeline.project.files import source_folders
from certification_pipeline.project.fingerprint import jinja
from certification_pipeline.project.fingerprint.documents import Entry, without
from certification_pipeline.project.fingerprint.parts import (
    ALL_VARS,
    EVERY_BUILD,
    EVERY_VERDICT,
    PACKAGES,
    Part,
    part,
)
from certification_pipeline.project.fingerprint.places import Package
from certification_pipeline.project.fingerprint.properties import METADATA, yaml_part
from certification_pipeline.yaml_text import mapping, mappings, sequence

_NODE_SECTIONS = ("models", "seeds", "snapshots", "functions", "sources")
_TEST_SECTIONS = {"data_tests": "data_tests", "tests": "data_tests", "unit_tests": "unit_tests"}
_VERDICT_FLAGS = ("warn_error", "warn_error_options", "indirect_selection")
# These are about dbt's logs, speed and other commands. A flag that is not listed counts.
_IDLE_FLAGS = (
    *("debug", "quiet", "print*", "log_*", "use_colors*", "write_json", "fail_fast", "*cache*"),
    *("partial_parse", "*_parser", "send_anonymous_usage_stats", "version_check"),
    *("state_modified_*", "*source_freshness*"),
)


def project_parts(package: Package, settings: Entry) -> Iterator[Part]:
    own_name = str(settings.get("name"))
    for section in (*_NODE_SECTIONS, *_TEST_SECTIONS):
        yield from _folder_configs(package, section, mapping(settings.get(section)), own_name)
    for hooks, key in ("on-run-start", EVERY_BUILD), ("on-run-end", EVERY_VERDICT):
        if settings.get(hooks) and not package.is_downloaded:  # whose version counts instead
            yield yaml_part(key, settings[hooks])
    variables = mapping(settings.get("vars"))
    if package.is_root:
        yield from var_parts(variables, "dbt_project.yml", own_name)
        yield from _root_settings(settings)
    elif variables:  # a package's vars are for its own nodes alone
        yield part(("vars of", package.name), json.dumps(variables), jinja.value_uses(variables))


def var_parts(variables: Entry, origin: str, project_name: str = "") -> Iterator[Part]:
    """A var that holds a mapping may be the vars of the package of that name."""
    for scope, scoped in ("all", variables), ("own", mapping(variables.get(project_name))):
        for name, value in without(scoped, [project_name]).items():
            # The order of a var's keys counts, because a loop over them writes SQL in that order.
            content = [origin, scope, json.dumps(value, default=str)]
            also = [ALL_VARS, ("vars of", name)]
            yield part(("var", name), content, jinja.value_uses(value), also)


def package_parts(document: Entry) -> Iterator[Part]:
    """From `packages.yml`, `dependencies.yml` or the lock file, whose `name`s are only hints."""
    for package in mappings(document.get("packages")):
        yield yaml_part(PACKAGES, without(package, ["name"]))


def _root_settings(settings: Entry) -> Iterator[Part]:
    yield yaml_part(EVERY_VERDICT, {"name": settings.get("name")})
    yield yaml_part(EVERY_BUILD, {name: settings.get(name) for name in ("profile", "quoting")})
    for folder, kind in source_folders(settings).items():
        yield part(("folders", kind), folder)
    for flag, value in mapping(settings.get("flags")).items():
        if not any(fnmatch(flag, idle) for idle in _IDLE_FLAGS):
            yield yaml_part(EVERY_VERDICT if flag in _VERDICT_FLAGS else EVERY_BUILD, {flag: value})
    for rule in mappings(settings.get("dispatch")):
        for name in (rule.get("macro_namespace"), *sequence(rule.get("search_order"))):
            yield yaml_part(("search order", str(name)), rule)


def _folder_configs(package: Package, section: str, tree: Entry, own_name: str) -> Iterator[Part]:
    for names, config in _config_levels(tree, ()):
        # In history the project may have had another name.
        is_own = names[:1] == (own_name,) or not (names or package.is_root)
        if is_own:
            names = (package.name, *names[1:])
        elif not package.is_root:
            continue
        level = "/".join([_TEST_SECTIONS.get(section, section), *names])
        for name, value in config.items():
            kind = "metadata" if name in METADATA and section in _NODE_SECTIONS else "config"
            yield yaml_part((kind, level), [package.name, name, value])


def _config_levels(tree: Entry, names: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Entry]]:
    """As in dbt, a key is a folder if it holds a mapping and has no plus."""
    config = {}
    for key, value in tree.items():
        if isinstance(value, dict) and not key.startswith("+"):
            yield from _config_levels(value, (*names, key))
        elif value is not None or key.startswith("+"):
            config[key.removeprefix("+").strip()] = value
    yield names, config
