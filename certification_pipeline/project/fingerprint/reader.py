"""Splits any version of a project's file into parts."""

import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatch

from certification_pipeline.errors import InputError
from certification_pipeline.policy import POLICY_FILE, parse_policy
from certification_pipeline.project import files
from certification_pipeline.project.fingerprint import jinja
from certification_pipeline.project.fingerprint.documents import Entry, load
from certification_pipeline.project.fingerprint.parts import (
    ALL_MACROS,
    EVERY_BUILD,
    EVERY_VERDICT,
    OWN_METADATA,
    PACKAGES,
    Key,
    Part,
    levels,
    part,
)
from certification_pipeline.project.fingerprint.places import Package, Place
from certification_pipeline.project.fingerprint.policy_parts import policy_parts
from certification_pipeline.project.fingerprint.properties import property_parts, tests_reading
from certification_pipeline.project.fingerprint.settings import (
    package_parts,
    project_parts,
    var_parts,
)
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model
from certification_pipeline.yaml_text import mapping

_MACRO_PREFIXES = {"test": "test_", "data_test": "test_", "materialization": "materialization_"}
_ADAPTERS = ("default", "bigquery", "duckdb", "postgres")
_CALLED_BY_USERS = re.compile(r"/utils/|/generic")
"""The paths of dbt's own macros that run only where a model or test names them."""


class Reader:
    def __init__(self, project: Project, models: Sequence[Model] = ()) -> None:
        """`models` are those for which a policy is read."""
        self._project = project
        self._models = models
        self._called_by_dbt = {
            ("macro", macro.name)
            for macro in project.macros.values()
            if macro.package in ("dbt", f"dbt_{project.adapter}")
            and not _CALLED_BY_USERS.search(macro.path)
        }

    def parts(self, place: Place, content: bytes) -> set[Part]:
        try:
            return set(self._split(place, content))
        except InputError:  # history holds broken files, and so may a folder that dbt ignores
            return {part(("unreadable", place.path), _text(content))}

    def _split(self, place: Place, content: bytes) -> Iterable[Part]:
        text = _text(content)
        match place.kind, place.subfolders, place.suffix:
            case "model" | "function", _, ".sql":
                return _node(place, [place.stem], text, jinja.uses(text))
            case "model" | "function", _, ".py":
                return _node(place, [place.stem], text, [OWN_METADATA])
            case "seed", _, ".csv":
                return _node(place, [place.stem], text, [])
            case _, _, "":
                return self._top_file(place, content)
            case _, _, ".yml" | ".yaml":
                return property_parts(place, load(content, place.path))
            case "test", ("fixtures", *_), ".sql" | ".csv":
                return [part(("fixture", place.stem), text)]
            case (
                (_, _, ".md")
                | ("macro" | "snapshot", _, ".sql")
                | ("test", ("generic", *_), ".sql")
            ):
                return self._blocks(place, text)
            case "test", _, ".sql":
                return [_singular_test(place, text)]
        return ()

    def _top_file(self, place: Place, content: bytes) -> Iterable[Part]:
        if place.kind == POLICY_FILE:
            return policy_parts(parse_policy(content), self._project, self._models)
        if place.kind == files.PROJECT_FILE:
            return project_parts(place.package, load(content, place.path))
        if place.kind == files.VARS_FILE:
            variables = mapping(load(content, place.path).get("vars"))
            return var_parts(variables, files.VARS_FILE, place.package.name)
        if place.kind == files.IGNORE_FILE:  # it can hide any macro, config or test
            lines = [line for line in _text(content).splitlines() if line and line[0] != "#"]
            return [part(EVERY_BUILD, lines)] if lines else []
        return package_parts(load(content, place.path))

    def _blocks(self, place: Place, text: str) -> Iterator[Part]:
        for block in jinja.blocks(text):
            match block.kind, place.suffix:
                case "docs", ".md":
                    yield part(("doc", block.name), [place.package.name, block.words])
                case "snapshot", ".sql":
                    yield from _node(place, [place.stem, block.name], block.words, block.uses)
                case _, ".sql":
                    yield self._macro(place.package, block)

    def _macro(self, package: Package, block: jinja.Block) -> Part:
        name = _MACRO_PREFIXES.get(block.kind, "") + block.name
        keys = {("macro", name), ("macro", package.name)}  # the second as in `package[name]()`
        uses = set(block.uses)
        if package.is_downloaded:
            uses.add(PACKAGES)
        else:
            keys.add(ALL_MACROS)
        adapter, _, dispatched = name.partition("__")
        if dispatched:
            keys.add(("dispatch", dispatched))
            uses.add(("search order", package.name))
        if adapter in _ADAPTERS:  # dbt's own macro of that name dispatches here
            keys.add(("macro", dispatched))
        if fnmatch(name, "snapshot_*_strategy"):
            keys.add(("macro", "materialization_snapshot"))
        if not package.is_downloaded and keys & self._called_by_dbt:
            keys.add(EVERY_BUILD)
        if package.is_root and name in ("materialization_test", "materialization_unit"):
            keys.add(EVERY_VERDICT)
        return part(("macro", f"{package.name}.{name}"), block.words, uses, also=keys)


def read_settings(content: bytes) -> Entry:
    """A version of `dbt_project.yml`, empty if it is broken."""
    try:
        return load(content, files.PROJECT_FILE)
    except InputError:
        return {}


def _text(content: bytes) -> str:
    return content.decode("utf-8-sig", errors="surrogateescape").replace("\r\n", "\n").strip("\n")


def _node(place: Place, names: list[str], code: object, uses: Iterable[Key]) -> Iterator[Part]:
    name, full_name = names[-1], place.full_name(f"{place.kind}s", *names)
    node = f"{place.package.name}.{name}"
    yield part(("code", node), code, [*uses, ("own config", name), *levels("config", *full_name)])
    # The path decides the naming rule, and which of the policy applies.
    described = [("entry", name), ("tests reading", name), *levels("metadata", *full_name)]
    yield part(("path", node), place.path.removeprefix(f"{place.package.folder}/"), described)


def _singular_test(place: Place, text: str) -> Part:
    uses = jinja.uses(text)
    config = [
        ("test config", place.stem),
        *levels("config", *place.full_name("data_tests", place.stem)),
    ]
    key = ("test", f"{place.package.name}.{place.stem}")
    return part(key, text, uses.union(config), also=tests_reading(uses))
