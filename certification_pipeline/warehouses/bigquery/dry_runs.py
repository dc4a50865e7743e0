"""Free analysis of queries that read temp tables.

A script's own dry run says nothing. So each query is tried alone, and a CTE of typed NULLs stands
in for each temp table. An estimate thus counts what a table is built from only once.
"""

import re
from collections.abc import Iterable, Mapping

import sqlglot
from google.cloud.bigquery import QueryJob
from sqlglot import TokenType

from certification_pipeline.errors import Inconclusive
from certification_pipeline.reasons import Reason
from certification_pipeline.warehouses.base import QueryError, Table, building
from certification_pipeline.warehouses.bigquery.api import Api
from certification_pipeline.warehouses.bigquery.billing import was_filtered
from certification_pipeline.warehouses.bigquery.schema import Contract, no_rows
from certification_pipeline.warehouses.bigquery.setup import Setup, can_set_up
from certification_pipeline.warehouses.bigquery.spelling import DIALECT
from certification_pipeline.warehouses.guards import require_enclosed, require_safe

StandIns = Mapping[str, str]
"""A query with no rows for each temp table, by the table's name."""


class DryRuns:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._jobs: dict[str, QueryJob] = {}

    @property
    def saw_filtered_data(self) -> bool:
        return any(map(was_filtered, self._jobs.values()))

    def stand_ins(self, tables: Iterable[Table], earlier: StandIns) -> StandIns:
        found = dict(earlier)
        for table in tables:
            with building(table, "query"):
                found[table.name] = (
                    Contract(table).no_rows
                    if table.is_cast
                    else no_rows(self.of_table(table, found).schema or ())
                )
        return found

    def of_table(self, table: Table, stand_ins: StandIns) -> QueryJob:
        require_safe(table, DIALECT, can_set_up)
        setup = Setup.of(table.setup)
        with building(table, "query"):
            return self.of(setup.with_values(table.sql), stand_ins, setup.header)

    def of(self, sql: str, stand_ins: StandIns, header: str = "") -> QueryJob:
        require_enclosed(sql, DIALECT)
        text = header + _with_ctes(sql, stand_ins)
        try:
            job = self._jobs.get(text) or self._api.dry_run(text)
        except QueryError as error:
            line = (error.line or 0) - header.count("\n")
            error.line = line if line > 0 else None
            raise
        self._jobs[text] = job
        if job.statement_type == "SCRIPT" and header:
            reason = "BigQuery did not analyse the SQL after `sql_header`."
            raise Inconclusive(Reason.NO_SCHEMA, reason)
        if job.statement_type != "SELECT":
            raise QueryError("It is not a single query.", saw_data=False)
        return job


def mentioned(names: Mapping[str, object], sql: str) -> list[str]:
    return [name for name in names if re.search(rf"\b{name}\b", sql)]


def _with_ctes(sql: str, queries: Mapping[str, str]) -> str:
    """Gives a query those of the named queries that it mentions. Its lines keep their numbers."""
    ctes = ", ".join(f"{name} AS ({queries[name]})" for name in mentioned(queries, sql))
    if not ctes:
        return sql
    first, second, *_ = sqlglot.tokenize(f"{sql}\n;", DIALECT)
    if first.token_type != TokenType.WITH:
        return f"WITH {ctes} {sql}"
    at = (second if second.token_type == TokenType.RECURSIVE else first).end + 1
    return f"{sql[:at]} {ctes},{sql[at:]}"
