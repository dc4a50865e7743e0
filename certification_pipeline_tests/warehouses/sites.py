"""A production of each warehouse, into which tests load tables. Cases are written in GoogleSQL."""

import os
from contextlib import closing, contextmanager
from pathlib import Path
from uuid import uuid4

import duckdb
import sqlglot
from sqlglot import exp

from certification_pipeline.compare import Comparison, Digester, Layout, Rows
from certification_pipeline.policy.sandbox import SandboxPolicy
from certification_pipeline.project.nodes import Relation
from certification_pipeline.project.target import Target
from certification_pipeline.warehouses import open_warehouse
from certification_pipeline.warehouses.base import Assignment, Plan, Table
from certification_pipeline.warehouses.bigquery import Profile
from certification_pipeline_tests.fakes.bigquery.storage import exact_numerics
from certification_pipeline_tests.support import in_duckdb

SCHEMA = "certify_suite"


def union(*rows):
    return " UNION ALL ".join(f"SELECT {row}" for row in rows)


def series(first, last, name="id"):
    """For a FROM clause."""
    return f"({union(*(f'{n} AS {name}' for n in range(first, last + 1)))}) AS {name}s"


class Site:
    def sql(self, googlesql):
        tree = sqlglot.parse_one(googlesql, read="bigquery")
        return tree.transform(self._translated).sql(self.dialect)

    def qualified(self, sql):
        return sql

    @property
    def fees(self):
        return self.qualified(f"{SCHEMA}.fees")

    def relation(self, name):
        return Relation(self.database, SCHEMA, name)

    @contextmanager
    def warehouse(self, **changes):
        target = Target("suite", "prod", self.output | changes, Path())
        with closing(open_warehouse(target, SandboxPolicy())) as warehouse:
            warehouse.authorize([self.relation("fees")])
            yield warehouse

    @contextmanager
    def session(self, **policy):
        with self.warehouse() as warehouse, warehouse.session(assignment(**policy)) as session:
            yield session

    def _translated(self, node):
        return exact_numerics(node)


class DuckDB(Site):
    dialect, database = "duckdb", "prod"
    function = "create temp macro scaled(x)\nas x * {}"
    """Declares a temp function, given its factor."""
    scaled = "scaled"
    variable = "set variable floor_id = 9 * 2 -- the last two"
    floor_id = "getvariable('floor_id')"
    double = "DOUBLE"

    def __init__(self, folder):
        self.path = str(folder / "prod.duckdb")
        zone = {"TimeZone": "America/Lima"}  # no answer may depend on it
        self.output = {"type": "duckdb", "path": self.path, "schema": SCHEMA, "settings": zone}
        self.builder = self.output
        self.execute(f"create schema {SCHEMA}")

    def execute(self, sql):
        in_duckdb(Path(self.path), sql)

    def load(self, name, googlesql):
        self.execute(f"create or replace table {SCHEMA}.{name} as {self.sql(googlesql)}")

    def deploy_function(self, name):
        self.execute(f"create macro {SCHEMA}.{name}(x) as x")


class Postgres(Site):
    """`builder` owns the tables and is dbt's role, and `reader` is the sandbox's."""

    dialect = "postgres"
    function = "create function pg_temp.scaled(x int) returns int\nas 'select x * {}' language sql"
    scaled = "pg_temp.scaled"
    variable = "set suite.floor_id = 18 -- the last two"
    floor_id = "current_setting('suite.floor_id')::int"
    double = "double precision"

    def __init__(self, server):
        self.server, self.database = server, server.new_production()
        self.output, self.builder = (
            server.output(self.database, role, schema=SCHEMA) for role in ("reader", "builder")
        )
        self.execute(f"create schema {SCHEMA}")

    def connect(self, role="builder"):
        return self.server.connect(self.database, role)

    def execute(self, sql, role="builder"):
        """The first value that it returns."""
        with self.connect(role) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchone()[0] if cursor.description else None

    def load(self, name, googlesql):
        table = f"{SCHEMA}.{name}"
        self.execute(f"drop table if exists {table}; create table {table} as {self.sql(googlesql)}")

    def copy_from(self, database):
        """Makes a table of each table in a DuckDB file."""
        with duckdb.connect(database) as duck, self.connect() as connection:
            for _, schema, name, columns, types, _ in duck.execute("show all tables").fetchall():
                table, listed = f"{schema}.{name}", map("{} {}".format, columns, types)
                connection.execute(f"create schema if not exists {schema}")
                connection.execute(f"create table {table} ({', '.join(listed)})")
                with connection.cursor().copy(f"copy {table} from stdin") as copy:
                    for row in duck.execute(f"from {table}").fetchall():
                        copy.write_row(row)
                connection.execute(f"analyze {table}")

    def deploy_function(self, name):
        self.execute(f"create function {SCHEMA}.{name}(x int) returns int return x")

    def _translated(self, node):
        """It has no struct, and nearest to one is a `jsonb` object."""
        if isinstance(node, exp.Struct):
            pairs = ((exp.Literal.string(each.name), each.expression) for each in node.expressions)
            return exp.func("jsonb_build_object", *(part for pair in pairs for part in pair))
        if isinstance(node, exp.ByteString):
            return exp.cast(exp.Literal.string(node.name), "bytea", dialect="postgres")
        return exp.cast(node.this, "jsonb") if isinstance(node, exp.ParseJSON) else node


class BigQuery(Site):
    """Google's analyser judges each statement, and DuckDB then executes it."""

    dialect = "bigquery"
    function = "create temp function scaled(x int64)\nas (x * {})"
    scaled = "scaled"
    variable = "declare floor_id int64 default 9 * 2 -- the last two"
    floor_id = "floor_id"
    double = "FLOAT64"

    def __init__(self, server):
        self.server, self.database = server, server.project
        self.output = server.profile(dataset=SCHEMA)

    def sql(self, googlesql):
        return self.qualified(googlesql)

    def qualified(self, sql):
        return sql.replace(f"{SCHEMA}.", f"`{self.database}`.{SCHEMA}.")

    def load(self, name, googlesql):
        self.server.add_table(f"{SCHEMA}.{name}", self.sql(googlesql))

    def deploy_function(self, name):
        self.server.storage.routines.add(f"{self.database}.{SCHEMA}.{name}")


class LiveBigQuery(BigQuery):
    """Makes the dataset with the writer's token, and fails if one of that name exists."""

    def __init__(self):
        self.database = os.environ["LIVE_BIGQUERY_PROJECT"]
        self.output = {
            "type": "bigquery",
            "method": "oauth-secrets",
            "project": self.database,
            "dataset": SCHEMA,
            "location": "US",
            "token": os.environ["LIVE_BIGQUERY_TOKEN"],
        }
        self.execute(f"CREATE SCHEMA {SCHEMA}")

    def execute(self, sql):
        writer = self.output | {"token": os.environ["LIVE_BIGQUERY_WRITER_TOKEN"]}
        with Profile(Target("suite", "prod", writer, Path())).client() as client:
            client.query_and_wait(sql, location="US")

    def load(self, name, googlesql):
        self.execute(f"CREATE OR REPLACE TABLE {SCHEMA}.{name} AS {googlesql}")

    def deploy_function(self, name):
        self.execute(f"CREATE FUNCTION {SCHEMA}.{name}(x INT64) AS (x)")

    def close(self):
        self.execute(f"DROP SCHEMA {SCHEMA} CASCADE")


def assignment(**policy):
    return Assignment("model.suite.fees", SandboxPolicy(**policy), uuid4().hex, "9f2c")


class Comparer:
    """Puts the comparison's probes to a session. Each side is a query."""

    def __init__(self, session, dialect, spelt=str):
        self.session, self.dialect, self.spelt = session, dialect, spelt

    def compare(self, before, after, layout=None, **options):
        tables = self._table("before", before), self._table("after", after)
        sides = map(self._rows, tables)
        comparison = Comparison(*sides, layout or Layout(), self.dialect, **options)
        return comparison.read(self.session.run(Plan(tables, comparison.probes)))

    def digests(self, sql, layout=None, **options):
        table = self._table("table", sql)
        digester = Digester(self._rows(table), layout or Layout(), self.dialect, **options)
        return digester.read(self.session.run(Plan((table,), (digester.probe,))))

    def _table(self, name, sql):
        return Table(f"certify__{name}", self.spelt(sql))

    def _rows(self, table):
        return Rows(table.name, self.session.describe(table))
