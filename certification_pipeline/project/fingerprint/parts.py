"""The unit in which source text is hashed and compared: one model, macro, var or YAML entry."""

import hashlib
from collections.abc import Iterable
from typing import Any, NamedTuple

Key = tuple[str, str]
"""A kind and a name, such as `("macro", "to_cents")`. It does not say in which file, so a part
that moves stays the same part. These strings are hashed: renaming a kind withdraws labels."""

ALL_MACROS: Key = ("macro", "*")
ALL_VARS: Key = ("var", "*")
PACKAGES: Key = ("project", "packages")
SETTINGS: Key = ("project", "settings")


class Part(NamedTuple):
    key: Key
    digest: str | None
    """None for a link, which has no text of its own and only leads to other parts."""
    uses: frozenset[Key] = frozenset()


def part(key: Key, content: Any, uses: Iterable[Key] = ()) -> Part:
    text = repr(content).encode(errors="backslashreplace")
    return Part(key, hashlib.sha256(text).hexdigest(), frozenset(uses))


def link(key: Key, *targets: Key) -> Part:
    return Part(key, None, frozenset(targets))


def levels(kind: str, names: Iterable[str]) -> list[Key]:
    """The places in a tree of `dbt_project.yml` that configure whatever has this full name."""
    keys = [(kind, "")]
    for name in names:
        keys.append((kind, f"{keys[-1][1]}/{name}"))
    return keys


def unordered(value: Any) -> Any:
    """The same YAML value, whatever the order of its keys."""
    if isinstance(value, dict):
        return {key: unordered(value[key]) for key in sorted(value, key=str)}
    if isinstance(value, set):
        return sorted(value, key=str)
    return [unordered(item) for item in value] if isinstance(value, list) else value


def mapping(value: Any) -> dict[Any, Any]:
    return value if isinstance(value, dict) else {}


def mappings(value: Any) -> list[dict[Any, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
