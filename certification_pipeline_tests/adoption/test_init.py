import shutil

import pytest

from certification_pipeline.adoption import conventions, survey
from certification_pipeline.policy import load_policy
from certification_pipeline.project.git import Repository
from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Model, Relation
from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.support import commit, dbt, git

LEGACY = {
    ".gitignore": "*.duckdb\ntarget\nlogs\n.user.yml\ndbt_packages\npackage-lock.yml\n",
    "dbt_project.yml": """
name: shop
profile: shop
vars:
  test_start_date: '2000-01-01'
  history_start: "2000-01-01"
""",
    "packages.yml": "packages: [{local: vendor}]",
    "vendor/dbt_project.yml": "name: vendor",
    "vendor/models/mart/dim_theirs.sql": "select 1 as theirs_id",
    "profiles.yml": """
shop:
  target: dev
  outputs:
    dev: {type: duckdb, path: dev.duckdb}
    prod: {type: duckdb, path: prod.duckdb}
""",
    "tests/generic/own.sql": """
{% test recent_unique(model, column_name) %}
select {{ column_name }} from {{ model }} group by 1 having count(*) > 1{% endtest %}
{% test windowed_unique(model, column_name) %}
select {{ column_name }} from {{ model }} where current_date >= '{{ var("test_start_date") }}'
group by 1 having count(*) > 1{% endtest %}
{% test recent_not_null(model, column_name) %}
select * from {{ model }} where {{ column_name }} is null{% endtest %}
{% test old_not_null(model, column_name) %}select * from {{ model }}
where {{ column_name }} is null and current_date < '{{ var("history_start") }}'{% endtest %}
{% test not_null_proportion(model, column_name) %}select * from {{ model }} where false{% endtest %}
""",
    "models/staging/stg_shops.sql": "select 1 as shop_id",
    "models/mart/orders.sql": "select * from {{ ref('stg_shops') }} -- {{ var('history_start') }}",
    "models/mart/orders.yml": "models: [{name: orders, columns: [{name: shop_id}]}]",
    "models/mart/retail/dim_shop.sql": "select shop_id from {{ ref('stg_shops') }}",
    "models/mart/schema.yml": """
models:
  - name: dim_shop
    config:
      contract: {enforced: true}
      meta: {grain: shop_id}
    columns:
      - name: shop_id
        description: The shop's number.
        data_type: integer
        data_tests:
          [recent_unique, windowed_unique, recent_not_null, old_not_null, not_null_proportion]
""",
}


def test_from_a_legacy_project_to_a_first_certificate(tmp_path):
    commit(tmp_path, "Start", LEGACY)
    git(tmp_path, "branch", "--move", "master")
    commit(tmp_path, "Read UTF-8 (#12)", {"README.md": "a"})
    baseline = commit(tmp_path, "Use SHA-256 (#13)", {"README.md": "b"})

    done = invoke("init", "--project-dir", tmp_path)

    assert done.exit_code == 0
    assert "dim_shop  lacks owner\n  orders    lacks " in done.stdout
    file = tmp_path / "certification.yml"
    policy = load_policy(file)
    assert (policy.applies_to, policy.branch) == (("models/mart/**", "!dbt_packages/**"), "master")
    assert (policy.traceability.ticket_pattern, policy.dbt.target) == (r"#\d+", "prod")
    assert policy.traceability.baseline == baseline
    assert (policy.production.database, policy.triage.agent) == ("prod.duckdb", False)
    assert "dim_theirs" not in done.stdout and "`triage.agent: true`" in done.stdout
    assert policy.static.test_aliases == {
        "unique_combination_of_columns": ("recent_unique",),
        "not_null": ("recent_not_null",),
    }
    assert policy.dbt.vars == {"test_start_date": "{window_start}"}
    assert "`history_start`, which stands at a fixed date" in done.stdout
    assert "`windowed_unique` may select no row" in done.stdout
    assert policy.rules == {"foreign_key_tests": "warning"}
    assert "no model meets it yet: `foreign_key_tests`" in done.stdout

    owned = LEGACY["models/mart/schema.yml"].replace("{grain:", "{owner: retail, grain:")
    commit(tmp_path, "Own the shops (#14)", {"models/mart/schema.yml": owned})
    shutil.copytree(tmp_path / "vendor", tmp_path / "dbt_packages/vendor")  # as `dbt deps` would
    dbt(tmp_path, "run", "--target", "prod")
    done = invoke("run", "dim_shop", "--project-dir", tmp_path)
    assert done.stdout.startswith("certified"), done

    manifest = tmp_path / "target/manifest.json"
    done = invoke("init", "--project-dir", tmp_path, "--manifest", manifest)
    assert "left as it is" in done.stdout and "dim_shop  ready" in done.stdout
    assert git(tmp_path, "status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("paths", "covered"),
    [
        (["models/a/marts/x.sql", "models/b/Marts/c/y.sql", "models/a/stg.sql"], 2),
        (["models/core/fct_a.sql", "models/core/more/dim_b.sql", "models/stg/c.sql"], 2),
        (["models/[old] core/fct_a.sql", "models/o core/b.sql"], 1),
        (["transform/a.sql", "transform/b/c.sql"], 2),
    ],
)
def test_the_marts_are_found(paths, covered):
    names = {path: path.rpartition("/")[2].removesuffix(".sql") for path in paths}
    nodes = {p: Model(p, n, Relation(None, None, n), "shop", p) for p, n in names.items()}
    project = Project("shop", "duckdb", nodes)
    assert {model.path for model in project.under(survey.marts(project))} == set(paths[:covered])


@pytest.mark.parametrize(
    ("names", "allowed"),
    [
        (["fct_a", "dim_b", "orders"], None),
        (["fact_a", "fact_b", "dim_c"], ("fct_", "dim_", "rpt_", "fact_")),
        (["customers", "orders", "order_items", "order_lines"], ()),
    ],
)
def test_the_naming_rule_is_fitted_to_what_most_names_do(names, allowed):
    models = [
        Model(name, name, Relation(None, None, name), path_in_package=f"models/marts/{name}.sql")
        for name in names
    ]
    assert conventions.prefixes(models).get("marts") == allowed


@pytest.mark.parametrize(
    ("messages", "pattern", "citing"),
    [
        (["FIN-1: a (#5)", "FIN-2: b (#6)", "c"], r"[A-Z]{2,6}-\d+", 2),
        (["Merge\n\nSee merge request data/dbt!41"], r"!\d+", 1),
        (["Nothing"], r"[A-Z]{2,6}-\d+", 0),
    ],
)
def test_the_ticket_pattern_is_the_one_most_cited(tmp_path, messages, pattern, citing):
    for message in messages:
        commit(tmp_path, message, {"file": message})
    assert survey.tickets(Repository(tmp_path)) == (pattern, citing, len(messages))


def test_outside_a_project_nothing_is_written(tmp_path):
    done = invoke("init", "--project-dir", tmp_path)
    assert done.exit_code == 2 and not list(tmp_path.iterdir())
