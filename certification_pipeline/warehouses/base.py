"""What the sandbox asks of a warehouse.

The gate writes the SQL, in the warehouse's dialect, and judges the answers. A warehouse runs it
safely. Whatever is not the fault of the SQL or the data, such as a cap, a quota, a lock or a
time-out, it raises as `Inconclusive`, with a reason that holds no value from any row.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, Protocol

from certification_pipeline.errors import Inconclusive
from certification_pipeline.policy.sandbox import SandboxPolicy
from certification_pipeline.project.nodes import Column, Relation
from certification_pipeline.report.sandbox import Access, Job, Script

CANDIDATE = "certify__candidate"
"""The temp table. Its name is no column's, since BigQuery would read that as the whole row."""

FLAGGED = "flagged"
"""The boolean column by which a probe asks for its sample."""


class QueryError(Exception):
    """A fault in the SQL or in the data. The message is the warehouse's own; the gate masks it."""

    def __init__(self, message: str, *, saw_data: bool, line: int | None = None) -> None:
        super().__init__(message)
        self.saw_data = saw_data
        """False only if the query was refused before it read a row."""
        self.line = line
        """In the text that was given to `describe`."""


@dataclass(frozen=True, slots=True)
class Field:
    """A top-level column."""

    name: str
    type: str
    """As the dialect's SQL spells it. The same type always has the same text."""


@dataclass(frozen=True, slots=True)
class Probe:
    """A query that returns one row of numbers, booleans and text.

    It may read `CANDIDATE`, by that bare name, and production. It has no closing semicolon or
    comment. If it cannot be nested, because it is recursive, it starts with `WITH RECURSIVE`.
    """

    sql: str
    sample: str | None = None
    """A query with its own LIMIT, to be run only if the row's `FLAGGED` is true."""
    optional: bool = False
    """It only informs. Leave it out if it does not fit the cap, and let it break no other probe."""


@dataclass(frozen=True)
class Plan:
    """Build `candidate` into the temp table `CANDIDATE`, answer the probes and drop the table."""

    candidate: str
    """One query, shaped like a probe's. The window's filter is already in it."""
    probes: tuple[Probe, ...]
    contract: tuple[Column, ...] = ()
    """If any, the table gets these columns and types, in the way that dbt gives them."""


@dataclass(frozen=True)
class Answer:
    row: Mapping[str, Any]
    sample: Sequence[Mapping[str, Any]] = ()
    """Not yet masked. Empty if it was not asked for or could not be had."""


Answers = Mapping[Probe, Answer | QueryError | Inconclusive]
"""A probe's trouble is its own answer. A probe that is missing was not answered."""


@dataclass(frozen=True)
class Assignment:
    """One model's use of the warehouse."""

    model: str
    policy: SandboxPolicy
    """With the model's overrides applied."""
    run_id: str
    commit: str | None = None
    functions: tuple[str, ...] = ()
    """The model's `sql_header`: statements, without semicolons, that declare temp functions."""


@dataclass(frozen=True)
class Receipt:
    """What a session has done and cost."""

    access: Access | None = None
    jobs: tuple[Job, ...] = ()
    scripts: tuple[Script, ...] = ()
    """Those that were previewed."""
    bytes_estimated: int | None = None
    """Also of what was refused or only previewed."""
    bytes_billed: int = 0
    """A job whose bill is not known counts as all that it was allowed."""
    notes: tuple[str, ...] = ()
    """What a reader must know, such as that row-level security filtered the data."""


class Session(Protocol):
    """All of one model's work, under one cap and one time limit."""

    def columns(self, relation: Relation) -> tuple[Field, ...] | None:
        """Of a production table or view, or None if there is none. Free."""

    def describe(self, sql: str) -> tuple[Field, ...]:
        """What a query would return. Free. `QueryError` unless it is exactly one valid query."""

    def describe_contract(self, contract: Sequence[Column]) -> tuple[Field, ...]:
        """The fields that `describe` gives for a query that dbt accepts under this contract."""

    def newest(self, sql: str) -> date | datetime | int | None:
        """The one value of a small query for production's newest partition.

        A `datetime` has a time zone exactly if its type is an instant.
        """

    def run(self, plan: Plan) -> Answers:
        """Raises `QueryError` if the candidate does not build. May be called a second time."""

    def preview(self, plan: Plan) -> None:
        """Puts the plan's script and estimate on the receipt. Runs and bills nothing."""

    def receipt(self) -> Receipt:
        """Never raises, and is asked for after errors too."""


class Warehouse(Protocol):
    @property
    def dialect(self) -> str:
        """sqlglot's name for its SQL, which is also its name in reports."""

    @property
    def bills(self) -> bool:
        """Whether reading more costs more. If not, nothing is gained by trying the window first."""

    @property
    def concurrency(self) -> int:
        """How many sessions are worth running at once, each in its own thread."""

    @property
    def enforced_constraints(self) -> Collection[str]:
        """Which of `not_null`, `unique` and `primary_key` stop a build when rows break them."""

    def compile_output(self) -> dict[str, Any]:
        """The profile's output block for `dbt compile`, made read-only and limited. No I/O."""

    def authorize(self, relations: Collection[Relation]) -> None:
        """Raises `Inconclusive` unless it can be reached, and cannot be written to."""

    def session(self, assignment: Assignment) -> AbstractContextManager[Session]: ...

    def cancel(self) -> None:
        """Stops whatever its sessions are running. May be called from any thread."""
