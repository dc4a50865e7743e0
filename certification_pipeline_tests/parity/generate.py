"""A dbt project of small models that share only their inputs, each made of some traits."""

import json
import random
from functools import reduce
from pathlib import Path

import yaml

TRAITS = yaml.safe_load(Path(__file__).with_name("traits.yml").read_text())
TRIALS = TRAITS.pop("trials")
FLAGS = (
    {},
    {"warn_error": True},
    {"warn_error_options": {"error": "all", "warn": ["LogTestResult"]}},
    {"warn_error_options": {"error": ["LogTestResult"], "silence": ["JinjaLogWarning"]}},
)
TYPES = {
    "id": "int",
    "qty": "int",
    "price": "decimal(9, 2)",
    "day": "date",
    "status": "varchar",
    "note": "varchar",
}
_ORDERS = f"'seeds/orders.csv', types={TYPES}"
BASE = {
    "head": "",
    "select": {name: name for name in TYPES},
    "tail": "",
    "config": {"on_schema_change": "fail"},
    "columns": {name: {"data_type": kind} for name, kind in TYPES.items()}
    | {"id": {"data_type": "int", "data_tests": ["unique", "not_null"]}},
    "entry": {},
    "files": {},
}
SHARED = {
    ".gitignore": "*.duckdb\ntarget\nlogs\n.user.yml\n",
    "profiles.yml": "parity: {outputs: {default: {type: duckdb, path: prod.duckdb}}}",
    "certification.yml": "certification: {applies_to: [models/trials/**]}",
    "seeds/orders.csv": (
        "id,qty,price,day,status,note\n"
        "1,1,1.25,2026-01-01,open,a\n2,3,2.50,2026-01-02,open,\n3,2,9.99,2026-01-03,open,\n"
    ),
    "models/stg_orders.sql": "{{ config(materialized='table') }} from {{ ref('orders') }}",
    "models/stg_view.sql": "from {{ ref('orders') }}",
    "models/stg_versions_v1.sql": "from {{ ref('orders') }}",
    "models/shared.yml": """{
        sources: [{name: raw, schema: main, tables: [{name: loaded}]}],
        models: [{name: stg_versions, versions: [{v: 1}]}]}""",
    "macros/shared.sql": """
        {% macro one() %}1{% endmacro %}
        {% macro get_incremental_nothing_new_sql(given) %}select 1{% endmacro %}
        {% materialization copied, default %}
            {% call statement('main') %}create or replace table {{ this }} as {{ sql }}{% endcall %}
            {% do adapter.commit() %}{{ return({'relations': [this.incorporate(type='table')]}) }}
        {% endmaterialization %}
        {% test all_filled(model) %}
            from {{ model }} where false {% for column in adapter.get_columns_in_relation(model) %}
            or {{ column.name }} is null {% endfor %}
        {% endtest %}
        {% test has_column(model, name) %}
            {% set names = adapter.get_columns_in_relation(model) | map(attribute='name') %}
            select 1 where {{ name not in names }}
        {% endtest %}""",
}


def shared_files(seed):
    project = {
        "name": "parity",
        "profile": "parity",
        "flags": FLAGS[seed % len(FLAGS)],
        "on-run-start": f"create table if not exists loaded as from read_csv({_ORDERS})",
        "seeds": {"+column_types": TYPES},
    }
    return SHARED | {"dbt_project.yml": yaml.safe_dump(project)}


def model_files(seed, trials):
    """Each model is named for its traits."""
    chance, files = random.Random(seed), {}
    for trial in trials:
        chosen = [chance.choice(sorted(group.items())) for group in TRAITS.values()]
        name = "_".join([trial, "", *(key for key, _ in chosen)])
        model = reduce(_merged, [*(trait for _, trait in chosen), TRIALS[trial]], BASE)
        text = json.dumps(model, default=str).replace("$$", "\\u0024" * 2).replace("$", name)
        files |= _files(name, json.loads(text.replace("@", model["parent"].replace("$", name))))
    return files


def _files(name, model):
    selected = ", ".join(f"{sql} as {column}" for column, sql in model["select"].items())
    sql = f"""{model["head"]}
        select {selected} from {{{{ {model["parent"]} }}}} where true
        {{% if is_incremental() %}} and id > (select max(id) from {{{{ this }}}}) {{% endif %}}
        {model["tail"]}"""
    columns = [{"name": column} | entry for column, entry in model["columns"].items()]
    properties = {"models": [{"name": name, "config": model["config"], "columns": columns}]}
    properties["models"][0] |= model["entry"]
    if unit := model.get("unit"):
        whole = {"overrides": {"macros": {"is_incremental": False}}}
        properties["unit_tests"] = [_merged({"name": f"u_{name}", "model": name} | whole, unit)]
    return model["files"] | {
        f"models/trials/{name}.sql": sql,
        f"models/trials/{name}.yml": yaml.safe_dump(properties, sort_keys=False),
    }


def _merged(old, new):
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: _merged(old.get(key), value) for key, value in new.items()}
