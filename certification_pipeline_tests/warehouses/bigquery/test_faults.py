"""Contracts and configs, against the adapter's macros and BigQuery's documented DDL."""

import pytest

from certification_pipeline.project.nodes import Column, Constraint, Relation
from certification_pipeline.warehouses.base import QueryError
from certification_pipeline_tests.warehouses.bigquery.tools import (
    FEES,
    PASSES,
    candidate,
    inconclusive,
    plan_of,
    run,
    session,
)

SQL = "SELECT 1 AS id, CURRENT_DATE() AS day, CURRENT_TIMESTAMP() AS seen, 1.5 AS rate"
DAILY = {"field": "day", "granularity": "day"}
RANGE = {"start": 0, "end": 9, "interval": 1}


def faults(server, table):
    with session(server) as opened:
        found = opened.faults(table, opened.describe(table))
    assert server.jobs == []
    return [fault.key for fault in found]


@pytest.mark.parametrize(
    ("config", "key"),
    [
        ({"partition_by": DAILY, "cluster_by": "id, seen", "unique_key": ["id", "day"]}, None),
        ({"partition_by": {"field": "date(seen)"}}, None),
        (
            {"partition_by": {"field": "seen", "data_type": "TIMESTAMP", "granularity": "hour"}},
            None,
        ),
        ({"partition_by": {"field": "id", "data_type": "int64", "range": RANGE}}, None),
        ({"incremental_strategy": "microbatch", "batch_size": "day", "partition_by": DAILY}, None),
        ({"incremental_predicates": ["DBT_INTERNAL_DEST.day > '2026-01-01'"]}, None),
        ({"materialized": "view", "partition_by": "day", "unique_key": "nothing"}, None),
        ({"partition_by": "day"}, "partition_by"),
        ({"partition_by": {"field": "dya"}}, "partition_by"),
        ({"partition_by": {"field": "seen"}}, "partition_by"),
        ({"partition_by": {"field": "day", "granularity": "hour"}}, "partition_by"),
        ({"partition_by": {"field": "id", "data_type": "int64"}}, "partition_by"),
        ({"partition_by": DAILY | {"copy_partitions": True}}, "partition_by"),
        ({"cluster_by": ["di"]}, "cluster_by"),
        ({"cluster_by": ["rate"]}, "cluster_by"),
        ({"cluster_by": ["id", "day", "seen", "id", "day"]}, "cluster_by"),
        ({"unique_key": "di"}, "unique_key"),
        ({"unique_key": "id, day"}, "unique_key"),
        ({"incremental_predicates": ["day > '2026-01-01'"]}, "incremental_predicates"),
        ({"incremental_strategy": "delete+insert"}, "incremental_strategy"),
        ({"incremental_strategy": "insert_overwrite"}, "incremental_strategy"),
        (
            {"incremental_strategy": "microbatch", "batch_size": "month", "partition_by": DAILY},
            "partition_by",
        ),
        ({"materialized": "tabel"}, "materialized"),
    ],
)
def test_a_config_is_checked_for_free(server, config, key):
    table = candidate(SQL, config={"materialized": "incremental"} | config)
    assert faults(server, table) == ([key] if key else [])


@pytest.mark.parametrize("sql", ["SELECT 1 AS id, 2 AS ID", "SELECT 1 AS id, 1 + 2"])
def test_a_table_takes_no_column_twice_and_none_without_a_name(server, sql):
    assert faults(server, candidate(sql)) == ["columns"]
    with pytest.raises(QueryError):
        run(server, plan_of(sql, (PASSES,)))


def test_a_contracts_names_and_aliases_are_written_as_dbt_writes_them(server):
    def contracted(alias_types=True, **column):
        config = {"contract": {"alias_types": alias_types}}
        contract = (Column("order", data_type="text", **column),)
        return faults(server, candidate("SELECT 'a' AS `order`", contract, config=config))

    assert contracted(quoted=True) == []
    assert contracted(quoted=False) == contracted(False, quoted=True) == ["contract"]


def test_a_json_column_may_be_required(server):
    contract = Column("id", data_type="int64"), Column("body", data_type="json")
    required = (Constraint("not_null", ("body",), on_column=True),)
    plan = plan_of("SELECT 1 AS id, JSON '1' AS body", (PASSES,), contract, constraints=required)
    assert run(server, plan)[PASSES].row["n"] == 0


def test_the_incremental_form_may_read_dbts_own_variable(server):
    sql = f"SELECT * FROM ({SQL}) WHERE day > _dbt_max_partition"
    assert faults(server, candidate(sql, config={"partition_by": DAILY})) == []


def test_a_missing_table_is_no_wrong_location(server):
    with session(server) as opened:
        with pytest.raises(QueryError, match="was not found in location EU"):
            opened.describe(candidate("SELECT * FROM `acme-prod`.marts.unbuilt"))
        with inconclusive("wrong_location"):
            opened.describe(candidate("SELECT * FROM `acme-prod`.elsewhere.fees"))


def test_a_tables_last_change_is_free(server):
    modified = server.storage.tables[str(FEES)].modified
    with session(server) as opened:
        assert abs(opened.built_at(FEES) - modified).total_seconds() < 0.001
        assert opened.built_at(Relation("acme-prod", "marts", "unbuilt")) is None
