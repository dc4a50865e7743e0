"""A project with every kind of node, test and hook. dbt parses it once for each test process.

The fingerprint's hashes are pinned to these files.
"""

import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

from certification_pipeline.project.workspace import open_working_tree
from certification_pipeline.settings import Settings
from certification_pipeline_tests.support import write

FEES, ACCOUNTS = "model.bank.fct_fees", "model.bank.dim_accounts"
V1, V2 = "model.bank.rpt_fees.v1", "model.bank.rpt_fees.v2"
STAGING, INLINED = "model.bank.stg_balances", "model.bank.int_balances"
RATES, TIERS, ROUNDED = "seed.bank.rates", "seed.bank.tiers", "function.bank.rounded"
ACCOUNT_HISTORY, RATE_HISTORY = "snapshot.bank.account_history", "snapshot.bank.rate_history"
BALANCES = "source.bank.raw.balances"

PROJECT, POLICY, MACROS = "dbt_project.yml", "certification.yml", "macros/all.sql"
FEES_SQL, MARTS = "models/marts/fct_fees.sql", "models/marts/_marts.yml"
STAGING_SQL, STAGING_YAML = "models/staging/stg_balances.sql", "models/staging/_staging.yml"
RATES_CSV, SNAPSHOT_SQL = "seeds/rates.csv", "snapshots/accounts.sql"
FILES = {
    PROJECT: """\
name: bank
profile: bank
vars: {days: 365, bands: {low: 1, high: 2}}
flags: {use_colors: true}
on-run-start: ["{{ prepare() }}"]
models:
  bank:
    staging: {+materialized: view}
    marts: {+materialized: table}
""",
    "profiles.yml": "bank: {target: prod, outputs: {prod: {type: duckdb, path: prod.duckdb}}}\n",
    POLICY: """\
certification:
  applies_to: ["models/marts/**"]
  valid_for_days: 20
  waivers: [{model: fct_fees, rule: owner, reason: Café, approver: a, expires: 2030-01-01}]
""",
    RATES_CSV: "tier,rate\n1,0.02\n",
    "seeds/tiers.csv": "tier\n1\n",
    "seeds/_seeds.yml": "seeds: [{name: rates, config: {column_types: {rate: double}}}]\n",
    "functions/rounded.sql": "round(amount, 2)\n",
    "functions/_functions.yml": """\
functions:
  - name: rounded
    arguments: [{name: amount, data_type: double}]
    returns: {data_type: double}
""",
    SNAPSHOT_SQL: """\
{% snapshot account_history %}
{{ config(unique_key='account_id', strategy='check', check_cols='all') }}
select 1 as account_id
{% endsnapshot %}
""",
    "snapshots/_snapshots.yml": """\
snapshots:
  - name: rate_history
    relation: ref('rates')
    config: {unique_key: tier, strategy: check, check_cols: [rate]}
""",
    STAGING_YAML: """\
sources:
  - name: raw
    schema: main
    tables:
      - name: balances
        description: As sent.
      - name: tiers
models:
  - name: stg_balances
    description: Balances.
""",
    STAGING_SQL: """\
select account_id, balance / {{ var('days') }} as balance
from {{ source('raw', 'balances') }} join {{ source('raw', 'tiers') }} using (tier)
""",
    "models/staging/int_balances.sql": """\
{{ config(materialized='ephemeral') }}
select * from {{ ref('stg_balances') }}
""",
    FEES_SQL: """\
{{ config(post_hook="{{ tidy(this) }}") }}
{% for band in var('bands') %}-- {{ band }}
{% endfor %}
select account_id, {{ function('rounded') }}(balance * rate) as fee
from {{ ref('int_balances') }}, {{ ref('rates') }}
""",
    "models/marts/dim_accounts.sql": "select account_id from {{ ref('account_history') }}\n",
    "models/marts/rpt_fees_v1.sql": "select fee from {{ ref('fct_fees') }}\n",
    "models/marts/rpt_fees_v2.sql": "select -fee as fee from {{ ref('fct_fees') }}\n",
    MARTS: """\
models:
  - name: dim_accounts
    config: {contract: {enforced: true}}
    columns: [{name: account_id, data_type: int, description: The account.}]
  - name: fct_fees
    description: Fees.
    columns:
      - name: account_id
        data_type: int
        data_tests:
          - not_null
          - relationships: {arguments: {to: ref('dim_accounts'), field: account_id}}
  - name: rpt_fees
    latest_version: 2
    versions: [{v: 1}, {v: 2}]
unit_tests:
  - name: two_percent
    model: fct_fees
    given:
      - {input: ref('int_balances'), format: sql, rows: select 1 account_id}
      - {input: ref('rates'), format: csv, fixture: some_rates}
    expect: {rows: [{fee: 2, day: 2026-01-31}]}
  - name: negated
    model: rpt_fees
    versions: {include: [2]}
    given: [{input: ref('fct_fees'), rows: [{fee: 1}]}]
    expect: {rows: [{fee: -1}]}
""",
    "tests/fixtures/some_rates.csv": "rate\n0.02\n",
    "tests/fixtures/unused.csv": "rate\n0.02\n",
    MACROS: """\
{% macro prepare() %}select 1{% endmacro %}
{%- macro tidy(table) -%} analyze {{ table }} {%- endmacro -%}
""",
}


@cache
def _parsed():
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(project_dir=write(Path(folder), FILES))
        with open_working_tree(settings) as workspace:
            return workspace.project


def project_at(folder):
    """With the files that are there now, and the nodes that dbt found in the original."""
    return replace(_parsed(), root=folder)
