"""Reads a policy, and says on which line it is wrong."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from certification_pipeline import yaml_text
from certification_pipeline.errors import InputError, did_you_mean
from certification_pipeline.policy.base import Section
from certification_pipeline.policy.root import Policy

POLICY_FILE = "certification.yml"
MAX_POLICY_BYTES = 1_000_000
_TIMESTAMP = "tag:yaml.org,2002:timestamp"


class _File(Section):
    certification: Policy


def default_policy() -> Policy:
    return Policy(applies_to=("**",))


def load_policy(path: Path, name: str | None = None) -> Policy:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_POLICY_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the policy {path}: {error.strerror}.") from error
    return parse_policy(content, name or str(path))


def parse_policy(content: str | bytes, name: str = POLICY_FILE) -> Policy:
    if len(content) > MAX_POLICY_BYTES:
        raise InputError(f"{name} is over the limit of {MAX_POLICY_BYTES:,} bytes for a policy.")
    tree = yaml_text.compose(content, name)
    for node in _nodes(tree, set()):
        for key in _repeated_keys(node):
            raise InputError(f"{name}:{key.start_mark.line + 1}: `{key.value}` is given twice.")
        if node.tag == _TIMESTAMP:
            try:
                yaml_text.construct(node, name)
            except InputError:
                problem = f"`{node.value}` is no day of the calendar."
                raise InputError(f"{name}:{node.start_mark.line + 1}: {problem}") from None
    try:
        return _File.model_validate(_without_nulls(yaml_text.construct(tree, name))).certification
    except ValidationError as error:
        # A misspelt key is the cause of the missing one beside it.
        first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise InputError(f"{name}:{_line(tree, first['loc'])}: {_explain(first)}") from error


def _without_nulls(document: Any) -> Any:
    """A section whose entries are all commented out reads as null, and means the defaults."""
    if isinstance(document, dict) and isinstance(policy := document.get("certification"), dict):
        kept = {k: v for k, v in policy.items() if v is not None or k not in Policy.model_fields}
        return document | {"certification": kept}
    return document or {}


def _nodes(node: yaml.Node | None, visited: set[int]) -> Iterator[yaml.Node]:
    if node is None or id(node) in visited:
        return
    visited.add(id(node))
    yield node
    if isinstance(node, yaml.CollectionNode):
        for child in node.value:
            yield from _nodes(child[1] if isinstance(child, tuple) else child, visited)


def _repeated_keys(node: yaml.Node) -> Iterator[yaml.Node]:
    first: dict[str, yaml.Node] = {}
    pairs = node.value if isinstance(node, yaml.MappingNode) else ()
    return (key for key, _ in pairs if first.setdefault(str(key.value), key) is not key)


def _line(node: yaml.Node | None, location: Sequence[int | str]) -> int:
    line = 0
    for step in location:
        if isinstance(node, yaml.MappingNode):
            entry = next(((k, v) for k, v in node.value if k.value == str(step)), None)
            if entry is None:
                break
            line, node = entry[0].start_mark.line, entry[1]
        elif isinstance(node, yaml.SequenceNode) and isinstance(step, int):
            node = node.value[step]
            line = node.start_mark.line if node else line
    return line + 1


def _explain(problem: ErrorDetails) -> str:
    location = problem["loc"]
    keys = [step for step in location if isinstance(step, str) and step != "[key]"]
    dotted = ".".join(keys[1:] or keys)
    match problem["type"]:
        case "extra_forbidden":
            nearest = did_you_mean(keys[-1], _keys_at(keys[:-1]), cutoff=0)
            return f"unknown key `{dotted}`.{nearest}"
        case "missing":
            return f"`{dotted}` is required."
        case "tuple_type":
            return f"`{dotted}` must be a list, such as [{problem['input']!r}]."
        case "literal_error":
            allowed = problem["ctx"]["expected"].replace("'", "`")
            return f"`{dotted}` is `{problem['input']}`, and must be {allowed}."
        case "int_parsing" | "int_from_float":
            return f"`{dotted}` is `{problem['input']}`, and must be a whole number with no unit."
        case "model_type" | "dict_type":
            return f"`{dotted or 'the file'}` must hold keys and their values."
    message = problem["msg"].removeprefix("Value error, ").rstrip(".")
    return f"`{dotted}`: {message}{'' if message.endswith('?') else '.'}"


def _keys_at(path: Sequence[str]) -> list[str]:
    section: type[BaseModel] = _File
    for key in path:
        if field := section.model_fields.get(key):
            candidates = (field.annotation, *get_args(field.annotation))
            section = next(
                (c for c in candidates if isinstance(c, type) and issubclass(c, BaseModel)), section
            )
    return list(section.model_fields)
