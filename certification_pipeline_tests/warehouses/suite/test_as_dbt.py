"""dbt builds each model twice, and the warehouse must come to the same verdict on its own."""

import json
from contextlib import suppress
from dataclasses import replace

import yaml

from certification_pipeline.project.manifest import load_manifest
from certification_pipeline.warehouses.base import Plan, QueryError, Table
from certification_pipeline_tests.support import dbt, write
from certification_pipeline_tests.warehouses.sites import SCHEMA

ON = ["duckdb", "postgres"]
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
    "aliases": contract("select 'a' as a, 'b' as b, 1 as c", a="string", b="varchar(9)", c="int4"),
    "quoted_keyword": contract('select 1 as "order"', order={"data_type": "int", "quote": True}),
    "check_holds": contract(qty=must("check", "qty > id")),
    "view_ignores_check": contract(qty=must("check", "qty < 0"), config={"materialized": "view"}),
    "model_not_null": contract(
        "select null::int as id", id="int", model=[{"type": "not_null", "columns": ["id"]}]
    ),
    "named_key": contract(model=[{"type": "primary_key", "name": "k", "columns": ["id", "qty"]}]),
    "key_holds": contract(id=must("foreign_key", f"{SCHEMA}.keyed (id)")),
    "index": configured(indexes=[{"columns": ["id"], "unique": True}]),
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
    "keyword": contract('select 1 as "order"', order="int"),
    "check_breaks": contract(qty=must("check", "qty > 5")),
    "check_misspelt": contract(model=[{"type": "check", "expression": "qyt > 0"}]),
    "check_subquery": contract(qty=must("check", "qty in (select 5)")),
    "unique_breaks": contract(qty=must("unique")),
    "key_misspelt": contract(model=[{"type": "unique", "columns": ["di"]}]),
    "custom_breaks": contract(qty=must("custom", "check (qty < 0)")),
    "orphan": contract(qty=must("foreign_key", f"{SCHEMA}.keyed (id)")),
    "target_has_no_key": contract(id=must("foreign_key", f"{SCHEMA}.unkeyed (id)")),
    "index_breaks": configured(indexes=[{"columns": ["qty"], "unique": True}]),
    "index_misspelt": configured(indexes=[{"columns": ["qyt"]}]),
    "materialization": configured(materialized="tabel"),
    "unique_key_misspelt": incremental(unique_key="di"),
    "merge_key_misspelt": incremental("merge", unique_key=["id", "qyt"]),
    "update_misspelt": incremental("merge", unique_key="id", merge_update_columns=["qyt"]),
    "predicate_misspelt": incremental(unique_key="id", incremental_predicates=["qyt > 0"]),
    "other_adapters_strategy": incremental("insert_overwrite"),
    "strategy_misspelt": incremental("merg"),
}
DEPENDS_ON_THE_ADAPTER = {
    "twice_with_no_contract": ("select 1 as id, 2 as id, 1 + 2", {}),
    "struct_order": contract("select {'a': 1, 'b': 'x'} as s", s="struct(b text, a int)"),
    "key_expression": incremental(unique_key="id || qty"),
    "key_with_no_columns": contract(id=must("foreign_key", f"{SCHEMA}.keyed")),
    "other_case": contract("select 1 as ID", id="int"),
    "bare_null": contract("select null as a", a="varchar"),
    "partition_mapping": configured(partition_by={"field": "id"}),
    "smaller": contract(qty="smallint"),
    "other_scale": contract("select 1.25 as a", a="numeric(9, 1)"),
    "too_long": contract("select 'abc'::text as a", a="varchar(2)"),
    "other_elements": contract("select array['a'::text] as a", a="varchar[]"),
    "materialized_view": configured(materialized="materialized_view"),
}
MODELS = SOUND | FAULTY | DEPENDS_ON_THE_ADAPTER


def built_by_dbt(site, folder):
    entries = [{"name": name} | entry for name, (_, entry) in MODELS.items()]
    files = {f"models/{name}.sql": sql for name, (sql, _) in MODELS.items()} | {
        "dbt_project.yml": "name: kinds\nprofile: kinds\nmodels: {+materialized: table}\n",
        "profiles.yml": yaml.safe_dump({"kinds": {"outputs": {"default": site.builder}}}),
        "models/models.yml": yaml.safe_dump({"models": entries}),
        "macros/own.sql": "{% macro get_incremental_own_sql(given) %} select 1 {% endmacro %}",
    }
    write(folder, files)
    statuses = {}
    for selection in ((), ("--select", "config.materialized:incremental")):
        dbt(
            folder,
            "run",
            "--log-level",
            "none",
            "--log-level-file",
            "none",
            *selection,
            check=False,
        )
        results = json.loads((folder / "target/run_results.json").read_text())["results"]
        statuses |= {each["unique_id"].split(".")[-1]: each["status"] for each in results}
    return {name for name, status in statuses.items() if status == "success"}


def test_the_warehouse_refuses_exactly_what_dbt_refuses(site, tmp_path):
    site.execute(f"""
        create table {SCHEMA}.unkeyed as select 1 as id union all select 2;
        create table {SCHEMA}.keyed (id int primary key);
        insert into {SCHEMA}.keyed values (1), (2)""")
    by_dbt = built_by_dbt(site, tmp_path)
    project = load_manifest(tmp_path / "target/manifest.json")
    macros = {macro.name for macro in project.macros.values()}
    built = set()
    with site.session() as session:
        for model in project.models.values():
            table = Table(
                "certify__model", model.raw_sql, constraints=model.constraints, config=model.config
            )
            table = replace(table, contract=model.columns) if model.contract_enforced else table
            with suppress(QueryError):
                if not session.faults(table, session.describe(table), macros):
                    session.run(Plan((table,)))
                    built.add(model.name)
    assert by_dbt - DEPENDS_ON_THE_ADAPTER.keys() == SOUND.keys()
    assert built == by_dbt
