"""A model, its tests and its production, made by hand so that no test waits for dbt."""

from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from certification_pipeline.errors import Inconclusive
from certification_pipeline.gates import sandbox
from certification_pipeline.policy import Policy
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import DataTest, Model, Node, Partitioning, Relation
from certification_pipeline.project.target import Target
from certification_pipeline.reasons import Reason
from certification_pipeline.warehouses.duckdb import DuckDB
from certification_pipeline_tests.support import in_duckdb

NOW = datetime(2026, 3, 31, 12, tzinfo=UTC)
FEES = "model.billing.fct_fees"
RAW = "source.billing.raw.fees"
STATEMENTS = "source.billing.raw.statements"
TABLE = '"prod"."main"."fct_fees"'

PRODUCTION = """
create table raw_fees as
select d.range * 10 + c.range as fee_id, c.range as client_id,
       date '2026-03-31' - d.range::int as day, 10.0::decimal(9, 2) as fee,
       'person' || c.range || '@example.com' as email
from range(3) c, range(30) d;
create table statements as select distinct day from raw_fees where day <= date '2026-03-29';
create table fct_fees as from raw_fees;
"""


class TightCap(DuckDB):
    """A warehouse that bills, and on which only a model's window fits the cap."""

    bills = True

    @contextmanager
    def session(self, assignment):
        with super().session(assignment) as session:
            run = session.run

            def run_if_windowed(plan):
                if "IS NULL" not in plan.tables[-1].sql:
                    raise Inconclusive(Reason.OVER_CAP, "It is too dear.")
                return run(plan)

            session.run = run_if_windowed
            yield session


def not_null(column, where=None, **config):
    rows = f"(select * from {TABLE} where {where}) dbt_subquery" if where else TABLE
    sql = f"select {column} from {rows} where {column} is null"
    return data_test(f"not_null_{column}", sql, "not_null", column=column, where=where, **config)


def unique(*columns):
    listed = ", ".join(columns)
    sql = (
        f"select {listed}, count(*) as n_records from {TABLE} group by {listed} having count(*) > 1"
    )
    return data_test(f"unique_{'_'.join(columns)}", sql, "unique", arguments={"columns": columns})


def data_test(name, sql, generic=None, parents=(), **config):
    key = f"test.billing.{name}"
    return DataTest(key, name, generic=generic, raw_sql=sql, parents=(FEES, *parents), **config)


@dataclass
class Bench:
    folder: Path
    sql: str = "select * from raw_fees"
    model: dict = field(default_factory=dict)
    policy: dict = field(default_factory=dict)
    parents: dict = field(default_factory=dict)
    """The SQL of more parents, by name."""
    production_policy: dict = field(default_factory=lambda: {"reconcile": "off"})
    project: dict = field(default_factory=dict)
    source: dict = field(default_factory=dict)
    mode: str = "certification"
    pii: frozenset = frozenset()
    warehouse: type = DuckDB

    def __post_init__(self):
        self.production(PRODUCTION)

    def production(self, sql):
        return in_duckdb(self.folder / "prod.duckdb", sql)

    def incremental(self):
        self.model |= {"materialized": "incremental", "partitioning": Partitioning("day")}

    def check(self, *tests, now=NOW, **run):
        def relation(name):
            return Relation("prod", "main", name)

        parents = {
            f"model.billing.{n}": Model(f"model.billing.{n}", n, relation(n), parents=(RAW,))
            for n in self.parents
        }
        model = Model(FEES, "fct_fees", relation("fct_fees"), path="fct_fees.sql", raw_sql=self.sql)
        model = replace(model, materialized="table", tests=tests, parents=(RAW, *parents))
        model = replace(model, **self.model)
        nodes = {
            FEES: model,
            RAW: Node(RAW, "raw.fees", relation("raw_fees"), **self.source),
            STATEMENTS: Node(STATEMENTS, "raw.statements", relation("statements")),
        }
        compiled = {FEES: self.sql} | {test.unique_id: test.raw_sql for test in tests}
        compiled |= {f"model.billing.{name}": sql for name, sql in self.parents.items()}
        project = Project("billing", "duckdb", nodes | parents, compiled=compiled, **self.project)
        policy = Policy(applies_to=["**"], sandbox=self.policy, production=self.production_policy)
        target = Target("billing", "prod", {"type": "duckdb", "path": "prod.duckdb"}, self.folder)
        run = sandbox.SandboxRun(self.mode, "run", now, pii_columns=self.pii, **run)
        with closing(self.warehouse(target, policy.sandbox)) as warehouse:
            return sandbox.check(model, project, policy, warehouse, run)
