"""Turns a dbt data test into queries of one side, as dbt's test materialization would."""

from dataclasses import dataclass

from sqlglot import exp

from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates.sandbox.context import Sandbox
from certification_pipeline.gates.sandbox.sides import Side
from certification_pipeline.gates.sandbox.testing.landing_lag import lag_of
from certification_pipeline.gates.sandbox.testing.window_safety import is_window_safe
from certification_pipeline.gates.sandbox.window import without_newest
from certification_pipeline.project.nodes import DataTest
from certification_pipeline.reasons import Reason
from certification_pipeline.report.sandbox import Scope
from certification_pipeline.sql.parsing import UnparsedSql, parse_query
from certification_pipeline.sql.queries import Query, ends_in_semicolon, filtered, table
from certification_pipeline.sql.redirect import cte_named, redirect, references
from certification_pipeline.warehouses.base import FLAGGED, PREFIX, Probe, QueryError, Table

OLDER_FAILURES = "certify__older"
"""A column of the sample: how many failing rows lie before the newest partition."""


class NotRun(Exception):
    """The test can say nothing of the candidate. The message says why."""


@dataclass(frozen=True)
class ParsedTest:
    test: DataTest
    sql: str
    query: exp.Query
    reads_the_model: bool
    """If not, it was decided while it compiled, or it is the test of an overlaid ancestor."""
    is_window_safe: bool


@dataclass(frozen=True)
class Queries:
    scope: Scope
    failing_rows: Query
    verdict: Probe
    rows_seen: Probe | None
    """How many rows the test's `where` and the `landing_lag` leave."""
    excused: Probe | None

    @property
    def probes(self) -> list[Probe]:
        return [probe for probe in (self.verdict, self.rows_seen, self.excused) if probe]


def parse_test(test: DataTest, sandbox: Sandbox, side: Side) -> ParsedTest:
    """Raises `QueryError` if the test is broken, and `Inconclusive` if that cannot be told."""
    model, project = sandbox.model, sandbox.project
    if (sql := project.compiled.get(test.unique_id)) is None:
        failure = project.why_not_compiled(test.unique_id)
        if failure.kind == "own_code":
            raise QueryError(f"dbt cannot compile it: {failure.message}", saw_data=False)
        if failure.kind == "writes":
            raise NotRun("It writes to the warehouse while it compiles.")
        raise Inconclusive(Reason.NOT_COMPILED, f"dbt did not compile it: {failure.message}")
    try:
        query = parse_query(sql, sandbox.dialect)
    except UnparsedSql as unparsed:
        # The warehouse knows whether it is wrong or only unusual.
        sandbox.session.describe(Table(f"{PREFIX}_test", sql))
        reason = f"Its SQL could not be read: {unparsed}"
        raise Inconclusive(Reason.UNPARSED_TEST, reason) from unparsed
    if ends_in_semicolon(sql, sandbox.dialect):
        raise QueryError("Its SQL ends in a semicolon, which dbt cannot run.", saw_data=False)
    if references(query, model.relation):
        by = model.partitioning
        is_safe = by is not None and is_window_safe(test, query, model.relation, by.column)
        return ParsedTest(test, sql, query, True, is_safe)
    reads_a_table = not all(map(cte_named, query.find_all(exp.Table)))
    is_decided = not reads_a_table and test.unique_id not in project.queried
    if not is_decided and not any(references(query, other) for other in side.others):
        raise NotRun(f"Its SQL never reads {model.relation}, so it says nothing of the candidate.")
    return ParsedTest(test, sql, query, False, False)


def queries_for(parsed: ParsedTest, sandbox: Sandbox, side: Side, scope: Scope) -> Queries:
    test, column = parsed.test, side.partition
    rows = side.window if scope == "window" else side.whole
    lag = lag_of(test, sandbox) if column and parsed.reads_the_model else 0

    def on(sql: str, newest_left_out: int = 0) -> Query:
        older = None
        if column and newest_left_out:
            older = without_newest(column, newest_left_out, rows, sandbox.run.now)
        return _pointed(sql, sandbox, side, filtered(rows, older))

    failing, sampled = on(parsed.sql, lag), "*"
    if parsed.is_window_safe and column and not failing.recursive_ctes:
        sampled = f"*, ({_count(on(parsed.sql, lag + 1))}) AS {OLDER_FAILURES}"
    sample = failing.select(sampled, f"LIMIT {sandbox.policy.sandbox.sample_rows or 1}")
    is_narrowed = parsed.reads_the_model and _is_own(test, sandbox) and (test.where or lag)
    excused = f"SELECT ({_count(on(parsed.sql))}) - ({_count(failing)}) AS n" if lag else None
    return Queries(
        scope,
        failing,
        Probe(_verdict(test, failing, sandbox.dialect), str(sample), is_anothers(test, sandbox)),
        Probe(str(_count(on(_rows_read(parsed, sandbox), lag)))) if is_narrowed else None,
        Probe(excused, optional=True) if excused else None,
    )


def is_anothers(test: DataTest, sandbox: Sandbox) -> bool:
    """It reads the model from another, such as a large fact, whose own runs judge it too."""
    return test in sandbox.model.tests and not _is_own(test, sandbox)


def _is_own(test: DataTest, sandbox: Sandbox) -> bool:
    return test.attached_to in (None, sandbox.model.unique_id)


def _verdict(test: DataTest, failing: Query, dialect: str) -> str:
    calc = f"{test.fail_calc}\n"  # each of these may end in a comment
    judged = (
        f"{calc} AS failures, {calc} {test.warn_if}\n AS warns, {calc} {test.error_if}\n AS errs"
    )
    limited = failing if test.limit is None else failing.then(f"LIMIT {test.limit}")
    figures = limited.select(judged, "AS dbt_internal_test")
    try:
        parse_query(f"SELECT {judged}", dialect)  # so they cannot reach beyond their place
    except UnparsedSql as error:
        problem = f"Its `fail_calc`, `warn_if` or `error_if` is not an expression: {error}"
        raise QueryError(problem, saw_data=False) from error
    return str(figures.select(f"failures, warns, errs, warns OR errs AS {FLAGGED}"))


def _rows_read(parsed: ParsedTest, sandbox: Sandbox) -> str:
    """The subquery that dbt made of the test's `where`, which a macro may have changed."""
    for reference in references(parsed.query, sandbox.model.relation):
        select = reference.parent_select
        if select and select.parent and select.parent.alias == "dbt_subquery":
            return select.sql(sandbox.dialect, comments=False)
    source = table(sandbox.model.relation, sandbox.dialect)
    return f"SELECT * FROM {source} WHERE {parsed.test.where or 'TRUE'}"


def _pointed(sql: str, sandbox: Sandbox, side: Side, rows: str) -> Query:
    model, dialect = sandbox.model, sandbox.dialect
    pseudocolumns = {}
    if (by := model.partitioning) and by.ingestion_time:
        column = exp.column(by.column, quoted=True).sql(dialect)
        pseudocolumns[model.relation] = {
            "_partitiontime": f"TIMESTAMP_TRUNC(TIMESTAMP({column}), {by.granularity.upper()})",
            "_partitiondate": f"DATE({column})",
        }
    try:
        tables = {**side.others, model.relation: rows}
        return Query.of(redirect(sql, dialect, tables, pseudocolumns), dialect)
    except UnparsedSql as error:
        raise Inconclusive(Reason.UNPARSED_TEST, f"Its SQL could not be read: {error}") from error


def _count(query: Query) -> Query:
    return query.select("COUNT(*) AS n")
