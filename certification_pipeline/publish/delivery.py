"""What was, and was not, delivered."""

from collections import defaultdict
from dataclasses import dataclass, field

from certification_pipeline.errors import Inconclusive

MAX_NAMES_SHOWN = 5


@dataclass
class Delivery:
    destination: str | None = None
    """The DataHub or the file. None where there is only a webhook."""
    published: list[str] = field(default_factory=list)
    """The models or datasets that the destination is now right about."""
    notified: list[str] = field(default_factory=list)
    undelivered: list[tuple[str, Inconclusive]] = field(default_factory=list)

    @property
    def complete(self) -> bool:
        return not self.undelivered

    def lines(self) -> list[str]:
        lines = []
        if self.published:
            lines.append(f"Published to {self.destination}: {_some(self.published)}.")
        if self.notified:
            lines.append(f"Told the owners of {_some(self.notified)}.")
        by_cause = defaultdict(list)
        for name, problem in self.undelivered:
            by_cause[f"{problem.reason} ({problem.code})"].append(name)
        lines += [f"Not delivered for {_some(names)}: {why}" for why, names in by_cause.items()]
        return lines or ["There was nothing to publish."]


def _some(names: list[str]) -> str:
    more = len(names) - MAX_NAMES_SHOWN
    return ", ".join(names[:MAX_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
