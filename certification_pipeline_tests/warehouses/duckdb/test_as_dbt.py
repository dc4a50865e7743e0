"""dbt builds each model twice, and the warehouse must come to the same verdict on its own."""

import json
from contextlib import suppress
from dataclasses import replace

import duckdb
import pytest
import yaml

from certification_pipeline.policy.sandbox import SandboxPolicy
from certification_pipeline.project.manifest import load_manifest
from certification_pipeline.project.target import Target
from certification_pipeline.warehouses import open_warehouse
from certification_pipeline.warehouses.base import CANDIDATE, Plan, QueryError, Table
from certification_pipeline_tests.support import dbt, write
from certification_pipeline_tests.warehouses.bigquery.tools import assignment

TWO = "select 1 as id, 5 as qty union all select 2, 5"


def contract(sql=TWO, *, model=(), config=None, **columns):
    """Each column is a type, or its whole entry."""
    given = columns if sql != TWO else {"id": "int", "qty": "int"} | columns
    entries = [
        {"name": name} | (entry if isinstance(entry, dict) else {"data_type": entry})
        for name, entry in given.items()
    ]
    config = {"contract": {"enforced": True}} | (config or {})
    return sql, {"config": config, "columns": entries, "constraints": list(model)}


def must(kind, expression=None):
    return {"data_type": "int", "constraints": [{"type": kind, "expression": expression}]}


def configured(**config):
    return TWO, {"config": config}


def incremental(strategy=None, **config):
    return configured(materialized="incremental", incremental_strategy=strategy, **config)


SOUND = {
    "closing_comment": (f"{TWO} -- done", {}),
    "twice_with_no_contract": ("select 1 as id, 2 as id, 1 + 2", {}),
    "aliases": contract("select 'a' as a, 'b' as b, 1 as c", a="string", b="varchar(9)", c="int4"),
    "struct_order": contract("select {'a': 1, 'b': 'x'} as s", s="struct(b text, a int)"),
    "quoted_keyword": contract('select 1 as "order"', order={"data_type": "int", "quote": True}),
    "check_holds": contract(qty=must("check", "qty > id")),
    "view_ignores_check": contract(qty=must("check", "qty < 0"), config={"materialized": "view"}),
    "model_not_null": contract(
        "select null::int as id", id="int", model=[{"type": "not_null", "columns": ["id"]}]
    ),
    "named_key": contract(model=[{"type": "primary_key", "name": "k", "columns": ["id", "qty"]}]),
    "key_holds": contract(id=must("foreign_key", "main.keyed (id)")),
    "key_with_no_columns": contract(id=must("foreign_key", "keyed")),
    "index": configured(indexes=[{"columns": ["id"], "unique": True}]),
    "key_expression": incremental(unique_key="id || qty"),
    "keys": incremental("merge", unique_key=["id", "qty"], merge_update_columns=["qty"]),
    "predicate": incremental(unique_key="id", incremental_predicates=["qty > 0"]),
    "own_strategy": incremental("own"),
    "key_of_a_table": configured(unique_key="nothing"),
}
FAULTY = {
    "semicolon": (f"{TWO};", {}),
    "twice": contract("select 1 as id, 2 as id", id="int"),
    "unknown_type": contract(qty="number"),
    "narrower": contract(qty="bigint"),
    "other_case": contract("select 1 as ID", id="int"),
    "bare_null": contract("select null as a", a="varchar"),
    "keyword": contract('select 1 as "order"', order="int"),
    "check_breaks": contract(qty=must("check", "qty > 5")),
    "check_misspelt": contract(model=[{"type": "check", "expression": "qyt > 0"}]),
    "check_subquery": contract(qty=must("check", "qty in (select 5)")),
    "unique_breaks": contract(qty=must("unique")),
    "key_misspelt": contract(model=[{"type": "unique", "columns": ["di"]}]),
    "custom_breaks": contract(qty=must("custom", "check (qty < 0)")),
    "orphan": contract(qty=must("foreign_key", "main.keyed (id)")),
    "target_has_no_key": contract(id=must("foreign_key", "main.unkeyed (id)")),
    "index_breaks": configured(indexes=[{"columns": ["qty"], "unique": True}]),
    "index_misspelt": configured(indexes=[{"columns": ["qyt"]}]),
    "partition_mapping": configured(partition_by={"field": "id"}),
    "materialization": configured(materialized="tabel"),
    "unique_key_misspelt": incremental(unique_key="di"),
    "merge_key_misspelt": incremental("merge", unique_key=["id", "qyt"]),
    "update_misspelt": incremental("merge", unique_key="id", merge_update_columns=["qyt"]),
    "predicate_misspelt": incremental(unique_key="id", incremental_predicates=["qyt > 0"]),
    "other_adapters_strategy": incremental("insert_overwrite"),
    "strategy_misspelt": incremental("merg"),
}
MODELS = SOUND | FAULTY
OUTPUT = {"type": "duckdb", "path": "prod.duckdb"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    entries = [{"name": name} | entry for name, (_, entry) in MODELS.items()]
    files = {f"models/{name}.sql": sql for name, (sql, _) in MODELS.items()} | {
        "dbt_project.yml": "name: kinds\nprofile: kinds\nmodels: {+materialized: table}\n",
        "profiles.yml": yaml.safe_dump({"kinds": {"target": "prod", "outputs": {"prod": OUTPUT}}}),
        "models/models.yml": yaml.safe_dump({"models": entries}),
        "macros/own.sql": "{% macro get_incremental_own_sql(given) %} select 1 {% endmacro %}",
    }
    folder = write(tmp_path_factory.mktemp("kinds"), files)
    with duckdb.connect(folder / "prod.duckdb") as connection:
        connection.execute("create table unkeyed as select unnest([1, 2]) as id")
        connection.execute(
            "create table keyed (id int primary key); insert into keyed from unkeyed"
        )
    return folder


@pytest.fixture(scope="module")
def built_by_dbt(folder):
    statuses = {}
    for selection in ("kinds", "config.materialized:incremental"):
        dbt(folder, "run", "--select", selection, check=False)
        results = json.loads((folder / "target/run_results.json").read_text())["results"]
        statuses |= {result["unique_id"]: result["status"] for result in results}
    return {key.rpartition(".")[2] for key, status in statuses.items() if status == "success"}


def test_the_warehouse_refuses_exactly_what_dbt_refuses(folder, built_by_dbt):
    project = load_manifest(folder / "target/manifest.json")
    macros = {macro.name for macro in project.macros.values()}
    warehouse = open_warehouse(Target("kinds", "prod", OUTPUT, folder), SandboxPolicy())
    built = set()
    with warehouse.session(assignment()) as session:
        for model in project.models.values():
            table = Table(
                CANDIDATE, model.raw_sql, constraints=model.constraints, config=model.config
            )
            table = replace(table, contract=model.columns) if model.contract_enforced else table
            with suppress(QueryError):
                if not session.faults(table, session.describe(table), macros):
                    session.run(Plan((table,)))
                    built.add(model.name)
    warehouse.close()
    assert built_by_dbt == set(SOUND)
    assert built == built_by_dbt
