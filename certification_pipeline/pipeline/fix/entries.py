"""Puts a draft's edits into the content of a YAML file, where dbt looks for them."""

from collections import Counter
from copy import deepcopy
from pathlib import PurePosixPath
from typing import Any

from certification_pipeline.pipeline.fix.draft import TESTS, Draft, place_for
from certification_pipeline.pipeline.fix.yaml_editing import Unwritable
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model, unquoted

Entry = dict[str, Any]

_KEYS_OF_TESTS = (TESTS, "tests")
_USUAL_ORDER = (
    *("name", "v", "quote", "data_type", "description", "config", "meta"),
    *(*_KEYS_OF_TESTS, "columns", "versions"),
)


def yaml_path(model: Model, project: Project) -> str:
    """For a model with no entry, the file that its neighbours share, or one like theirs."""
    if model.yaml_path:
        return model.yaml_path
    folder = PurePosixPath(model.path).parent
    neighbours = (m for m in project.models.values() if PurePosixPath(m.path).parent == folder)
    files = [(PurePosixPath(m.yaml_path), m.name) for m in neighbours if m.yaml_path]
    shared = Counter(str(f) for f, name in files if f.parent == folder and name not in f.stem)
    own = folder / (f"{model.name}.yml" if files else "_models.yml")
    return max(shared, key=shared.__getitem__, default=str(own))


def apply(draft: Draft, content: Entry) -> None:
    model = draft.model
    if not content:
        content["version"] = 2
    models = _child(content, "models", [])
    entry = _named(models, model.name)
    if entry is None and model.yaml_path:
        raise Unwritable("its entry does not have its plain name")
    if entry is None:
        models.append(entry := {"name": model.name})
    version = next((v for v in entry.get("versions") or () if str(v["v"]) == model.version), None)
    for edit in draft.edits:
        holder = _column(entry, version, edit.column, draft) if edit.column else version or entry
        if edit.key == TESTS:
            inherited = _tests_of(entry) if holder is version else []  # its own replace these
            others = [holder, entry, *(entry.get("columns") or ())]
            key = next((k for each in others for k in _KEYS_OF_TESTS if k in each), TESTS)
            _child(holder, key, deepcopy(inherited)).append(edit.value)
            continue
        *path, key = edit.key.split(".")
        if path[1:] == ["meta"] and holder is entry and entry.get("meta"):
            path = ["meta"]  # dbt refuses one in both places
        for step in path:
            holder = _child(holder, step, {})
        if key != "name" or unquoted(str(holder[key])) != edit.value:
            _put(holder, key, edit.value)


def _column(entry: Entry, version: Entry | None, name: str, draft: Draft) -> Entry:
    if own := _named((version or entry).get("columns"), name):
        return own
    shared = _named(entry.get("columns"), name) if version and _includes(version, name) else None
    if shared and len(entry["versions"]) == 1:
        return shared
    # A version's own entry replaces the shared one, except that the tests of both run.
    column = {
        k: deepcopy(v) for k, v in (shared or {"name": name}).items() if k not in _KEYS_OF_TESTS
    }
    columns = _child(version or entry, "columns", [])
    names = [_name(each) for each in columns]
    columns.insert(len(names) if version else place_for(name, names, draft.order), column)
    return column


def _includes(version: Entry, name: str) -> bool:
    choice: Entry = next((each for each in version.get("columns") or () if "include" in each), {})
    included = choice.get("include", "all")
    chosen = included in ("all", "*") or name.lower() in map(str.lower, included)
    return chosen and name.lower() not in map(str.lower, choice.get("exclude") or ())


def _tests_of(entry: Entry) -> list[Any]:
    return next((entry[key] for key in _KEYS_OF_TESTS if entry.get(key)), [])


def _named(entries: list[Entry] | None, name: str) -> Entry | None:
    return next((entry for entry in entries or () if _name(entry) == name.lower()), None)


def _name(entry: Entry) -> str:
    return unquoted(str(entry.get("name", ""))).lower()


def _child(holder: Entry, key: str, empty: Any) -> Any:
    if holder.get(key) is None:
        _put(holder, key, empty)
    return holder[key]


def _put(holder: Entry, key: str, value: Any) -> None:
    """A new key goes before those that usually follow it. The order of the others stays."""
    later = _USUAL_ORDER[_USUAL_ORDER.index(key) + 1 :] if key in _USUAL_ORDER else ()
    keys = [] if key in holder else list(holder)
    first = next((index for index, each in enumerate(keys) if each in later), len(keys))
    holder[key] = value
    for each in keys[first:]:
        holder[each] = holder.pop(each)
