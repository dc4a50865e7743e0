"""The parts of the YAML files that describe models, tests, sources and groups."""

from collections.abc import Iterator
from typing import Any

from certification_pipeline.project.fingerprint import jinja
from certification_pipeline.project.fingerprint.folders import Place
from certification_pipeline.project.fingerprint.parts import (
    Key,
    Part,
    levels,
    link,
    mapping,
    mappings,
    part,
    unordered,
)

Entry = dict[Any, Any]

_WHERE_A_SOURCE_IS = ("database", "project", "schema", "dataset", "identifier", "quoting")


def property_parts(place: Place, document: Any) -> Iterator[Part]:
    sections = mapping(document)
    for model in mappings(sections.get("models")):
        yield from _model(place, model)
    for test in mappings(sections.get("data_tests") or sections.get("tests")):
        yield yaml_part(("test entry", str(test.get("name"))), test)
    for source in mappings(sections.get("sources")):
        yield from _source(source)
    for group in mappings(sections.get("groups")):
        yield yaml_part(("group", str(group.get("name"))), group.get("owner"))
    for semantic_model in mappings(sections.get("semantic_models")):
        yield from _measures(semantic_model)


def yaml_part(key: Key, value: Any, *more_uses: Key) -> Part:
    return part(key, unordered(value), jinja.value_uses(value).union(more_uses))


def _model(place: Place, entry: Entry) -> Iterator[Part]:
    name = str(entry.get("name"))
    shared = {key: value for key, value in entry.items() if key != "versions"}
    yield from _entry(place, name, shared)
    for version in mappings(entry.get("versions")):
        yield from _entry(place, f"{name}.v{version.get('v')}", version)


def _entry(place: Place, label: str, entry: Entry) -> Iterator[Part]:
    config = mapping(entry.get("config"))
    uses: list[Key] = [("macro", macro) for macro in _test_macros(entry)]
    if uses:
        uses += levels("test config", (place.package.name, *place.subfolders))
        uses.append(("macro", "get_where_subquery"))
    if group := config.get("group") or entry.get("group"):
        uses.append(("group", str(group)))
    yield yaml_part(("entry", label), entry, *uses)
    if config:  # all that a model takes from the entry of an ephemeral parent
        yield yaml_part(("config", label), config)
    if config.get("materialized") == "ephemeral":
        yield link(("ref", label), ("code", f"{place.package.name}.{label}"))


def _test_macros(entry: Entry) -> Iterator[str]:
    for tested in (entry, *mappings(entry.get("columns"))):
        tests = tested.get("data_tests") or tested.get("tests")
        for test in tests if isinstance(tests, list) else ():
            if isinstance(test, dict):
                test = test.get("test_name") or next(iter(test), "")
            package, dot, name = str(test).rpartition(".")
            yield f"{package}{dot}test_{name}".removeprefix("dbt.")


def _source(source: Entry) -> Iterator[Part]:
    """Only which table is meant. The rest of a source's entry does not reach a model's SQL."""
    for table in mappings(source.get("tables")):
        where = [{k: e[k] for k in _WHERE_A_SOURCE_IS if k in e} for e in (source, table)]
        yield yaml_part(("source", f"{source.get('name')}.{table.get('name')}"), where)


def _measures(semantic_model: Entry) -> Iterator[Part]:
    measures = [
        [measure.get(key) for key in ("name", "expr", "non_additive_dimension")]
        for measure in mappings(semantic_model.get("measures"))
    ]
    for kind, model in jinja.value_uses(semantic_model.get("model")):
        if kind == "ref" and measures:
            yield yaml_part(("about", model), measures)
