"""One branch with a change of each kind, through the command."""

import json
import shutil

import duckdb
import pytest

from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.support import commit, git, write

PRODUCTION = """
CREATE TABLE raw_fees AS
SELECT id, DATE '2026-10-30' + CAST(id % 4 AS INT) AS day, CAST(10 AS DECIMAL(9, 2)) AS amount,
    'client' || id || '@example.com' AS email FROM range(8) AS t (id);
CREATE TABLE stg_fees AS FROM raw_fees WHERE id < 6;  -- the source has loaded since
CREATE TABLE stg_stale AS FROM stg_fees;
CREATE TABLE stg_wide AS SELECT id FROM raw_fees;
CREATE TABLE snap AS FROM stg_fees;
"""
RAW = "{{ source('raw', 'raw_fees') }}"
MODELS = """
sources: [{name: raw, schema: main, tables: [{name: raw_fees}]}]
exposures:
  - {name: close, type: dashboard, owner: {name: A}, depends_on: ["ref('fct_fees')"]}
models:
  - name: fct_fees
    config: {meta: {grain: [id, day]}}
    columns:
      - {name: id, data_tests: [unique, not_null]}
      - name: fee
        config: {meta: {additivity: additive}}
        data_tests: [{not_null: {config: {severity: error}}}]
      - {name: email, config: {tags: [PII]}, data_tests: [{unique: {config: {enabled: true}}}]}
      - name: day
        data_tests: [{accepted_values: {arguments: {values: ['2026-10-30']}}}, not_null]
  - name: fct_chance
    config: {meta: {grain: id}}
    columns: [{name: fee, config: {meta: {additivity: additive}}}]
  - {name: fct_open, config: {meta: {grain: id}}}
  - name: fct_contract
    config: {contract: {enforced: true}}
    columns: [{name: id, data_type: bigint}]
unit_tests:
  - name: doubles
    model: fct_fees
    given: [{input: "ref('stg_fees')", format: sql, rows: select 1 as id}]
    expect: {format: csv, fixture: doubled}
"""
POLICY = "certification:\n  applies_to: ['models/marts/**']\n  sandbox: {sample_columns: [email]}\n"
NIGHTLY = """{{{{ config(materialized='incremental') }}}} select id from {} where {}
{{% if is_incremental() %}} and id {} (select max(id) from {{{{ this }}}}) {{% endif %}}"""
BASE = {
    "dbt_project.yml": "name: shop\nprofile: shop\nvars: {rate: 1}\n"
    "models: {+materialized: table}\n",
    "profiles.yml": "shop: {target: prod, outputs: {prod: {type: duckdb, path: shop.duckdb}}}",
    ".gitignore": "*.duckdb\n.certify\n",
    "certification.yml": POLICY,
    "macros/fee.sql": "{% macro fee(day) %}amount * 2{% endmacro %}",
    "macros/star.sql": "{% macro star(t) %}{% for c in adapter.get_columns_in_relation(t) %}"
    "{{ c.name }},{% endfor %}{% endmacro %}",
    "seeds/rates.csv": "name,rate\nstandard,1\nlow,2\n",
    "snapshots/snap.sql": "{% snapshot snap %}{{ config(unique_key='id', strategy='check',"
    " check_cols='all') }} select * from {{ ref('stg_fees') }} {% endsnapshot %}",
    "tests/fixtures/doubled.csv": "id\n1\n",
    "models/_models.yml": MODELS,
    "models/stg_fees.sql": f"select * from {RAW}",
    "models/stg_stale.sql": f"select * from {RAW}",
    "models/stg_unbuilt.sql": f"select id, uuid() as token from {RAW}",
    "models/marts/fct_fees.sql": "select id, day, email, {{ fee('day') }} as fee,"
    " now() as loaded_at from {{ ref('stg_fees') }}",
    "models/stg_wide.sql": f"select id from {RAW}",
    "models/marts/fct_star.sql": "select {{ star(ref('stg_wide')) }} from {{ ref('stg_wide') }}",
    "models/marts/fct_var.sql": f"select id, id * {{{{ var('rate') }}}} as n from {RAW}",
    "models/marts/fct_seed.sql": "select * from {{ ref('rates') }}",
    "models/marts/fct_rerouted.sql": "select id from {{ ref('stg_stale') }}",
    "models/marts/fct_shared.sql": "select * from {{ ref('stg_unbuilt') }}",
    "models/marts/fct_chance.sql": f"select id, random() as fee from {RAW}",
    "models/marts/fct_open.sql": f"select id, list_transform([1], lambda x: x)[1] as one,"
    f" query_id as run from {RAW}, (select current_query() as query_id)",
    "models/marts/fct_snapshot.sql": "select id from {{ ref('snap') }}",
    "models/marts/fct_nightly.sql": NIGHTLY.format(RAW, "true", ">"),
    "models/marts/fct_tidied.sql": NIGHTLY.format(RAW, "true", ">"),
    "models/marts/fct_hooked.sql": f"select id from {RAW}",
    "models/marts/fct_contract.sql": f"select id from {RAW}",
    "models/marts/fct_typo.sql": f"select id from {RAW}",
    "models/marts/fct_bad_row.sql": f"select id from {RAW}",
    "models/marts/fct_mended.sql": f"select nothing from {RAW}",
    "models/marts/fct_gone.sql": f"select id from {RAW}",
    "models/marts/fct_untouched.sql": f"select id from {RAW}",
}
COMMENTED = ("shared", "chance", "open")
HEAD = {
    **{
        f"models/marts/fct_{n}.sql": BASE[f"models/marts/fct_{n}.sql"] + " where true"
        for n in COMMENTED
    },
    "dbt_project.yml": BASE["dbt_project.yml"].replace("rate: 1", "rate: 3"),
    "certification.yml": POLICY
    + "  rules: {owner: warning}\n  production: {tolerance: {fee: 5}}\n",
    "macros/fee.sql": "{% macro fee(day) %}amount * if(month({{ day }}) = 11, 3, 2){% endmacro %}",
    "seeds/rates.csv": "name,rate\nstandard,1\nlow,3\n",
    "tests/fixtures/doubled.csv": "id\n2\n",
    "models/_models.yml": MODELS.replace("[unique, not_null]", "[unique]")
    .replace("severity: error", "severity: warn")
    .replace("enabled: true", "enabled: false")
    .replace("tags: [PII]", "tags: []")
    .replace(
        "['2026-10-30']}}}, not_null", "['2026-10-30', x]}}}, {not_null: {config: {where: id > 3}}}"
    ),
    "models/stg_fees.sql": f"select * from {RAW} where id <> 0",
    "models/stg_wide.sql": f"select id, day from {RAW}",
    "models/marts/fct_rerouted.sql": f"select id from {RAW}",
    "models/marts/fct_nightly.sql": NIGHTLY.format(RAW, "true", ">="),
    "models/marts/fct_tidied.sql": NIGHTLY.format(RAW, "id >= 0", ">"),
    "models/marts/fct_hooked.sql": f"{{{{ config(post_hook='call mend()') }}}}select id from {RAW}",
    "models/marts/fct_contract.sql": f"select id, 1 as extra from {RAW}",
    "models/marts/fct_typo.sql": f"select\n  idd from {RAW}",
    "models/marts/fct_bad_row.sql": f"select cast(email as int) as id from {RAW}",
    "models/marts/fct_mended.sql": f"select id from {RAW}",
    "models/marts/fct_gone.sql": None,
    "models/marts/fct_new.sql": f"select id from {RAW}",
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("diff")
    commit(folder, "Start", BASE)
    git(folder, "switch", "--quiet", "--create", "change")
    with duckdb.connect(folder / "shop.duckdb") as production:
        production.execute(PRODUCTION)
    return write(folder, HEAD)


@pytest.fixture(scope="module")
def done(project):
    return invoke("diff", "--base", "main", "--project-dir", project, "--format", "json")


@pytest.fixture(scope="module")
def models(done):
    return {each["name"]: each for each in json.loads(done.stdout)["models"]}


def test_each_kind_of_change_has_its_outcome(done, models):
    assert {name: each.get("reason_code", each["outcome"]) for name, each in models.items()} == {
        "fct_fees": "differs",
        "fct_var": "differs",
        "fct_seed": "differs",
        "fct_star": "differs",  # its macro must see the column that production's parent lacks
        "fct_rerouted": "same",  # production's parent is behind its source
        "fct_shared": "same",  # its parent, which gives random tokens, was built once
        "fct_open": "same",
        "fct_chance": "not_repeatable",
        "fct_snapshot": "only_dbt_builds",
        "fct_nightly": "only_dbt_builds",
        "fct_hooked": "only_dbt_builds",
        "fct_tidied": "same",
        "fct_mended": "base_does_not_build",
        "fct_contract": "failed",
        "fct_typo": "failed",
        "fct_bad_row": "failed",
        "fct_gone": "removed",
        "fct_new": "added",
    }
    assert done.exit_code == 1


def test_the_rows_columns_and_money_that_move(models):
    fees = models["fct_fees"]

    assert fees["key"] == ["id", "day"]
    assert fees["rows"] == {"base": 8, "head": 7, "added": 0, "removed": 1, "changed": 4}
    assert fees["columns"] == [{"name": "fee", "change": "values", "rows": 4}]
    assert fees["totals"] == [
        {"period": "2026-10", "column": "fee", "base": "80.00", "head": "60.00", "closed": False},
        {"period": "2026-11", "column": "fee", "base": "80.00", "head": "120.00", "closed": False},
    ]
    assert fees["exposures"] == ["close"]
    assert (models["fct_var"]["key"], models["fct_var"]["rows"]["changed"]) == (None, 0)


def test_volatile_columns_are_named(models):
    assert models["fct_fees"]["volatile"] == ["loaded_at"]
    assert models["fct_open"]["volatile"] == ["run"]
    assert "other values in fee" in models["fct_chance"]["reason"]


def test_a_failure_is_located_and_no_masked_value_is_shown(done, models):
    assert models["fct_typo"]["reason"].startswith("models/marts/fct_typo.sql:2: ")
    assert "email" in models["fct_fees"]["sample"]["masked"]
    assert "example.com" not in done.stdout


def test_weakened_checks(done):
    weakened = json.loads(done.stdout)["weakened"]

    def of(name):
        return sorted(each["message"] for each in weakened if each["subject"].endswith(name))

    assert of("fct_gone") == ["The model is removed, and so leaves the policy."]
    assert of("fct_fees") == [
        "The expected rows of the unit test doubles are edited.",
        "The rule owner is made a warning.",
        "The test accepted_values(day) is given other arguments.",
        "The test not_null(day) is narrowed by `where: id > 3`.",
        "The test not_null(fee) is made a warning.",
        "The test not_null(id) is removed.",
        "The test unique(email) is disabled.",
        "`production.tolerance` goes from nothing to fee: 5.0.",
    ]


def test_a_refactor_is_proved_on_top_of_a_branch_that_production_does_not_have(project, tmp_path):
    folder = shutil.copytree(project, tmp_path / "stacked")
    reads_the_new_column = "select day from {{ ref('stg_wide') }}"
    commit(folder, "First", {"models/marts/fct_star.sql": reads_the_new_column})
    write(folder, {"models/marts/fct_star.sql": f"{reads_the_new_column} where true"})
    options = ("--base", "HEAD", "--expect-same", "--project-dir", folder)

    done = invoke("diff", "fct_star", "fct_untouched", *options)

    assert done.stdout.startswith("No figure changes: 16 rows in 2 models are identical.\n")
    assert done.exit_code == 0
    assert not (folder / ".git/certify/ledger.db").exists()


def test_an_unknown_base_is_bad_input(project):
    done = invoke("diff", "--base", "nowhere", "--project-dir", project)

    assert (done.exit_code, "nowhere" in done.stderr) == (2, True)


def test_a_policy_that_covers_nothing_proves_nothing(project, tmp_path):
    write(tmp_path, {"policy.yml": "certification: {applies_to: [models/mrats/**]}"})
    options = ("--policy", tmp_path / "policy.yml", "--project-dir", project)

    done = invoke("diff", "--base", "main", "--expect-same", *options)

    assert (done.exit_code, "No model is under applies_to" in done.stderr) == (2, True)
