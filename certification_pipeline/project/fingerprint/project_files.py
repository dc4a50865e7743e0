"""The parts of `dbt_project.yml` and the package files."""

from collections.abc import Iterator, Mapping
from typing import Any

from certification_pipeline.project.fingerprint import jinja
from certification_pipeline.project.fingerprint.folders import DEFAULT_FOLDERS, Package
from certification_pipeline.project.fingerprint.parts import (
    ALL_VARS,
    PACKAGES,
    SETTINGS,
    Key,
    Part,
    link,
    mapping,
    mappings,
    part,
)
from certification_pipeline.project.fingerprint.properties import yaml_part

_CONFIG_TREES = {"models": "model config", "data_tests": "test config", "tests": "test config"}
_SETTINGS = {"quoting": None, "profile": None} | {
    f"{role}-paths": DEFAULT_FOLDERS[role] for role in ("model", "macro", "test")
}


def project_parts(package: Package, document: Any) -> Iterator[Part]:
    settings = mapping(document)
    for section, kind in _CONFIG_TREES.items():
        for level, config in _config_levels(mapping(settings.get(section)), ""):
            if package.is_root:
                yield yaml_part((kind, level), config)
            elif not level or f"{level}/".startswith(f"/{package.name}/"):
                yield yaml_part((kind, level or f"/{package.name}"), [package.name, config])
    variables = mapping(settings.get("vars"))
    if not package.is_root:  # a package's vars are for its own models alone
        own = variables | mapping(variables.get(package.name))
        yield from _scoped_vars(package.name, own, origin=package.name)
        return
    yield from var_parts(variables, origin=package.name)
    for scope, scoped in variables.items():
        yield from _scoped_vars(scope, mapping(scoped), origin=package.name)
    for name, default in _SETTINGS.items():
        if settings.get(name, default) != default:
            yield yaml_part(SETTINGS, {name: settings[name]})
    for rule in mappings(settings.get("dispatch")):
        searched = rule.get("search_order")
        for name in [
            rule.get("macro_namespace"),
            *(searched if isinstance(searched, list) else ()),
        ]:
            yield yaml_part(("search order", str(name)), rule)


def var_parts(variables: Mapping[Any, Any], origin: str) -> Iterator[Part]:
    for name, value in variables.items():
        # The order of a var's keys counts, because a loop over them writes SQL in that order.
        yield part(("var", str(name)), (origin, value), jinja.value_uses(value))
        yield link(ALL_VARS, ("var", str(name)))


def package_parts(document: Any) -> Iterator[Part]:
    """From `packages.yml`, `dependencies.yml` or the lock file, whose `name`s are only hints."""
    for package in mappings(mapping(document).get("packages")):
        yield yaml_part(PACKAGES, {key: value for key, value in package.items() if key != "name"})


def ephemeral_levels(document: Any) -> set[Key]:
    tree = mapping(mapping(document).get("models"))
    return {
        ("model config", level)
        for level, config in _config_levels(tree, "")
        if config.get("materialized") == "ephemeral"
    }


def _scoped_vars(scope: str, variables: Mapping[Any, Any], origin: str) -> Iterator[Part]:
    for name, value in variables.items():
        yield part(("var", f"{scope}.{name}"), (origin, value), jinja.value_uses(value))
        yield link(("var", f"{scope}.*"), ("var", f"{scope}.{name}"))


def _config_levels(tree: dict[Any, Any], level: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """As in dbt, a key is a folder if it holds a mapping and has no plus."""
    config = {}
    for key, value in tree.items():
        if isinstance(value, dict) and not str(key).startswith("+"):
            yield from _config_levels(value, f"{level}/{key}")
        elif value is not None or str(key).startswith("+"):
            config[str(key).removeprefix("+").strip()] = value
    if config:
        yield level, config
