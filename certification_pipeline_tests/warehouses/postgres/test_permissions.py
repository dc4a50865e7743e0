"""Who may run the sandbox, as a real server decides it."""

from itertools import count

import pytest

from certification_pipeline.warehouses.base import Plan, Probe, WrongIdentity
from certification_pipeline_tests.ledger.postgres import running_postgres
from certification_pipeline_tests.warehouses import sites
from certification_pipeline_tests.warehouses.bigquery.tools import inconclusive
from certification_pipeline_tests.warehouses.sites import SCHEMA, assignment

_numbers = count()


@pytest.fixture
def role(site, fees):
    """A new member of `reader`."""
    name = f"role_{next(_numbers)}"
    site.execute(f"create role {name} login noinherit in role reader", "certify")
    return name


def answer(warehouse, sql):
    with warehouse.session(assignment()) as session:
        return session.run(Plan(probes=(Probe(sql),)))[Probe(sql)]


@pytest.mark.parametrize(
    ("grant", "words"),
    [
        ("alter role {role} superuser", "is a superuser"),
        ("alter role {role} createrole", "has CREATEROLE"),
        ("alter role {role} replication", "has REPLICATION"),
        ("grant builder to {role}", "through builder"),
        ("grant pg_write_all_data to {role}", "through pg_write_all_data"),
        ("grant pg_execute_server_program to {role}", "can write files"),
        ("grant create on schema public to {role}", "holds CREATE on schema public"),
        ("grant truncate on {fees} to {role}", "holds TRUNCATE on certify_suite.fees"),
        ("grant update (id) on {fees} to {role}", "holds UPDATE on certify_suite.fees"),
        ("grant delete on {fees} to public", "holds DELETE"),
        ("create sequence s; grant usage on s to {role}", "holds USAGE on public.s"),
        ("alter table {fees} owner to {role}; revoke all on {fees} from {role}", "owns table"),
    ],
)
def test_a_role_that_can_write_is_refused_whatever_role_it_takes(site, fees, role, grant, words):
    site.execute(grant.format(role=role, fees=fees), "certify")
    with inconclusive("writable_identity", words), site.warehouse(user=role, role="reader"):
        pass


def test_an_extensions_grant_in_a_schema_out_of_reach_is_no_way_to_write(site):
    site.execute(
        "create schema cron; create table cron.runs (); grant all on cron.runs to public", "certify"
    )
    with site.warehouse() as warehouse:
        assert answer(warehouse, "table cron.runs").code == "access_denied"


def test_the_profiles_role_and_search_path_hold(site, fees, role):
    with site.warehouse(user=role, role="reader", search_path=f"public, {SCHEMA}") as warehouse:
        found = answer(warehouse, "select count(*) as n, current_user::text as who from fees")
    assert found.row == {"n": 20, "who": "reader"}


@pytest.mark.parametrize(
    ("changes", "code", "words"),
    [
        ({"user": "nobody"}, "not_authenticated", '"nobody" does not exist'),
        ({"role": "builder"}, "access_denied", "builder"),
        ({"dbname": "other"}, "database_missing", '"other"'),
        ({"port": 1}, "connection_lost", ":1"),
        ({"sslmode": "sometimes"}, "connection_lost", "sslmode"),
    ],
)
def test_a_profile_that_cannot_connect_says_why(site, changes, code, words):
    with inconclusive(code, words), site.warehouse(**changes):
        pass


def test_the_printed_grants_make_a_role_that_reads_tables_built_later(site, fees):
    with pytest.raises(WrongIdentity) as refused, site.warehouse(user="builder"):
        pass
    site.execute(refused.value.remedy.partition("\n")[2], "certify")
    site.load("later", "SELECT 7 AS n")
    with site.warehouse(user="certify_reader") as warehouse:
        assert answer(warehouse, f"select n from {SCHEMA}.later, {fees} limit 1").row == {"n": 7}


def test_a_table_that_may_not_be_read_is_not_called_missing(site, fees):
    site.execute(f"revoke select on {fees} from reader")
    with site.session() as session, inconclusive("access_denied", "may not read"):
        session.columns(site.relation("fees"))


def test_rows_that_a_policy_hides_are_not_taken_for_all(site, fees):
    site.execute(f"alter table {fees} enable row level security")
    with site.warehouse() as warehouse:
        assert "BYPASSRLS" in answer(warehouse, f"select count(*) from {fees}").reason


def test_a_hot_standby_is_refused():
    with running_postgres() as server:
        site = sites.Postgres(server)
        server.restart_as_standby()
        with inconclusive("read_only_server", "hot standby"), site.warehouse():
            pass
