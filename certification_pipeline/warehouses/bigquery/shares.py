"""Gives each statement of a script its share of the cap.

BigQuery documents a limit on each statement, the same for all of a script's, and leaves open
whether the job's limit covers their sum. So a statement starts only while a whole share is left.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Self

from certification_pipeline.warehouses.bigquery.planning import total
from certification_pipeline.warehouses.bigquery.script import Batch, Task, Write


@dataclass(frozen=True)
class Shares:
    tasks: Sequence[Task]
    """The first of those that are left, as many as one script may try."""
    share: int
    """The most that one statement may bill."""
    room: int | None
    """The running total up to which a statement may start. None if the script cannot see it."""

    @classmethod
    def of(cls, tasks: Sequence[Task], left: int) -> Self:
        if total(tasks).hidden:
            return cls(tasks, left // len(tasks), None)
        half = left // 2
        small = list(takewhile(lambda task: task.estimate.at_least <= half, tasks))
        return cls(small, half, left - half) if small else cls(tasks[:1], left, 0)


def fits_one_script(tasks: Sequence[Task], left: int) -> bool:
    """Even if each batch reads as much of the temp tables as went into them."""
    if total(tasks).hidden or len(tasks) == 1:
        return True
    built = total([task for task in tasks if isinstance(task, Write)]).at_least
    batches = sum(isinstance(task, Batch) for task in tasks)
    return total(tasks).at_least + batches * built <= left // 2
