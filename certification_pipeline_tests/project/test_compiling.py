"""One project with each thing that the sandbox needs from dbt, and what `dbt build` makes of it."""

import json
import os
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

import duckdb
import pytest

from certification_pipeline.project.nodes import Relation
from certification_pipeline.project.workspace import open_working_tree
from certification_pipeline.settings import Settings
from certification_pipeline_tests.projects import read_only
from certification_pipeline_tests.support import dbt, write

TODAY = datetime.now(UTC).date()
SALT = "pepper-and-o'salt"
FILES = {
    "dbt_project.yml": """\
name: p
profile: p
flags: {warn_error_options: {error: [LogTestResult]}}
vars: {factor: 2, start: '2000-01-01'}
seeds: {p: {rates: {+column_types: {rate: "decimal(9, 4)", code: varchar}, +delimiter: ";"}}}
""",
    "profiles.yml": "p: {target: prod, outputs: {prod: {type: duckdb, path: prod.duckdb}}}",
    "certification.yml": """\
certification:
  applies_to: ["models/**"]
  dbt: {vars: {start: "{window_start}"}}
  overrides: [{models: wide, sandbox: {partitions_to_test: 30}}]
""",
    "seeds/rates.csv": (
        "\ufeffid;rate;code;share;day;at;live;No. of it\r\n"
        "1;0.0125;007;1.50;2026-01-31;2026-01-31 10:00:00;true;it's \\ {{ x }}\r\n"
        '2;;;2;;;FALSE;"a;\'); --"\r\n'
        "3;1;null;;2026-02-01;;;\r\n"
    ),
    "seeds/nothing.csv": "a,b\n",
    "models/hidden.sql": "{{ config(materialized='ephemeral') }} select id from {{ ref('rates') }}",
    "models/fees.sql": """\
{{ config(materialized='incremental', full_refresh=false, sql_header='set variable h = 1;') }}
select id, id * {{ var('factor') }} as fee, '{{ env_var("AREA", "n") }}' as area
from {{ ref('hidden') }}
{% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}
""",
    "models/half_broken.sql": """\
{{ config(materialized='incremental') }}
select 1 as id {% if is_incremental() %} {{ no_such_macro() }} {% endif %}
""",
    "models/events.sql": """\
{{ config(event_time='day') }}
select current_date - range::int as day from range(6)
""",
    "models/batched.sql": f"""\
{{{{ config(materialized='incremental', incremental_strategy='microbatch', event_time='day',
    batch_size='day', begin='{TODAY - timedelta(3)}') }}}}
select day from {{{{ ref('events') }}}}
""",
    "models/hooked.sql": """\
{{ config(
    materialized='table',
    pre_hook=["set variable n = {{ count_rates() }}", before_begin("set variable first = 1")],
    post_hook=["delete from {{ this }} where id = 2", "{{ write_a_table() }}"],
) }}
select id from {{ ref('rates') }}
""",
    "models/flagged.sql": """\
select '{{ flags.WHICH }} {{ flags.FULL_REFRESH }} {{ should_full_refresh() }}' as how
{% if flags.WHICH == 'build' %} from {{ ref('events') }} {% endif %} limit 1
""",
    "models/hashed.sql": """select md5('{{ env_var("SALT") | replace("'", "''") }}') as h""",
    "models/wide.sql": "select date '{{ var('start') }}' as day",
    "models/narrow.sql": "select date '{{ var('start') }}' as day",
    "models/via_source.sql": "select id from {{ source('own', 'loaded') }}",
    "models/reads_a_seed.sql": "select 1 as id -- {{ source('own', 'rates') }}",
    "models/circular.sql": "select 1 as id -- {{ source('own', 'circular') }}",
    "models/prices_v1.sql": "select id, rate from {{ ref('rates') }}",
    "models/prices_v2.sql": "select id, rate * 2 as rate from {{ ref('rates') }}",
    "macros/tools.sql": """\
{% macro count_rates() %}{% if execute -%}
    {{ run_query('select count(*) from main.rates')[0][0] }}
{%- endif %}{% endmacro %}
{% macro write_a_table() %}{% do run_query('create or replace table log(a int)') %}{% endmacro %}
{% test lists_columns(model) %}
    select 1 where false
    -- {{ adapter.get_columns_in_relation(model) | map(attribute='name') | join }}
    -- {{ get_columns_in_relation(model) | length }} {{ load_relation(model) is not none }}
{% endtest %}
{% test counts(model) %}select {{ count_rates() }} where false{% endtest %}
{% test writes(model) %}{{ write_a_table() }} select 1 where false{% endtest %}
""",
    "tests/fixtures/two_rates.csv": "id,rate\n1,0.5\n2,\n",
    "models/_models.yml": """\
sources:
  - {name: own, schema: main, tables: [{name: loaded}, {name: rates}, {name: circular}]}
models:
  - name: via_source
    config: {meta: {grain: '"No. of, client", "a ""b"" (c)", id'}}
    data_tests: [lists_columns, counts, writes]
    columns:
      - name: id
        data_tests: [{relationships: {arguments: {to: ref('fees'), field: id}}}]
  - name: wide
    columns:
      - name: day
        data_tests: [{not_null: {config: {where: "day >= '{{ var('start') }}'"}}}]
  - {name: prices, latest_version: 2, versions: [{v: 1}, {v: 2}]}
unit_tests:
  - name: only_new_rows
    model: fees
    overrides: {macros: {is_incremental: true}, vars: {factor: 10}, env_vars: {AREA: south}}
    given:
      - {input: ref('hidden'), format: sql, rows: "select 1 as id union all select 2"}
      - {input: this, rows: [{id: 1}]}
    expect: {rows: [{FEE: 20, area: south}]}
  - name: no_rows
    model: via_source
    given: [{input: "source('own', 'loaded')", rows: []}]
    expect: {rows: []}
  - name: as_a_query
    model: via_source
    given: [{input: "source('own', 'loaded')", format: csv, rows: "id\\n4"}]
    expect: {format: sql, rows: select 5 as id}
  - name: misspelt
    model: via_source
    given: [{input: "source('own', 'loaded')", rows: [{di: 1}]}]
    expect: {rows: []}
  - name: same_rate
    model: prices
    given: [{input: ref('rates'), format: csv, fixture: two_rates}]
    expect: {rows: [{id: 1, rate: 0.5}, {id: 2, rate: null}]}
""",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = write(tmp_path_factory.mktemp("compiling"), FILES)
    with duckdb.connect(folder / "prod.duckdb") as production:
        production.execute("create table loaded as select 1 id")
        production.execute("create table fees as select 1 id, 2 fee, 'n' area")
    with patch.dict(os.environ, SALT=SALT):
        dbt(folder, "build", check=False)
        yield folder


@pytest.fixture(scope="module")
def workspace(folder):
    with open_working_tree(Settings(project_dir=folder)) as workspace:
        yield workspace


@pytest.fixture(scope="module")
def project(workspace):
    project = workspace.compile(workspace.project.nodes, read_only(workspace))
    return workspace.compile_tests(project, project.models.values(), {}, read_only(workspace))


@pytest.fixture
def ask(folder):
    def ask(sql):
        with duckdb.connect(folder / "prod.duckdb", read_only=True) as production:
            return production.execute(sql).fetchall()

    return ask


def named(mapping, name):
    (value,) = (value for key, value in mapping.items() if name in key)
    return value


@pytest.mark.parametrize(
    "key", ["seed.p.rates", "seed.p.nothing", "model.p.batched", "model.p.flagged", "model.p.fees"]
)
def test_the_query_gives_the_table_that_dbt_built(project, ask, key):
    sql, table = project.compiled[key], project.nodes[key].relation
    assert set(ask(sql)) == set(ask(f"from {table}"))
    assert [row[:2] for row in ask(f"describe {sql}")] == [
        row[:2] for row in ask(f"describe {table}")
    ]


def test_a_seed_is_compiled_only_when_it_is_named(workspace):
    assert set(workspace.compile(["model.p.fees"]).compiled) == {"model.p.fees", "model.p.hidden"}


def test_both_forms_of_an_incremental_model_are_compiled(project, ask):
    assert ask(project.incremental["model.p.fees"]) == []
    assert len(ask(project.incremental["model.p.batched"])) == 2
    assert "model.p.half_broken" in project.compiled
    assert project.incremental_failures["model.p.half_broken"].kind == "own_code"


def test_hooks_are_rendered_in_their_order_and_none_writes(project):
    hooks = project.hooks["model.p.hooked"]
    assert [hook.sql for hook in hooks.pre] == ["set variable first = 1", "set variable n = 3"]
    assert [hook.sql for hook in hooks.post] == [
        'delete from "prod"."main"."hooked" where id = 2',
        None,
    ]
    assert project.hooks["model.p.fees"].header.sql == "set variable h = 1;"


def test_a_source_that_the_project_builds_has_that_parent_unless_it_makes_a_cycle(project):
    assert "model.p.reads_a_seed" in project.descendants(["seed.p.rates"])
    assert project.ancestors(["model.p.circular"]) == {"source.p.own.circular"}


def test_a_model_has_the_tests_that_read_it_from_elsewhere(project):
    fees = project.models["model.p.fees"]
    assert [(test.generic, test.attached_to) for test in fees.tests] == [
        ("relationships", "model.p.via_source")
    ]
    assert fees.own_tests == ()


def test_tests_see_the_given_columns_with_no_connection(workspace, project):
    model = project.models["model.p.via_source"]
    columns = {model.relation: [("new", "INTEGER"), ("er", "DATE")]}
    again = workspace.compile_tests(project, [model], columns)
    assert named(again.compiled, "lists_columns").split()[-4:] == ["newer", "--", "2", "True"]
    assert named(again.inspected, "lists_columns") == {Relation("prod", "main", "via_source")}
    assert named(again.compile_failures, "counts").kind == "needs_connection"
    assert not any("lists_columns" in key for key in again.queried)


def test_a_test_that_queries_or_writes_while_it_compiles_is_known(project):
    assert any(".counts_" in key for key in project.queried)
    assert named(project.compile_failures, "writes").kind == "writes"


def test_unit_tests_get_the_verdict_that_dbt_gives(project, ask, folder):
    def status(test):
        if not hasattr(test, "sql"):
            return {"own_code": "error"}[test.kind]
        columns = ", ".join(test.columns or "*")
        actual, expected = (
            set(ask(f"select {columns} from ({sql})")) for sql in (test.sql, test.expected_sql)
        )
        return "pass" if actual == expected else "fail"

    results = json.loads((folder / "target/run_results.json").read_text())["results"]
    ours = {key: status(test) for key, test in project.unit_tests.items()}
    assert sorted(ours.values()) == ["error", "fail", "fail", "pass", "pass", "pass"]
    for result in results:  # dbt skips the rest of a model's tests once one has failed
        if result["unique_id"] in ours:
            assert result["status"] in (ours[result["unique_id"]], "skipped")


def test_window_start_follows_a_models_overrides(project, ask):
    assert ask(project.compiled["model.p.narrow"]) == [(TODAY - timedelta(6),)]
    assert ask(project.compiled["model.p.wide"]) == [(TODAY - timedelta(29),)]
    assert str(TODAY - timedelta(29)) in named(project.compiled, "not_null_wide")


def test_the_projects_flags_say_that_a_warning_fails(project):
    assert project.flags.warning_fails_test


def test_a_value_from_the_environment_is_masked(project):
    assert project.mask(project.compiled["model.p.hashed"]) == "select md5('***') as h"


def test_quoted_names_are_read_whole(project):
    assert project.models["model.p.via_source"].grain == ("No. of, client", 'a "b" (c)', "id")
