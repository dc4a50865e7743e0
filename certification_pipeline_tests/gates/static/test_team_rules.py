"""`team_rules`, through the commands, on a project that dbt reads."""

import json

import pytest

from certification_pipeline.errors import InputError
from certification_pipeline.policy.loading import parse_policy
from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.support import write

FILES = {
    "dbt_project.yml": "name: shop\nprofile: shop\n",
    "profiles.yml": "shop: {target: prod, outputs: {prod: {type: duckdb, path: prod.duckdb}}}\n",
    "models/staging/stg_fees.sql": "select 1 as fee_usd",
    "models/raw_fees.sql": "select 1 as fee_usd",
    "models/marts/fct_good.sql": "select fee_usd from {{ ref('stg_fees') }}",
    "models/marts/bad.sql": "select fee_usd, 1 as tax_usd\nfrom {{ ref('raw_fees') }}",
    "models/marts/_marts.yml": """\
models:
  - name: fct_good
    access: public
    config: {materialized: table, tags: [finance], meta: {sla: 0}}
    columns:
      - name: fee_usd
        data_type: DECIMAL(18, 2)
        config: {meta: {currency: USD}}
        data_tests: [not_null]
  - name: bad
    columns:
      - name: fee_usd
        data_type: double
        data_tests: [not_null: {config: {severity: warn}}]
unit_tests:
  - name: keeps_the_fee
    model: fct_good
    given: [{input: ref('stg_fees'), rows: [{fee_usd: 1}]}]
    expect: {rows: [{fee_usd: 1}]}
""",
    "certification.yml": """\
certification:
  applies_to: ["models/marts/**"]
  team_rules:
    - id: money_is_decimal
      description: Money is exact.
      columns: "*_usd"
      require: {data_type: "decimal*", tests: [not_null], meta: [currency]}
    - id: marts_are_tables
      description: Marts are public tables.
      models: "models/marts/**"
      require:
        {name: "fct_*", materialized: [table, incremental], tags: finance, meta: sla,
         access: public, unit_tests: 1, parents: ["models/staging/**"], tests: not_null}
      severity: warning
    - {id: elsewhere, description: Not these., models: "stg_*", require: {tags: x}}
  waivers:
    - {model: bad, rule: money_is_decimal, column: tax_usd, reason: r, approver: a,
       expires: 2999-01-01}
""",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write(tmp_path_factory.mktemp("team"), FILES)


def test_each_requirement_is_located_and_can_be_waived(folder):
    done = invoke("check", "--gate", "static", "--format", "json", "--project-dir", folder)
    found = [
        (result["name"], f["rule"], f["severity"], f["path"].rpartition("/")[2], f["line"])
        for result in json.loads(done.stdout)["results"]
        for f in result["gates"][0]["findings"]
        if f["rule"] in ("money_is_decimal", "marts_are_tables", "elsewhere")
    ]
    money, tables = ("bad", "money_is_decimal"), ("bad", "marts_are_tables", "warning")
    assert found == [
        *[(*money, "error", "_marts.yml", line) for line in (12, 12, 14)],
        *[(*money, "warning", "_marts.yml", 11)] * 3,
        *[(*tables, "_marts.yml", 10)] * 6,
        (*tables, "bad.sql", 2),
        (*tables, "_marts.yml", 14),
    ]


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        (["id: owner, require: {tags: a}"], ":4: .*already a built-in rule"),
        (["id: a, require: {tags: a}"] * 2, ":5: .*given twice"),
        (["id: a, require: {}"], "requires nothing"),
        (["id: a, require: {data_type: int}"], "needs `columns`"),
        (["id: a, columns: x, require: {access: public}"], "have no `access`"),
    ],
)
def test_a_rule_that_cannot_work_is_refused(rules, message):
    listed = "".join(f"  - {{description: d, {rule}}}\n" for rule in rules)
    with pytest.raises(InputError, match=message):
        parse_policy(f"certification:\n  applies_to: [a]\n  team_rules:\n{listed}")
