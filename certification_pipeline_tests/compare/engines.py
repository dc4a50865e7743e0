"""Puts the comparison's probes to DuckDB and to the loopback BigQuery."""

from certification_pipeline.compare import Comparison, Digester, Layout, Rows
from certification_pipeline.policy.sandbox import SandboxPolicy
from certification_pipeline.warehouses.base import FLAGGED, Answer, Assignment, Field, Plan, Table
from certification_pipeline_tests.warehouses.bigquery.tools import authorized


class Engine:
    """Each side is given as a query in the engine's dialect."""

    def compare(self, before, after, layout=None, **options):
        tables = Table("certify__before", before), Table("certify__after", after)
        comparison = Comparison(
            *map(self.rows, tables), layout or Layout(), self.dialect, **options
        )
        return comparison.read(self.run(Plan(tables, comparison.probes)))

    def digests(self, sql, layout=None, **options):
        table = Table("certify__table", sql)
        digester = Digester(self.rows(table), layout or Layout(), self.dialect, **options)
        return digester.read(self.run(Plan((table,), (digester.probe,))))


class DuckDB(Engine):
    """One connection for many examples, since opening a sandbox takes longer than they do."""

    dialect = "duckdb"

    def __init__(self, connection):
        self.connection = connection

    def rows(self, table):
        described = self.connection.execute(f"DESCRIBE {table.sql}").fetchall()
        return Rows(table.name, [Field(name, data_type) for name, data_type, *_ in described])

    def run(self, plan):
        for table in plan.tables:
            self.connection.execute(f"CREATE OR REPLACE TEMP TABLE {table.name} AS {table.sql}")
        return {probe: self._answer(probe) for probe in plan.probes}

    def _answer(self, probe):
        rows = self._fetch(probe.sql)
        is_asked = probe.sample and any(row[FLAGGED] for row in rows)
        return Answer(rows, self._fetch(probe.sample) if is_asked else ())

    def _fetch(self, sql):
        cursor = self.connection.execute(sql)
        names = [column[0] for column in cursor.description]
        return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]


class BigQuery(Engine):
    dialect = "bigquery"

    def __init__(self, server):
        self.warehouse = authorized(server)
        self.assignment = Assignment("compare", SandboxPolicy(), "run1")

    def rows(self, table):
        with self.warehouse.session(self.assignment) as session:
            return Rows(table.name, session.describe(table))

    def run(self, plan):
        with self.warehouse.session(self.assignment) as session:
            return session.run(plan)
