"""The one multi-statement job of a model, and the names by which its results are found.

A batch of probes is one billed statement, which sets a variable for each. Showing the variables is
free, and so is deciding from them which samples to fetch.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from certification_pipeline.sql.queries import Query
from certification_pipeline.warehouses.base import CANDIDATE, FLAGGED, Probe
from certification_pipeline.warehouses.bigquery.estimates import Estimate

MAX_CHARACTERS = 1_024_000
BUILD = f"CREATE TEMP TABLE {CANDIDATE}"
_DROP = f"DROP TABLE IF EXISTS _SESSION.{CANDIDATE};"
_ROW_NAME = re.compile(r"\bcertify__row_(\d+)\b")


@dataclass(frozen=True)
class Step:
    """A probe and its names in the script."""

    number: int
    probe: Probe
    query: Query

    @property
    def nests(self) -> bool:
        return not self.query.recursive_ctes

    @property
    def answer(self) -> str:
        return f"certify__answer_{self.number}"

    @property
    def sample(self) -> str:
        return f"certify__sample_{self.number}"

    @property
    def row(self) -> Query:
        """Selects the probe's whole row as one struct."""
        name = f"certify__row_{self.number}"
        return self.query.select(f"{name} AS {self.answer}", f"AS {name}")


@dataclass(frozen=True)
class Batch:
    steps: tuple[Step, ...]
    types: tuple[str, ...]
    """Of each step's row."""
    estimate: Estimate


def together(steps: Sequence[Step]) -> Query:
    """One query with a column for each step."""
    if not steps[0].nests:
        return steps[0].row
    return Query("SELECT " + ", ".join(f"({step.row}) AS {step.answer}" for step in steps))


def steps_in(statement: str) -> set[int]:
    return set(map(int, _ROW_NAME.findall(statement)))


def write(
    candidate: Query, definitions: str, batches: Sequence[Batch], cap: int, *, brief: bool
) -> str:
    """A `brief` one holds each test once. Indenting would change a string that spans lines."""
    declarations = [
        f"DECLARE {step.answer} {row_type};"
        for batch in batches
        for step, row_type in zip(batch.steps, batch.types, strict=True)
        if step.nests
    ]
    return "\n".join(
        [
            "BEGIN",
            *declarations,
            f"\n{BUILD}{f' ({definitions})' if definitions else ''} AS\n{candidate};",
            *(line for batch in batches for line in _ask(batch, cap, brief=brief)),
            *(line for batch in batches if not brief for line in _samples(batch, cap)),
            f"\n{_DROP}",
            "EXCEPTION WHEN ERROR THEN",
            _DROP,
            "RAISE;",
            "END;",
        ]
    )


def _fits(batch: Batch, cap: int) -> str:
    """No statement of a batch, a sample included, should read more than all of it does."""
    return f"IFNULL(@@script.bytes_billed, 0) <= {cap - batch.estimate.at_least}"


def _ask(batch: Batch, cap: int, *, brief: bool) -> Iterator[str]:
    steps, fits = batch.steps, _fits(batch, cap)
    names = ", ".join(step.answer for step in steps)
    yield f"\nIF {fits} THEN"
    if not steps[0].nests:
        yield _attempt(f"{steps[0].row};")
    elif len(steps) == 1:
        yield _attempt(f"SET {names} = ({steps[0].row});")
    else:
        rows = ",\n".join(f"({step.row})" for step in steps)
        yield f"BEGIN\nSET ({names}) = (\n{rows}\n);"
        yield "EXCEPTION WHEN ERROR THEN  -- one broke on the data, so ask each alone"
        for step in () if brief else steps:
            yield f"IF {fits} THEN {_attempt(f'SET {step.answer} = ({step.row});')} END IF;"
        yield "END;"
    if steps[0].nests:
        yield f"SELECT {', '.join(f'{step.answer} AS {step.answer}' for step in steps)};"
    yield "END IF;"


def _samples(batch: Batch, cap: int) -> Iterator[str]:
    for step in batch.steps:
        if step.probe.sample and step.nests:
            rows = f"SELECT {step.sample} AS {step.sample} FROM (\n{step.probe.sample}\n)"
            yield f"\nIF {step.answer}.{FLAGGED} AND {_fits(batch, cap)} THEN"
            yield _attempt(f"{rows} AS {step.sample};") + " END IF;"


def _attempt(statement: str) -> str:
    """Its error stays on its child job, and the script goes on."""
    return f"BEGIN\n{statement}\nEXCEPTION WHEN ERROR THEN END;"
