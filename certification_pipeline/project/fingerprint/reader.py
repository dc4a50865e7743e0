"""Splits any version of a project's file into parts."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from certification_pipeline import yaml_text
from certification_pipeline.errors import InputError
from certification_pipeline.policy import POLICY_FILE, parse_policy
from certification_pipeline.project.fingerprint import code_files, jinja
from certification_pipeline.project.fingerprint.entries import split_entries
from certification_pipeline.project.fingerprint.folders import PROJECT_FILE, Package, Place
from certification_pipeline.project.fingerprint.parts import SETTINGS, Part, part
from certification_pipeline.project.fingerprint.policy_parts import policy_parts
from certification_pipeline.project.fingerprint.project_files import package_parts, project_parts
from certification_pipeline.project.fingerprint.properties import property_parts
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model

_REMEMBERED = 4096  # entries and macros, most of which are the same in a file's next version


class Reader:
    def __init__(self, project: Project, models: Sequence[Model]) -> None:
        self._project = project
        self._models = models
        self._entry = lru_cache(_REMEMBERED)(_entry)
        self._macro = lru_cache(_REMEMBERED)(_macro)

    def parts(self, place: Place, content: bytes) -> frozenset[Part]:
        text = content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").strip("\n")
        try:
            return frozenset(self._split(place, text))
        except InputError:  # history holds broken files, and so may a folder that dbt ignores
            return frozenset({part(("unreadable", place.path), text)})

    def _split(self, place: Place, text: str) -> Iterable[Part]:
        suffix = place.path.rpartition(".")[2].lower()
        match place.role, suffix:
            case "top", _:
                return self._top_file(place, text)
            case _, "yml" | "yaml":
                return self._properties(place, text)
            case _, "md":
                return code_files.docs_parts(place, text)
            case "model", _:
                return code_files.model_parts(place, text.strip())
            case "test", "sql" if place.subfolders[:1] != ("generic",):
                return code_files.singular_test_parts(place, text.strip())
            case "macro" | "test", "sql":
                return _union(self._macro(place.package, block) for block in jinja.blocks(text))
        return ()

    def _top_file(self, place: Place, text: str) -> Iterator[Part]:
        if place.path == PROJECT_FILE:
            yield from project_parts(place.package, yaml_text.load(text, place.path))
        elif place.path == POLICY_FILE:
            yield from policy_parts(parse_policy(text), self._project, self._models)
        elif place.path == ".dbtignore":  # it can hide any model's tests
            lines = [line for line in text.splitlines() if line and not line.startswith("#")]
            yield from [part(SETTINGS, lines)] if lines else []
        else:
            yield from package_parts(yaml_text.load(text, place.path))

    def _properties(self, place: Place, text: str) -> frozenset[Part]:
        with suppress(InputError):
            return _union(self._entry(place, entry) for entry in split_entries(text))
        return _entry(place, text)


def load_settings(content: bytes) -> Any:
    """A version of `dbt_project.yml`, or None if it is broken."""
    with suppress(InputError):
        return yaml_text.load(content, PROJECT_FILE)
    return None


def _entry(place: Place, text: str) -> frozenset[Part]:
    return frozenset(property_parts(place, yaml_text.load(f"{text}\n", place.path)))


def _macro(package: Package, block: tuple[str, str, str]) -> frozenset[Part]:
    return frozenset(code_files.macro_parts(package, block))


def _union(groups: Iterable[frozenset[Part]]) -> frozenset[Part]:
    return frozenset[Part]().union(*groups)
