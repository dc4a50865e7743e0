"""Users' YAML, read within limits and with its line numbers."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import yaml

from certification_pipeline.errors import InputError

MAX_EXPANDED_NODES = 5_000_000
MAX_DEPTH = 100


def events(text: str | bytes, name: str) -> Iterator[yaml.Event]:
    """The parser's events, for as long as the document stays within the limits."""
    try:
        yield from _within_limits(yaml.parse(text, yaml.CSafeLoader), name)
    except yaml.YAMLError as error:
        raise _invalid(name, error) from error


def compose(text: str | bytes, name: str) -> yaml.Node | None:
    """The document's tree of nodes, which know their lines. `name` is for messages."""
    for _ in events(text, name):
        pass
    try:
        node: yaml.Node | None = yaml.compose(text, yaml.CSafeLoader)
    except yaml.YAMLError as error:
        raise _invalid(name, error) from error
    return node


def construct(node: yaml.Node | None, name: str) -> Any:
    try:
        return node and yaml.constructor.SafeConstructor().construct_document(node)
    except (yaml.YAMLError, ValueError) as error:  # a date such as 2026-02-30 is a ValueError
        raise _invalid(name, error) from error
    except (LookupError, AttributeError, TypeError) as error:  # as for `!!bool maybe`
        raise InputError(f"{name}: not valid YAML: a value does not fit its `!!` tag.") from error


def load(text: str | bytes, name: str) -> Any:
    return construct(compose(text, name), name)


def mapping(value: Any) -> dict[str, Any]:
    """Empty for a value of another kind, which dbt itself reports."""
    return value if isinstance(value, dict) else {}


def sequence(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def mappings(value: Any) -> list[dict[str, Any]]:
    return [item for item in sequence(value) if isinstance(item, dict)]


def map_texts(value: Any, change: Callable[[str], str]) -> Any:
    """The same document, with each text in it changed. Keys stay."""
    if isinstance(value, dict):
        return {key: map_texts(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _invalid(name: str, error: Exception) -> InputError:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return InputError(f"{name}:{error.problem_mark.line + 1}: not valid YAML: {error.problem}.")
    if isinstance(error, yaml.reader.ReaderError):
        return InputError(f"{name} is not UTF-8 text ({error.reason}). Save it as UTF-8.")
    return InputError(f"{name}: not valid YAML: {error}.")


def _within_limits(events: Iterable[yaml.Event], name: str) -> Iterator[yaml.Event]:
    """Count the nodes that aliases would expand to, without expanding them."""
    total = 0
    anchored_size: dict[str | None, int] = {}
    open_collections: list[tuple[str | None, int]] = []
    for event in events:
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, total))
            anchored_size[event.anchor] = MAX_EXPANDED_NODES  # an alias in it would never end
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = open_collections.pop()
            anchored_size[anchor] = total - before
        total += anchored_size.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if total > MAX_EXPANDED_NODES:
            raise InputError(f"{name} expands to more than {MAX_EXPANDED_NODES:,} YAML nodes.")
        if len(open_collections) > MAX_DEPTH:
            raise InputError(f"{name} is nested more than {MAX_DEPTH} levels deep.")
        yield event
