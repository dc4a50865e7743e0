import json

import pytest

from certification_pipeline.ledger import Ledger
from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.support import commit, write
from certification_pipeline_tests.warehouses.conftest import postgres, server  # noqa: F401
from certification_pipeline_tests.warehouses.sites import Postgres

CAP = 2_000_000_000
STAGING = "select day, amount * {} as fee from {{{{ source('raw', 'fees') }}}}"
MODELS = """
sources: [{name: raw, tables: [{name: fees}]}]
models:
  - name: fct_fees
    config: {meta: {grain: day}}
    columns: [{name: fee, config: {meta: {additivity: additive}}}]
"""


def doubled(folder, output, exit_code=0, **policy):
    """The report of a change to the staging model."""
    files = {
        "dbt_project.yml": "name: shop\nprofile: shop\n",
        "profiles.yml": json.dumps({"shop": {"target": "prod", "outputs": {"prod": output}}}),
        "certification.yml": json.dumps(
            {"certification": {"applies_to": ["models/fct_*"], **policy}}
        ),
        "models/_models.yml": MODELS,
        "models/stg_fees.sql": STAGING.format(2),
        "models/fct_fees.sql": "select day, fee from {{ ref('stg_fees') }}",
    }
    commit(folder / "shop", "Start", files)
    write(folder / "shop", {"models/stg_fees.sql": STAGING.format(4)})
    options = ("--project-dir", folder / "shop", "--ledger", f"sqlite:///{folder}/ledger.db")
    done = invoke("diff", "--base", "main", "--format", "json", *options)
    assert done.exit_code == exit_code, done
    return json.loads(done.stdout)


def moved(model):
    assert model["sample"]["rows"]
    return sum(float(total["head"]) - float(total["base"]) for total in model["totals"])


@pytest.mark.parametrize(("bytes_per_value", "days"), [(8, 400), (4_000_000, 7)])
def test_on_bigquery_a_diff_that_does_not_fit_the_cap_compares_the_window(
    server,  # noqa: F811
    tmp_path,
    bytes_per_value,
    days,
):
    server.add_table(
        "raw.fees",
        "SELECT DATE_SUB(CURRENT_DATE(), INTERVAL n DAY) AS day, NUMERIC '1.5' AS amount"
        " FROM UNNEST(GENERATE_ARRAY(0, 399)) AS n",
        partition_by="day",
        bytes_per_value=bytes_per_value,
    )

    report = doubled(tmp_path, server.profile())

    [fees] = report["models"]
    assert (fees["rows"]["changed"], moved(fees), "since" in fees) == (days, 3 * days, days == 7)
    assert 0 < report["bytes_billed"] == server.billed <= CAP
    with Ledger(f"sqlite:///{tmp_path}/ledger.db") as ledger:
        assert ledger.reserve("bytes", CAP, CAP).amount == CAP - server.billed


def test_a_diff_that_does_not_fit_the_days_budget_blames_no_cap(server, tmp_path):  # noqa: F811
    server.add_table("raw.fees", "SELECT CURRENT_DATE() AS day, NUMERIC '1.5' AS amount")

    [fees] = doubled(tmp_path, server.profile(), 3, daily_byte_budget=15_000_000)["models"]

    assert (fees["reason_code"], server.billed) == ("daily_budget", 0)


def test_on_postgresql(postgres, tmp_path):  # noqa: F811
    site = Postgres(postgres)
    site.execute(
        "create schema raw; create table raw.fees as"
        " select current_date - n as day, 1.5 as amount from generate_series(0, 39) as n"
    )

    [fees] = doubled(tmp_path, site.output)["models"]

    assert (fees["rows"]["changed"], moved(fees)) == (40, 120)
