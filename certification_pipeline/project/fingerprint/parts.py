"""The unit in which source text is hashed and compared: one model, macro, var or YAML entry."""

import hashlib
import json
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import Any, NamedTuple

Key = tuple[str, str]
"""A kind and a name, such as `("macro", "to_cents")`. It does not say in which file, so a part
that moves stays the same part. These strings are hashed: renaming a kind withdraws labels."""

ALL_MACROS: Key = ("macro", "*")
ALL_VARS: Key = ("var", "*")
EVERY_BUILD: Key = ("project", "builds")
EVERY_VERDICT: Key = ("project", "verdicts")
PACKAGES: Key = ("project", "packages")
OWN_METADATA: Key = ("metadata", "*")
"""Used by code that can read its node's `meta`, tags or documented columns."""


class Part(NamedTuple):
    keys: frozenset[Key]
    """Those by which it is reached."""
    uses: frozenset[Key]
    digest: str | None = None
    """None for a link, which has no text of its own."""


def part(key: Key, content: Any, uses: Iterable[Key] = (), also: Iterable[Key] = ()) -> Part:
    """`also` holds the other keys by which it is reached."""
    return Part(frozenset({key, *also}), frozenset(uses), digest([key, content]))


def link(key: Key, *uses: Key) -> Part:
    return Part(frozenset({key}), frozenset(uses))


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def levels(kind: str, *names: str) -> list[Key]:
    """The places in a tree of `dbt_project.yml` that configure whatever has this full name."""
    return [(kind, level) for level in accumulate(names, lambda above, name: f"{above}/{name}")]


class Graph:
    """Parts, joined by the keys that they use."""

    def __init__(self, parts: Iterable[Part]) -> None:
        self._parts: defaultdict[Key, set[Part]] = defaultdict(set)
        self._users: defaultdict[Key, set[Key]] = defaultdict(set)
        self.add(parts)

    def add(self, parts: Iterable[Part]) -> None:
        for each in parts:
            for key in each.keys:
                self._parts[key].add(each)
            for key in each.uses:
                self._users[key] |= each.keys

    def reached_from(self, start: Key) -> set[Part]:
        """The parts with text that a key leads to."""
        found: set[Part] = set()
        pending = [start]
        while pending:
            for each in self._parts.get(pending.pop(), ()):
                if each not in found:
                    found.add(each)
                    pending += each.uses
        return {each for each in found if each.digest}

    def users(self, kind: str, paths: Mapping[Key, str]) -> dict[str, str]:
        """The names of this kind that lead to any of the keys, each with the nearest's path."""
        found = dict(sorted(paths.items()))
        pending = deque(found)
        while pending:
            key = pending.popleft()
            for user in self._users.get(key, ()):
                if user not in found:
                    found[user] = found[key]
                    pending.append(user)
        return {name: path for (its_kind, name), path in found.items() if its_kind == kind}
