"""What was, and was not, delivered."""

from collections import defaultdict
from dataclasses import dataclass, field

from certification_pipeline.errors import Inconclusive
from certification_pipeline.words import some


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
            lines.append(f"Published to {self.destination}: {some(self.published)}.")
        if self.notified:
            lines.append(f"Told the owners of {some(self.notified)}.")
        by_cause = defaultdict(list)
        for name, problem in self.undelivered:
            by_cause[f"{problem.reason} ({problem.code})"].append(name)
        lines += [f"Not delivered for {some(names)}: {why}" for why, names in by_cause.items()]
        return lines or ["There was nothing to publish."]
