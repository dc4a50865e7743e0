"""Kinds of table, name and type that only PostgreSQL has."""

import pytest

from certification_pipeline.compare import Comparison, Layout, Rows
from certification_pipeline.warehouses.base import Plan, Table
from certification_pipeline_tests.warehouses.sites import SCHEMA, Comparer, assignment

PRODUCTION = f"""
set search_path = {SCHEMA};
create type "Mood" as enum ('glad', 'sad');
create type pair as (a int, b text);
create domain cents as numeric(9, 2) not null;
create table "Source" (
    "Id" int, id int, day date, mood "Mood", moods "Mood"[], fee numeric, price cents, code char(3),
    document jsonb, plain json, pair pair, spot point, span daterange, wait interval, rate real
) partition by range (day);
create table early partition of "Source" for values from (minvalue) to ('2026-01-01');
create table late partition of "Source" default;
insert into "Source"
select n, -n, day, 'glad', '{{sad}}', 1.0 / 3, 1, 'a', '{{"a": 1}}', '[1]', (1, 'x')::pair, '(1,2)',
    '[2026-01-01,)', '1 day', 0.1
from (values (1, date '2025-12-31'), (2, '2026-01-01'), (3, 'infinity')) as rows (n, day);
create view "Shown" as table "Source";
create materialized view "Stored" as table "Source";
"""
CHANGES = {
    "id": "0",
    "mood": "'sad'",
    "moods": "'{glad}'",
    "fee": "fee + 1e-30",
    "document": """'{"a": 2}'""",
    "plain": "'[2]'",
    "pair": "(1, 'y')",
    "spot": "'(2,1)'",
    "wait": "'2 days'",
}


@pytest.fixture(scope="module", autouse=True)
def _production(site):
    site.execute(PRODUCTION)


@pytest.mark.parametrize("name", ["Source", "Shown", "Stored"])
def test_each_is_compared_by_its_values(site, name):
    source = f'{SCHEMA}."{name}"'
    edits = (
        f"update certify__a set {', '.join(map(' = '.join, CHANGES.items()))} where id = -2",
        """update certify__a set fee = fee * 1.000, plain = '[ 1 ]' where id = -1""",
    )
    table = Table("certify__a", f"select * from {source}", edits=edits)
    with site.session() as session:
        before = Rows(source, session.columns(site.relation(name)))
        after = Rows(table.name, session.describe(table))
        layout = Layout(("Id",), "day", additive=("fee", "rate"))
        comparison = Comparison(before, after, layout, site.dialect, sample_rows=1, digests=True)
        found = comparison.read(session.run(Plan((table,), comparison.probes)))

    assert (found.retyped_columns, list(found.slices)) == ((), ["2026-01-01"])
    assert (found.rows.total, list(found.rows.columns)) == (1, list(CHANGES))
    assert found.changed_digests == sorted(CHANGES)
    assert found.sample[0].after["mood"] == "sad"


def test_a_digest_does_not_depend_on_the_databases_encoding(site):
    def digests(database):
        with (
            site.warehouse(dbname=database) as warehouse,
            warehouse.session(assignment()) as opened,
        ):
            return Comparer(opened, site.dialect).digests("select 'Zoë'::text as name")

    site.execute("create database latin encoding latin1 locale 'C' template template0", "certify")
    with site.server.connect("latin") as latin:
        latin.execute("revoke create on schema public from public")
    assert digests("latin") == digests(site.database)
