"""What the sandbox asks of a warehouse.

The caller writes the SQL, in the warehouse's dialect, and judges the answers. A warehouse runs it
safely. Whatever is not the fault of the SQL or the data, such as a cap, a quota, a lock or a
time-out, it raises as `Inconclusive`, with a reason that holds no value from any row.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from typing import Any, Literal, Protocol, Self

from certification_pipeline.errors import Inconclusive
from certification_pipeline.policy.sandbox import SandboxPolicy
from certification_pipeline.project.nodes import Column, Constraint, Relation
from certification_pipeline.reasons import Reason
from certification_pipeline.report.sandbox import Access, Job, Script

PREFIX = "certify__"
"""Starts each temp table's name. BigQuery would read a column of the same name as the whole row."""

FLAGGED = "flagged"
"""The boolean column by which a probe asks for its sample."""

Part = Literal["setup", "query", "constraint", "edit"]
Fetch = Callable[[str], Sequence[Mapping[str, Any]]]


class QueryError(Exception):
    """A fault in the SQL or in the data. The message is the warehouse's own; the gate masks it."""

    def __init__(self, message: str, *, saw_data: bool, line: int | None = None) -> None:
        super().__init__(message)
        self.saw_data = saw_data
        """False only if the query was refused before it read a row."""
        self.line = line
        """In the table's `sql`, if `describe` raised it."""
        self.table: str | None = None
        """The name of the table that did not build."""
        self.part: Part = "query"
        self.statement: str | None = None
        """The setup statement or the edit that failed."""


class BrokenConstraint(QueryError):
    """Rows broke a constraint. If they are those of a table's query, its `part` says so."""


class WrongIdentity(Inconclusive):
    """The identity may do too much, or too little."""

    def __init__(self, code: Reason, reason: str, remedy: str) -> None:
        super().__init__(code, reason)
        self.remedy = remedy
        """Lines that say how to make a fit one."""


def timed_out(seconds: int) -> Inconclusive:
    return Inconclusive(
        Reason.TIMEOUT,
        f"The model's queries were stopped after {seconds} s. Make them cheaper, or raise"
        " `sandbox.timeout_seconds`.",
    )


@contextmanager
def building(table: "Table", part: Part, statement: str | None = None) -> Iterator[None]:
    """Says on a `QueryError` where it arose, unless it already does."""
    try:
        yield
    except QueryError as error:
        if error.table is None:
            if part == "query" and isinstance(error, BrokenConstraint):
                part = "constraint"
            error.table, error.part, error.statement = table.name, part, statement
            error.line = error.line if part == "query" else None
        raise


@dataclass(frozen=True, slots=True)
class Field:
    """A top-level column."""

    name: str
    type: str
    """As the dialect's SQL spells it. The same type always has the same text."""


def by_name(fields: Collection[Field]) -> dict[str, Field]:
    """By lower-case name, except for those that only their case tells apart."""
    counts = Counter(each.name.lower() for each in fields)
    return {f.name if counts[f.name.lower()] > 1 else f.name.lower(): f for f in fields}


@dataclass(frozen=True)
class Table:
    """A temp table, built by the kind of DDL that dbt would write."""

    name: str
    """Bare, and starting with `PREFIX`."""
    sql: str
    """One query, of production and of earlier tables by their bare names. As in dbt, it may end in
    a comment, and not in a semicolon."""
    contract: tuple[Column, ...] = ()
    """If any, the table gets these columns and types."""
    setup: tuple[str, ...] = ()
    """Statements that declare temp functions or set variables. They hold for this table's query
    and edits alone, since dbt gives each model a connection of its own."""
    edits: tuple[str, ...] = ()
    """Statements that update, delete, insert or merge rows of this table, once it is built."""
    constraints: tuple[Constraint, ...] = ()
    """Of the contract. Rows that break one which the warehouse enforces stop the build.
    A foreign key's `to` is the name of its target in SQL."""
    config: Mapping[str, Any] = field(default_factory=dict)
    """dbt's config, of which the warehouse reads what its adapter would."""

    @property
    def is_view(self) -> bool:
        return self.config.get("materialized") in ("view", "materialized_view")

    @property
    def is_cast(self) -> bool:
        """A view's contract is only compared: it casts nothing, and has no constraints."""
        return bool(self.contract) and not self.is_view


@dataclass(frozen=True, slots=True)
class Fault:
    """Something for which dbt or the warehouse would refuse a table, whatever its rows."""

    message: str
    """A whole sentence."""
    key: str
    """`columns`, `contract`, `constraints`, or the key of the config that is at fault."""
    column: str | None = None


@dataclass(frozen=True, slots=True)
class Probe:
    """A query that returns one row of numbers, booleans and text.

    It may read the plan's tables, by their bare names, and production. It has no closing semicolon
    or comment. If it cannot be nested, because it is recursive, it starts with `WITH RECURSIVE`.
    """

    sql: str
    sample: str | None = None
    """A query with its own LIMIT, to be run only if a row's `FLAGGED` is true."""
    optional: bool = False
    """It only informs. Leave it out if it does not fit the cap, and let it break no other probe."""
    many: bool = False
    """It returns any number of rows, up to its own LIMIT."""

    def answer(self, query: Fetch, sample: Fetch) -> "Answer | QueryError | Inconclusive":
        """For a warehouse that runs one statement at a time."""
        try:
            rows = query(self.sql)
        except (QueryError, Inconclusive) as trouble:
            return trouble
        if len(rows) != 1 and not self.many:
            return QueryError(f"It returned {len(rows)} rows in place of one.", saw_data=False)
        if self.sample and any(row.get(FLAGGED) for row in rows):
            with suppress(QueryError, Inconclusive):  # the verdict stands without its sample
                return Answer(rows, sample(self.sample))
        return Answer(rows)


@dataclass(frozen=True)
class Plan:
    """Build the tables in order, answer the probes and drop the tables."""

    tables: tuple[Table, ...] = ()
    probes: tuple[Probe, ...] = ()
    keep: bool = False
    """If all the tables build, they stay until the session ends. Later plans and `describe` may
    read them, and give each of their own tables a name that the session has not seen."""

    def script(self, build: Callable[[Table], Sequence[str]]) -> Script:
        """For a warehouse that runs one statement at a time, and makes a table with `build`'s."""
        tables = (
            sql for table in self.tables for sql in (*table.setup, *build(table), *table.edits)
        )
        return Script(sql=";\n\n".join([*tables, *(probe.sql for probe in self.probes)]) + ";")


@dataclass(frozen=True)
class Answer:
    rows: Sequence[Mapping[str, Any]]
    """In no promised order. Decimals are exact."""
    sample: Sequence[Mapping[str, Any]] = ()
    """Not yet masked. Empty if it was not asked for or could not be had."""

    @property
    def row(self) -> Mapping[str, Any]:
        [row] = self.rows
        return row


Answers = Mapping[Probe, Answer | QueryError | Inconclusive]
"""A probe's trouble is its own answer. A probe that is missing was not answered."""


def answer_to(probe: Probe, answers: Answers) -> Answer:
    """Raises the probe's trouble, if it had any."""
    answer = answers.get(probe)
    if answer is None:
        raise Inconclusive(Reason.MISSING_RESULT, "The warehouse gave no result.")
    if not isinstance(answer, Answer):
        raise answer
    return answer


@dataclass(frozen=True)
class Assignment:
    """One use of the warehouse, under one cap and one time limit."""

    model: str
    """Only a label for the warehouse's own logs."""
    policy: SandboxPolicy
    """With the model's overrides applied."""
    run_id: str
    commit: str | None = None

    def with_cap(self, cap: int) -> Self:
        return replace(self, policy=self.policy.model_copy(update={"max_bytes_billed": cap}))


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
    """All of one assignment's work. Only `newest` and `run` can cost anything."""

    def columns(self, relation: Relation) -> tuple[Field, ...] | None:
        """Of a production table or view, or None if there is none."""

    def has_function(self, relation: Relation) -> bool:
        """Whether production has a function of this name."""

    def built_at(self, relation: Relation) -> datetime | None:
        """When a production table last changed. None for a view, and where it is not known."""

    def as_of(self, relation: Relation, time: datetime) -> str | None:
        """A production table's rows as they were then, to stand in a FROM clause.

        None if it has not changed since, or the warehouse keeps no past of it.
        """

    def describe(self, table: Table, after: Sequence[Table] = ()) -> tuple[Field, ...]:
        """What the table's `sql` returns, once the earlier tables exist.

        A type is the contract's only where dbt takes the two for one, as with another length.
        Raises `QueryError` if it, or one of those, is not exactly one valid query.
        """

    def faults(
        self, table: Table, fields: Sequence[Field], macros: Collection[str] = ()
    ) -> tuple[Fault, ...]:
        """In its contract, constraints and config, given the `fields` that `describe` gave.

        `macros` names the project's, which may add a materialization or an incremental strategy.
        """

    def describe_contract(self, contract: Sequence[Column]) -> tuple[Field, ...]:
        """The fields that `describe` gives for a query that dbt accepts under this contract."""

    def newest(self, sql: str) -> date | datetime | int | None:
        """The one value of a small query for production's newest partition.

        A `datetime` has a time zone exactly if its type is an instant. A time outside the years 1
        to 9999, such as `-infinity`, is None.
        """

    def run(self, plan: Plan) -> Answers:
        """Raises `QueryError` if a table does not build. May be called again."""

    def preview(self, plan: Plan) -> None:
        """Puts the plan's script and estimate on the receipt. Runs and bills nothing."""

    def receipt(self) -> Receipt:
        """Never raises, and is asked for after errors too."""


class Warehouse(Protocol):
    @property
    def dialect(self) -> str:
        """sqlglot's name for its SQL, which is also its name in reports."""

    @property
    def database(self) -> str:
        """What `production.database` must name: a project, a file's path, or `name@host:port`."""

    @property
    def bills(self) -> bool:
        """Whether reading more costs more. If not, nothing is gained by trying the window first."""

    @property
    def concurrency(self) -> int:
        """How many sessions are worth running at once, each in its own thread."""

    @property
    def hooks_share_session(self) -> bool:
        """Whether a pre-hook's declarations reach the model, as those of `sql_header` do."""

    def can_set_up(self, statement: str) -> bool:
        """Whether it accepts this one statement in a table's `setup`. No I/O."""

    def compile_output(self, assignment: Assignment) -> dict[str, Any]:
        """The profile's output block for `dbt compile`, made read-only and limited.

        dbt may connect with it only after `authorize`. Its queries count against the assignment's
        cap, and are on the receipt of the assignment's session.
        """

    def compile_receipt(self, assignment: Assignment) -> Receipt:
        """What dbt ran while it compiled, for an assignment that gets no session."""

    def authorize(self, relations: Collection[Relation]) -> None:
        """Raises `Inconclusive` unless it can be reached, and cannot be written to."""

    def session(self, assignment: Assignment) -> AbstractContextManager[Session]: ...

    def cancel(self) -> None:
        """Stops whatever its sessions are running. May be called from any thread."""

    def close(self) -> None:
        """Cancels what dbt left running and frees what it took, once its sessions are done."""
