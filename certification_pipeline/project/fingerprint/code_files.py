"""The parts of SQL, Python and Markdown files."""

import re
from collections.abc import Iterator

from certification_pipeline.project.fingerprint import jinja
from certification_pipeline.project.fingerprint.folders import Package, Place
from certification_pipeline.project.fingerprint.parts import (
    ALL_MACROS,
    Key,
    Part,
    levels,
    link,
    part,
)

_EPHEMERAL = re.compile(r"""\{\{[-\s]*config\b[^{}]*?materialized\s*=\s*['"]ephemeral""")
_MACRO_PREFIXES = {"test": "test_", "data_test": "test_", "materialization": "materialization_"}
_CERTIFIED_ADAPTERS = ("default", "bigquery", "duckdb")


def stem(path: str) -> str:
    return path.rpartition("/")[2].rpartition(".")[0]


def model_key(package: str, path: str) -> Key:
    """Leads to all that the model in this file is judged by."""
    return ("model", f"{package}.{stem(path)}")


def code_key(package: str, path: str) -> Key:
    """Leads only to what decides the SQL of the model in this file."""
    return ("code", f"{package}.{stem(path)}")


def model_parts(place: Place, text: str) -> Iterator[Part]:
    package, name = place.package.name, stem(place.path)
    code = code_key(package, place.path)
    folder_config = levels("model config", (package, *place.subfolders, name))
    # The path counts: it decides the naming rule, and which of the policy applies.
    yield part(code, (place.path, text), {*jinja.uses(text), *folder_config, ("config", name)})
    yield link(model_key(package, place.path), code, ("entry", name), ("about", name))
    if "ephemeral" in text and _EPHEMERAL.search(text):
        yield link(("ref", name), code)


def singular_test_parts(place: Place, text: str) -> Iterator[Part]:
    package, name = place.package.name, stem(place.path)
    key, uses = ("test", f"{package}.{name}"), jinja.uses(text)
    folder_config = levels("test config", (package, *place.subfolders, name))
    yield part(key, text, {*uses, *folder_config, ("test entry", name)})
    yield from (link(("about", model), key) for kind, model in uses if kind == "ref")


def macro_parts(package: Package, block: tuple[str, str, str]) -> Iterator[Part]:
    """The macro, and a link from each name by which it can be reached."""
    kind, name, text = block
    name = _MACRO_PREFIXES.get(kind, "") + name
    key = ("macro", f"{package.name}.{name}")
    yield part(key, text, jinja.uses(text))
    yield link(("macro", name), key)
    yield link(("macro", package.name), key)  # as in `package[name]()`
    if package.is_editable:
        yield link(ALL_MACROS, key)
    adapter, _, dispatched = name.partition("__")
    if dispatched:
        yield link(("dispatch", dispatched), key, ("search order", package.name))
        if adapter in _CERTIFIED_ADAPTERS:  # dbt's own macro of that name dispatches here
            yield link(("macro", dispatched), ("dispatch", dispatched))


def docs_parts(place: Place, text: str) -> Iterator[Part]:
    for kind, name, block in jinja.blocks(text):
        if kind == "docs":
            yield part(("doc", name), (place.package.name, block))
