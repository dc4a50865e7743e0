"""Turns a dbt test into queries of the candidate, as dbt's test materialization would."""

from dataclasses import dataclass

from sqlglot import exp

from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates.sandbox.extent import Extent
from certification_pipeline.gates.sandbox.landing_lag import lag_of
from certification_pipeline.gates.sandbox.trial import Trial
from certification_pipeline.gates.sandbox.window import without_newest
from certification_pipeline.gates.sandbox.window_safety import is_window_safe
from certification_pipeline.project.nodes import DataTest
from certification_pipeline.reasons import Reason
from certification_pipeline.sql.parsing import UnparsedSql, parse_query
from certification_pipeline.sql.queries import Query, filtered, table
from certification_pipeline.sql.redirect import redirect, references
from certification_pipeline.warehouses.base import CANDIDATE, FLAGGED, Probe, QueryError, Table

OLDER_FAILURES = "certify__older"
"""A column of the sample: how many failing rows lie before the newest partition."""


@dataclass(frozen=True)
class ReadTest:
    """A test whose SQL has been read, and found to read the model."""

    test: DataTest
    sql: str
    query: exp.Query
    is_window_safe: bool


@dataclass(frozen=True)
class Probes:
    failing_rows: Query
    verdict: Probe
    rows_seen: Probe | None
    """How many rows the test's `where` leaves."""
    excused: Probe | None

    @property
    def all(self) -> list[Probe]:
        return [probe for probe in (self.verdict, self.rows_seen, self.excused) if probe]


def read_test(test: DataTest, trial: Trial) -> ReadTest:
    """Raises `QueryError` if the test is broken, and `Inconclusive` if it cannot be used."""
    model, sql = trial.model, trial.project.compiled.get(test.unique_id)
    if sql is None:
        failure = trial.project.why_not_compiled(test.unique_id)
        if failure.kind == "own_code":
            raise QueryError(f"dbt cannot compile it: {failure.message}", saw_data=False)
        raise Inconclusive(Reason.NOT_COMPILED, f"dbt did not compile it: {failure.message}")
    try:
        query = parse_query(sql, trial.dialect)
    except UnparsedSql as unparsed:
        trial.session.describe(
            Table(CANDIDATE, sql)
        )  # the warehouse knows whether it is wrong or only unusual
        raise Inconclusive(
            Reason.UNPARSED_TEST, f"Its SQL could not be read: {unparsed}"
        ) from unparsed
    if not references(query, model.relation):
        reason = f"Its SQL never reads {model.relation}, so it says nothing of the candidate."
        raise Inconclusive(Reason.TEST_READS_NO_CANDIDATE, reason)
    by = model.partitioning
    is_safe = by is not None and is_window_safe(test, query, model.relation, by.column)
    return ReadTest(test, sql, query, is_safe)


def probes_for(read: ReadTest, trial: Trial, extent: Extent, only: str | None) -> Probes:
    """`only` is a condition that picks the rows to test from the candidate's table."""
    test, column = read.test, extent.partitions.candidate
    lag = lag_of(test, trial) if column else 0

    def on(sql: str, *conditions: str | None) -> Query:
        return _on_candidate(sql, trial, filtered(CANDIDATE, only, *conditions))

    def older_than_newest(count: int) -> str | None:
        return without_newest(column, count, CANDIDATE, trial.run.now) if column and count else None

    landed = older_than_newest(lag)
    failing = on(read.sql, landed)
    sampled = "*"
    if read.is_window_safe and column and not failing.recursive_ctes:
        sampled = f"*, ({_count(on(read.sql, older_than_newest(lag + 1)))}) AS {OLDER_FAILURES}"
    sample = failing.select(sampled, f"LIMIT {trial.policy.sandbox.sample_rows or 1}")
    excused = f"SELECT ({_count(on(read.sql))}) - ({_count(failing)}) AS n" if landed else None
    return Probes(
        failing,
        Probe(_verdict(test, failing, trial.dialect), str(sample)),
        Probe(str(_count(on(_rows_read(read, trial))))) if test.where else None,
        Probe(excused, optional=True) if excused else None,
    )


def _verdict(test: DataTest, failing: Query, dialect: str) -> str:
    calc = f"{test.fail_calc}\n"  # each of these may end in a comment
    judged = (
        f"{calc} AS failures, {calc} {test.warn_if}\n AS warns, {calc} {test.error_if}\n AS errs"
    )
    limited = failing if test.limit is None else failing.then(f"LIMIT {test.limit}")
    figures = limited.select(judged, "AS dbt_internal_test")
    defaults = DataTest("")
    if (test.fail_calc, test.warn_if, test.error_if) != (
        defaults.fail_calc,
        defaults.warn_if,
        defaults.error_if,
    ):
        try:
            parse_query(f"SELECT {judged}", dialect)  # so they cannot reach beyond their place
        except UnparsedSql as error:
            problem = f"Its `fail_calc`, `warn_if` or `error_if` is not an expression: {error}"
            raise QueryError(problem, saw_data=False) from error
    return str(figures.select(f"failures, warns, errs, warns OR errs AS {FLAGGED}"))


def _rows_read(read: ReadTest, trial: Trial) -> str:
    """The subquery that dbt made of the test's `where`, which a macro may have changed."""
    for reference in references(read.query, trial.model.relation):
        select = reference.parent_select
        if select and select.parent and select.parent.alias == "dbt_subquery":
            return select.sql(trial.dialect, comments=False)
    return f"SELECT * FROM {table(trial.model.relation, trial.dialect)} WHERE {read.test.where}"


def _on_candidate(sql: str, trial: Trial, rows: str) -> Query:
    by = trial.model.partitioning
    pseudocolumns = {}
    if by and by.ingestion_time:
        column = exp.column(by.column, quoted=True).sql(trial.dialect)
        pseudocolumns = {
            "_partitiontime": f"TIMESTAMP_TRUNC(TIMESTAMP({column}), {by.granularity.upper()})",
            "_partitiondate": f"DATE({column})",
        }
    try:
        redirected = redirect(sql, trial.dialect, trial.model.relation, rows, pseudocolumns)
        assert redirected is not None
        return Query.of(redirected, trial.dialect)
    except UnparsedSql as error:
        raise Inconclusive(Reason.UNPARSED_TEST, f"Its SQL could not be read: {error}") from error


def _count(query: Query) -> Query:
    return query.select("COUNT(*) AS n")
