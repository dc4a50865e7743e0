"""The parts of the YAML files that describe nodes, tests and groups."""

from collections.abc import Iterable, Iterator
from typing import Any

from certification_pipeline.project.fingerprint import jinja
from certification_pipeline.project.fingerprint.documents import Entry, without
from certification_pipeline.project.fingerprint.parts import Key, Part, levels, part
from certification_pipeline.project.fingerprint.places import Place
from certification_pipeline.yaml_text import mapping, mappings, sequence

METADATA = frozenset(
    {"description", "docs", "persist_docs", "meta", "tags", "labels", "group", "access", "grants"}
    | {"deprecation_date", "freshness", "loaded_at_field", "loaded_at_query", "loader"}
    | {"semantic_model", "derived_semantics", "agg_time_dimension", "metrics", "time_spine"}
)
"""The settings that change no row or column of a table."""

_NOT_SETTINGS = {"name", "config", "columns", "tables", "data_tests", "tests"}
_IN_A_CONTRACT = ("name", "data_type", "quote", "constraints")


def property_parts(place: Place, document: Entry) -> Iterator[Part]:
    for section in ("models", "seeds", "snapshots", "functions"):
        for entry in mappings(document.get(section)):
            yield from _versions(place, entry)
    for snapshot in mappings(document.get("snapshots")):
        if relation := snapshot.get("relation"):  # then it has no SQL file
            name = str(snapshot.get("name"))
            key = ("code", f"{place.package.name}.{name}")
            yield yaml_part(key, relation, levels("config", *place.full_name("snapshots", name)))
    for source in mappings(document.get("sources")):
        yield from _source(place, source)
    for test in mappings(document.get("data_tests") or document.get("tests")):
        yield yaml_part(("test config", str(test.get("name"))), test)
    for test in mappings(document.get("unit_tests")):
        yield _unit_test(place, test)
    for group in mappings(document.get("groups")):
        yield yaml_part(("group", str(group.get("name"))), group.get("owner"))
    for semantic_model in mappings(document.get("semantic_models")):
        yield from _measures(semantic_model)


def yaml_part(key: Key, value: Any, uses: Iterable[Key] = (), also: Iterable[Key] = ()) -> Part:
    return part(key, value, jinja.value_uses(value).union(uses), also)


def tests_reading(uses: Iterable[Key]) -> list[Key]:
    """`dbt build` runs a test on each model that it reads, wherever it was declared."""
    return [("tests reading", name) for kind, name in uses if kind == "ref"]


def _versions(place: Place, entry: Entry) -> Iterator[Part]:
    name, versions = str(entry.get("name")), mappings(entry.get("versions"))
    shared = without(entry, {"versions"})
    if versions:  # a bare `ref` means the latest
        shared.setdefault("latest_version", [version.get("v") for version in versions])
    yield from _node(place, name, shared)
    for version in versions:
        yield from _node(place, f"{name}.v{version.get('v')}", version)


def _node(place: Place, name: str, entry: Entry) -> Iterator[Part]:
    group = mapping(entry.get("config")).get("group") or entry.get("group")
    yield from _entry(place, name, entry, [("group", str(group))])
    if settings := _build_settings(entry):
        yield yaml_part(("own config", name), settings)
    if columns := mappings(entry.get("columns")):
        yield yaml_part(("contract", name), [list(map(c.get, _IN_A_CONTRACT)) for c in columns])


def _source(place: Place, source: Entry) -> Iterator[Part]:
    for table in mappings(source.get("tables")):
        names = str(source.get("name")), str(table.get("name"))
        name, full_name = ".".join(names), place.full_name("sources", *names)
        location = [_build_settings(source), _build_settings(table)]
        yield yaml_part(("source", name), location, levels("config", *full_name))
        whole = table | {"source": without(source, {"tables"})}
        yield from _entry(place, name, whole, levels("metadata", *full_name))


def _build_settings(entry: Entry) -> Entry:
    own = without(entry, METADATA | _NOT_SETTINGS)
    return own | without(mapping(entry.get("config")), METADATA)


def _entry(place: Place, name: str, entry: Entry, uses: list[Key]) -> Iterator[Part]:
    """All of it, and by itself each of its data tests that reads another node."""
    folder_config = levels("config", *place.full_name("data_tests"))
    for tested in (entry, *mappings(entry.get("columns"))):
        for test in sequence(tested.get("data_tests") or tested.get("tests")):
            generic = test.get("test_name") or next(iter(test)) if mapping(test) else test
            package, dot, macro = str(generic).removeprefix("dbt.").rpartition(".")
            its_uses = [("macro", f"{package}{dot}test_{macro}"), *folder_config]
            uses += its_uses
            if read := tests_reading(jinja.value_uses(test)):
                yield yaml_part(("entry", name), [tested.get("name"), test], its_uses, also=read)
    yield yaml_part(("entry", name), entry, uses)


def _unit_test(place: Place, test: Entry) -> Part:
    model = str(test.get("model"))
    tables = [*mappings(test.get("given")), mapping(test.get("expect"))]
    uses = [("fixture", str(table["fixture"])) for table in tables if "fixture" in table]
    uses += levels("config", *place.full_name("unit_tests", model, str(test.get("name"))))
    versions = sequence(mapping(test.get("versions")).get("include"))
    first, *others = [("entry", f"{model}.v{v}") for v in versions] or [("entry", model)]
    return yaml_part(first, test, uses, also=others)


def _measures(semantic_model: Entry) -> Iterator[Part]:
    measures = [
        [measure.get(key) for key in ("name", "expr", "agg", "non_additive_dimension")]
        for measure in mappings(semantic_model.get("measures"))
    ]
    for kind, model in jinja.value_uses(semantic_model.get("model")):
        if kind == "ref" and measures:
            yield yaml_part(("measures", model), measures)
