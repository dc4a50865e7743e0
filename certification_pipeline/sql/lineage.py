"""Questions about the graph of values that name resolution builds."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from certification_pipeline.sql.names.values import Origin, Value


def copied_from(value: Value) -> list[Origin]:
    """The table columns that the value is an unchanged copy of, nearest first."""
    origins = []
    while True:
        if value.origin:
            origins.append(value.origin)
        if not value.is_copy:
            return origins
        value = value.inputs[0]


class _Trail(NamedTuple):
    origin: Origin
    earlier: "_Trail | None"


class Tracer:
    """Finds how marked columns reach values. Each value is visited once, for all questions."""

    def __init__(self, is_marked: Callable[[Origin], bool]) -> None:
        self._is_marked = is_marked
        self._trails: dict[Value, _Trail | None] = {}

    def path_to(self, value: Value) -> list[Origin]:
        """The table columns on the way, from a marked one on. Empty if none reaches the value."""
        if value not in self._trails:
            self._explore(value)
        path, trail = [], self._trails[value]
        while trail:
            path.append(trail.origin)
            trail = trail.earlier
        return list(dict.fromkeys(reversed(path)))

    def _explore(self, start: Value) -> None:
        # Up to the sources and then down again, since a recursive CTE makes a cycle.
        trails, readers, reached = self._trails, defaultdict(list), [start]
        trails[start] = None
        for value in reached:
            for source in value.inputs:
                readers[source].append(value)
                if source not in trails:
                    trails[source] = None
                    reached.append(source)
        for value in [source for source in readers if trails[source]]:
            self._spread(value, readers)
        for value in reversed(reached):  # the furthest first, for the fullest path
            if not trails[value] and value.origin and self._is_marked(value.origin):
                trails[value] = _Trail(value.origin, None)
                self._spread(value, readers)

    def _spread(self, start: Value, readers: dict[Value, list[Value]]) -> None:
        reached = [start]
        for value in reached:
            trail = self._trails[value]
            for reader in readers.get(value, ()):
                if not self._trails[reader]:
                    self._trails[reader] = _Trail(reader.origin, trail) if reader.origin else trail
                    reached.append(reader)
