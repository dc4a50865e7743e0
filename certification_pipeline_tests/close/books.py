"""A small project with figures by day, people with keys, and the commands that they run."""

import json
import subprocess
from datetime import UTC, datetime, timedelta

from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.shop import edit
from certification_pipeline_tests.support import commit, in_duckdb, write

FEES, KEPT = "model.books.fct_fees", "model.books.fct_kept"
FEES_SQL, STAGING_SQL = "models/marts/fct_fees.sql", "models/staging/stg_sales.sql"
POLICY = "certification.yml"
RATE = ("dbt_project.yml", "0.02", "0.03")

_END = datetime.now(UTC).date().replace(day=1) - timedelta(32)
MONTH = f"{_END:%Y-%m}"
"""The month before last, or the one before that. It has 4 rows in each model, as has the next."""
NEXT = f"{_END.replace(day=1) + timedelta(31):%Y-%m}"

_MODEL = """\
  - name: {}
    description: Figures by day.
    config:
      meta: {{owner: finance, grain: [client_id, day]}}
    columns:
      - {{name: client_id, data_tests: [not_null]}}
      - {{name: day, data_tests: [not_null]}}
      - {{name: {}, config: {{meta: {{additivity: additive}}}}}}
"""
FILES = {
    ".gitignore": "*.duckdb\n",
    "dbt_project.yml": """\
name: books
profile: books
vars: {rate: 0.02}
models: {books: {+materialized: table}}
""",
    "profiles.yml": "books: {target: prod, outputs: {prod: {type: duckdb, path: prod.duckdb}}}\n",
    POLICY: """\
certification:
  applies_to: ["models/marts/**"]
  rules:
    {contract: off, column_docs: off, foreign_key_tests: off, grain_tests: off,
     incremental_partition_filter: off}
  close: {signers: signers}
""",
    "models/staging/_sources.yml": "sources: [{name: raw, schema: main, tables: [{name: sales}]}]",
    "seeds/shares.csv": "client_id,share\n1,1\n2,3\n",
    STAGING_SQL: """\
select client_id, day, amount * share as amount
from {{ source('raw', 'sales') }} join {{ ref('shares') }} using (client_id)
""",
    FEES_SQL: """\
select client_id, day, cast(amount * {{ var('rate') }} as numeric) as fee_usd,
  current_timestamp as loaded_at
from {{ ref('stg_sales') }}
""",
    "models/marts/fct_kept.sql": """\
{{ config(materialized='incremental', unique_key=['client_id', 'day']) }}
select client_id, day, amount from {{ ref('stg_sales') }}
""",
    "models/marts/dim_clients.sql": "select client_id from {{ ref('shares') }}\n",
    "models/marts/_marts.yml": f"""\
models:
{_MODEL.format("fct_fees", "fee_usd")}{_MODEL.format("fct_kept", "amount")}\
  - name: dim_clients
    description: Clients.
    config:
      meta: {{owner: finance, grain: [client_id]}}
    columns:
      - {{name: client_id, data_tests: [unique, not_null]}}
""",
}
STAGING = """
    create or replace table stg_sales as
    select client_id, day, amount * share as amount from sales join shares using (client_id);
"""
BUILD_FEES = """
    create or replace table fct_fees as
    select client_id, day, cast(amount * {} as numeric) as fee_usd, now() as loaded_at
    from stg_sales;
"""
PRODUCTION = f"""
    create table sales as select client_id, cast(day as date) as day, 100.00::numeric as amount
    from (values (1), (2)) a(client_id),
      (values ('{MONTH}-01'), ('{MONTH}-28'), ('{NEXT}-01'), ('{NEXT}-02')) b(day);
    create table shares as from (values (1, 1), (2, 3)) a(client_id, share);
    create table dim_clients as select client_id from shares;
    {STAGING}{BUILD_FEES.format(0.02)}
    create table fct_kept as from stg_sales;
"""


def make_keys(folder):
    """Ann has two keys, and Eve's is not listed. The file is saved as Notepad saves it."""
    lines = []
    for name in ("ann", "ann2", "bob", "eve"):
        options = ("-q", "-t", "ed25519", "-N", "", "-f", folder / name)
        subprocess.run(["ssh-keygen", *options], check=True)
        lines.append(f"{name[:3]}@example.com {(folder / f'{name}.pub').read_text().strip()}\r\n")
    return "\ufeff" + "".join(lines[:3])


class Books:
    def __init__(self, folder, keys, env=None):
        self.folder, self.keys, self.env = folder, keys, env

    def start(self, files=None):
        write(self.folder, FILES | {"signers": make_keys(self.keys)} | (files or {}))
        self.execute(PRODUCTION)
        commit(self.folder, "FIN-1: Start")

    def execute(self, sql):
        in_duckdb(self.folder / "prod.duckdb", sql)

    def write(self, path, old, new):
        write(self.folder, edit(self.folder, path, old, new))

    def commit(self, path, old, new, message="FIN-2: Change"):
        return commit(self.folder, message, edit(self.folder, path, old, new))

    def certify(self, *arguments, key=None):
        signing = ("--key", self.keys / key) if key else ()
        return invoke(*arguments, *signing, "--project-dir", self.folder, env=self.env)

    def answer(self, *arguments, exit_code=0, key=None):
        done = self.certify(*arguments, "--format", "json", key=key)
        assert done.exit_code == exit_code, done
        return json.loads(done.stdout)

    def models(self, *arguments, **options):
        """Of the answer's first period, by unique id."""
        period, *_ = self.answer(*arguments, **options)["periods"]
        return {model["subject"]: model for model in period["models"]}

    def run(self, model="fct_fees", exit_code=0):
        """Its result, with the sandbox's gate and findings at hand."""
        [result] = self.answer("run", model, exit_code=exit_code)["results"]
        [gate] = (gate for gate in result["gates"] if gate["gate"] == "sandbox")
        return result | {"gate": gate, "found": {f["rule"]: f for f in gate["findings"]}}

    def label(self, model="fct_fees"):
        return self.answer("status", model)["models"][0]
