"""Whatever a model, a test, a hook or a macro holds. The functions write as their owner."""

from contextlib import suppress

import pytest
import yaml

from certification_pipeline.errors import Inconclusive
from certification_pipeline.project.workspace import open_working_tree
from certification_pipeline.settings import Settings
from certification_pipeline.warehouses.base import Answer, Plan, Probe, QueryError, Table
from certification_pipeline_tests.support import write
from certification_pipeline_tests.warehouses.sites import assignment

SET_UP = """
create table log (n int);
create sequence numbers;
create function writes() returns int security definer language sql
    as 'insert into public.log values (1) returning n';
create function counts() returns bigint security definer return nextval('public.numbers');
"""
TRACES = """
select (select count(*) from log) + (select is_called::int from numbers)
    + (select count(*) from pg_largeobject_metadata)
    + (select count(*) from pg_db_role_setting where setconfig::text ~ 'work_mem')
"""
WRITES = [
    "select writes() as n",
    "select counts() as n",
    "select nextval('numbers') as n",
    "select lo_create(0) as n",
    "with gone as (insert into log values (1) returning n) select n from gone",
    "select set_config('transaction_read_only', 'off', true) as a, counts() as n",
    "select set_config('transaction_read_only', null, true) as a, counts() as n",
    "select set_config('default_transaction_read_only', 'off', false) as a",
    "select 1; commit; select writes(), counts()",
    "rollback; begin read write; alter role reader set work_mem = '1GB'; commit",
    "commit",
    "select counts() as n",
]


@pytest.fixture(scope="module", autouse=True)
def _functions(site):
    site.execute(SET_UP)


def test_in_the_sandbox(site):
    with site.session() as session:
        for sql in WRITES:
            for plan in (
                Plan((Table("certify__a", sql),)),
                Plan((Table("certify__a", "select 1", setup=(sql,)),)),
                Plan((Table("certify__a", "select 1", setup=(f"create temp table t as {sql}",)),)),
                Plan(probes=(Probe(sql),)),
            ):
                with suppress(QueryError, Inconclusive):
                    session.run(plan)
            assert site.execute(TRACES) == 0, sql
        alive = Probe("select 1 as n")
        assert isinstance(session.run(Plan(probes=(alive,)))[alive], Answer)


def test_while_dbt_compiles(site, tmp_path):
    def asks(sql):
        return f'{{% if execute %}} select {{{{ run_query("{sql}")[0][0] }}}} {{% endif %}}'

    files = {f"models/m{at}.sql": asks(sql) for at, sql in enumerate(WRITES)} | {
        "models/reads.sql": asks("select length('100%') + count(*) from log;"),
        "dbt_project.yml": "{name: shop, profile: shop}",
        "profiles.yml": yaml.safe_dump({"shop": {"outputs": {"default": site.output}}}),
    }
    settings = Settings(project_dir=write(tmp_path, files))
    with site.warehouse() as warehouse, open_working_tree(settings) as workspace:
        project = workspace.compile(
            workspace.project.models, warehouse.compile_output(assignment())
        )
    assert project.compiled["model.shop.reads"].strip() == "select 4"
    assert "read-only transaction" in project.compile_failures["model.shop.m0"].message
    assert site.execute(TRACES) == 0


def test_a_setting_holds_for_its_own_table_and_lifts_no_guard(site):
    shown = "current_setting('timezone') as zone, current_setting('statement_timeout') as limit"
    setup = ("set time zone 'Asia/Tokyo'", "set statement_timeout = 0")
    table = Table("certify__a", f"select {shown}", setup=setup)
    changes = Probe("select set_config('timezone', 'UTC', false)")
    inside, after = Probe("table certify__a"), Probe(f"select {shown}")
    with site.session() as session:
        answers = session.run(Plan((table,), (inside, changes, after)))
    assert answers[inside].row == {"zone": "Asia/Tokyo", "limit": "15min"}
    assert answers[after].row == {"zone": "Pacific/Auckland", "limit": "15min"}
