"""A plan as a multi-statement job, and the names by which its results are found.

A batch of probes is one billed statement, which sets a variable for each. Showing the variables is
free, and so is deciding from them which samples to fetch.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Self

from certification_pipeline.sql.queries import Query
from certification_pipeline.warehouses.base import FLAGGED, Part, Probe, Table
from certification_pipeline.warehouses.bigquery.billing import Estimate

MAX_CHARACTERS = 1_024_000
DONE = "certify__done"
"""The variable that counts the script's tasks as they finish."""

_ROW_NAME = re.compile(r"\bcertify__row_(\d+)\b")


@dataclass(frozen=True)
class Write:
    """The statement that builds or edits a table."""

    table: Table
    part: Part
    sql: str
    setup: Sequence[str]
    estimate: Estimate


@dataclass(frozen=True)
class Question:
    """A probe and its names in the script."""

    number: int
    probe: Probe
    query: Query

    @property
    def fits_a_variable(self) -> bool:
        return not (self.query.recursive_ctes or self.probe.many)

    @property
    def answer(self) -> str:
        return f"certify__answer_{self.number}"

    @property
    def sample(self) -> str:
        return f"certify__sample_{self.number}"

    @property
    def rows(self) -> Query:
        """Selects each of the probe's rows as one struct."""
        name = f"certify__row_{self.number}"
        return self.query.select(f"{name} AS {self.answer}", f"AS {name}")

    @property
    def sample_rows(self) -> str:
        return (
            f"SELECT {self.sample} AS {self.sample} FROM (\n{self.probe.sample}\n) AS {self.sample}"
        )


@dataclass(frozen=True)
class Batch:
    questions: tuple[Question, ...]
    types: tuple[str, ...]
    """Of each question's row."""
    estimate: Estimate


Task = Write | Batch
"""One billed statement, unless a probe fails or breaks."""


def total(tasks: Sequence[Task]) -> Estimate:
    return sum((task.estimate for task in tasks), Estimate(0))


@dataclass(frozen=True)
class Shares:
    """Each statement's share of the cap.

    BigQuery documents one limit for each statement of a script, and leaves open whether the job's
    limit covers their sum. So a statement starts only while a whole share is left.
    """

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


def together(questions: Sequence[Question]) -> Query:
    """One query with a column for each question."""
    if not questions[0].fits_a_variable:
        return questions[0].rows
    return Query("SELECT " + ", ".join(f"({each.rows}) AS {each.answer}" for each in questions))


def questions_in(statement: str) -> set[int]:
    return set(map(int, _ROW_NAME.findall(statement)))


def write(shares: Shares, dropped: Sequence[Table], *, brief: bool) -> str:
    """A `brief` script has one billed statement for each task, so no samples and no second tries.

    Nothing is indented, since that would change a string that spans lines.
    """
    tasks, room = shares.tasks, shares.room
    fits = "TRUE" if room is None else f"IFNULL(@@script.bytes_billed, 0) <= {room}"
    batches = [task for task in tasks if isinstance(task, Batch)]
    drops = [f"DROP TABLE IF EXISTS _SESSION.{table.name};" for table in dropped]
    lines = ["BEGIN", f"DECLARE {DONE} INT64 DEFAULT 0;"]
    lines += [
        f"DECLARE {question.answer} {row_type};"
        for batch in batches
        for question, row_type in zip(batch.questions, batch.types, strict=True)
        if question.fits_a_variable
    ]
    for number, task in enumerate(tasks, start=1):
        lines.append(f"\nIF {fits} THEN")
        lines += _ask(task, fits, brief=brief) if isinstance(task, Batch) else _write(task)
        lines += [f"SET {DONE} = {number};", "END IF;"]
    lines += [line for batch in batches if not brief for line in _samples(batch, fits)]
    lines += [f"\nSELECT {DONE} AS {DONE};", *drops]
    return "\n".join([*lines, "EXCEPTION WHEN ERROR THEN", *drops, "RAISE;", "END;"])


def _write(task: Write) -> list[str]:
    """The block keeps the setup's variables from the statements after it."""
    return ["BEGIN", *(f"{sql}\n;" for sql in (*task.setup, task.sql)), "END;"]


def _ask(batch: Batch, fits: str, *, brief: bool) -> Iterator[str]:
    first, *others = questions = batch.questions
    if not first.fits_a_variable:
        alone = f"{first.rows};"
        if brief or not first.probe.sample or first.query.recursive_ctes:
            yield _attempt(alone)
        else:  # rows fit no variable that could decide on the sample, so it always comes along
            rows = f"SELECT *, NULL AS {first.sample} FROM ({first.rows})"
            both = f"{rows}\nUNION ALL SELECT NULL, {first.sample} FROM ({first.sample_rows});"
            yield _attempt(both, f"IF {fits} THEN {_attempt(alone)} END IF;")
        return
    each = [_attempt(f"SET {question.answer} = ({question.rows});") for question in questions]
    if others:
        names = ", ".join(question.answer for question in questions)
        rows = ",\n".join(f"({question.rows})" for question in questions)
        # If one breaks on the data, each is asked alone.
        retries = "".join(f"\nIF {fits} THEN {attempt} END IF;" for attempt in each if not brief)
        yield _attempt(f"SET ({names}) = (\n{rows}\n);", retries)
    else:
        yield from each
    yield f"SELECT {', '.join(f'{q.answer} AS {q.answer}' for q in questions)};"


def _samples(batch: Batch, fits: str) -> Iterator[str]:
    for question in batch.questions:
        if question.probe.sample and question.fits_a_variable:
            yield f"\nIF {question.answer}.{FLAGGED} AND {fits} THEN"
            yield f"{_attempt(f'{question.sample_rows};')} END IF;"


def _attempt(statement: str, otherwise: str = "") -> str:
    """Its error stays on its child job, and the script goes on."""
    return f"BEGIN\n{statement}\nEXCEPTION WHEN ERROR THEN {otherwise} END;"
