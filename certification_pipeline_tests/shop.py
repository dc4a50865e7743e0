"""A small project with one of each kind of input. dbt reads it once for each test process."""

import json
import shutil
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

from certification_pipeline.project.workspace import open_working_tree
from certification_pipeline.settings import Settings
from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.support import commit, in_duckdb, once, write

ORDERS, CLIENTS = "model.shop.fct_orders", "model.shop.dim_clients"
ORDERS_SQL, CLIENTS_SQL = "models/marts/fct_orders.sql", "models/marts/dim_clients.sql"
YAML, MACROS, POLICY = "models/marts/_marts.yml", "macros/money.sql", "certification.yml"
PROJECT = "dbt_project.yml"
FILES = {
    ".gitignore": "*.duckdb\n",
    PROJECT: """\
name: shop
profile: shop
vars:
  rate: 2
  region: north
  floor: 0
models:
  shop:
    staging: {+materialized: view}
    marts: {+materialized: table}
""",
    "profiles.yml": """\
shop:
  target: prod
  outputs:
    prod: {type: duckdb, path: prod.duckdb}
    dev: {type: duckdb, path: prod.duckdb}
""",
    POLICY: """\
certification:
  applies_to: ["models/marts/**"]
  rules: {contract: off, column_docs: off, measure_additivity: off, foreign_key_tests: off}
""",
    "models/staging/_sources.yml": """\
sources:
  - name: raw
    schema: main
    tables:
      - {name: orders, identifier: raw_orders, description: As sent.}
      - {name: clients, identifier: raw_clients}
""",
    "models/staging/stg_clients.sql": "select client_id from {{ source('raw', 'clients') }}\n",
    "models/staging/int_orders.sql": """\
{{ config(materialized='ephemeral') }}
select order_id, client_id, amount from {{ source('raw', 'orders') }}
where amount > {{ var('floor') }}
""",
    ORDERS_SQL: """\
-- One row for each order that the shop has taken, with its amount in cents.
select order_id, client_id, {{ cents('amount') }} as cents
from {{ ref('int_orders') }}
{% if target.name == 'never' %} where {{ rarely() }} {% endif %}
""",
    CLIENTS_SQL: "select client_id, {{ region() }} as region from {{ ref('stg_clients') }}\n",
    YAML: """\
models:
  - name: dim_clients
    description: Clients.
    config:
      meta: {owner: &owner sales, grain: [client_id]}
    columns:
      - {name: client_id, data_tests: [unique, not_null]}
  - name: fct_orders
    description: "{{ doc('orders') }}"
    config:
      meta: {owner: *owner, grain: [order_id]}
    columns:
      - {name: order_id, data_tests: [unique, not_null]}
      - {name: cents, data_tests: [positive]}
""",
    "models/docs.md": "{% docs orders %}Taken.{% enddocs %}\n{% docs other %}Else.{% enddocs %}\n",
    MACROS: """\
{% macro cents(column) %}{{ adapter.dispatch('scaled')(column) }} * 100{% endmacro %}
{% macro default__scaled(column) %}{{ column }} * {{ var('rate') }}{% endmacro %}
{% macro rarely() %}1 = 1{% endmacro %}
{% macro region() %}'{{ var("region") }}'{% endmacro %}
{% macro unused() %}nothing{% endmacro %}
""",
    "tests/generic/positive.sql": """\
{% test positive(model, column_name) %}
select * from {{ model }} where {{ column_name }} <= 0
{% endtest %}
""",
    "tests/no_huge_orders.sql": "select * from {{ ref('fct_orders') }} where cents > 1e9\n",
}
PRODUCTION = """
    create table raw_orders as select range + 1 order_id, 1 client_id, 5 amount from range(3);
    create table raw_clients as select 1 client_id;
    create table stg_clients as from raw_clients;
    create table dim_clients as select client_id, 'north' region from raw_clients;
    create table fct_orders as select order_id, client_id, 1000 cents from raw_orders;
"""

_kept = tempfile.TemporaryDirectory(prefix="certify-tests-shop-")


def lay_out(folder):
    """With dbt's parse of it kept, as after any earlier command."""
    return shutil.copytree(once("shop", _lay_out), folder, dirs_exist_ok=True)


def _lay_out(folder):
    in_duckdb(write(folder, FILES) / "prod.duckdb", PRODUCTION)
    with open_working_tree(Settings(project_dir=folder)):
        pass


def edit(folder, path, old, new):
    """For `write` and `commit`. With no `old`, `new` is appended."""
    text = (folder / path).read_text() if (folder / path).exists() else ""
    assert old in text
    return {path: text.replace(old, new, 1) if old else text + new}


@cache
def _read():
    folder = lay_out(Path(_kept.name, "shop"))
    with open_working_tree(Settings(project_dir=folder)) as workspace:
        project = workspace.compile(workspace.project.models)
        project = workspace.compile_tests(project, project.models.values(), {})
        assert not project.compile_failures
        return project, Path(shutil.copy(workspace.manifest_path, _kept.name))


def project_at(folder):
    """With the files that are there now, and the manifest of the original."""
    return replace(_read()[0], root=folder)


def manifest():
    return _read()[1]


class Shop:
    """The project as one commit with production built, and the commands that a user runs on it."""

    def __init__(self, folder):
        self.folder = lay_out(folder)
        self.first = commit(folder, "FIN-1: Start")

    def write(self, path=ORDERS_SQL, old="", new="-- more\n"):
        write(self.folder, edit(self.folder, path, old, new))

    def commit(self, *change, message="FIN-2: Change"):
        self.write(*change)
        return commit(self.folder, message)

    def execute(self, sql):
        in_duckdb(self.folder / "prod.duckdb", sql)

    def certify(self, *arguments, env=None):
        return invoke(*arguments, "--project-dir", self.folder, env=env)

    def answer(self, *arguments, exit_code=0, env=None):
        done = self.certify(*arguments, "--format", "json", env=env)
        assert done.exit_code == exit_code, done
        return json.loads(done.stdout)

    def orders(self, *options, command="run", **expected):
        """The result of `fct_orders`, with its gates by name."""
        (result,) = self.answer(command, "fct_orders", *options, **expected)["results"]
        return result | {gate["gate"]: gate for gate in result["gates"]}

    def labels(self, *options):
        """Each model's reason code."""
        models = self.answer("status", *options)["models"]
        assert all(m["certified"] == (m["reason_code"] == "certified") for m in models)
        return {model["subject"]: model["reason_code"] for model in models}
