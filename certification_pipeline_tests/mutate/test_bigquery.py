import json

from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.support import commit
from certification_pipeline_tests.warehouses.conftest import server  # noqa: F401

CAP = 180_000_000
MODELS = """
sources: [{name: raw, schema: marts, tables: [{name: fees}, {name: days}, {name: wide}]}]
models:
  - name: fct_fees
    config: {meta: {grain: id}}
    columns: [{name: fee, config: {meta: {additivity: additive}}}]
unit_tests:
  - name: doubled
    model: fct_fees
    given: [{input: "source('raw', 'fees')", rows: [{id: 1, fee: 4}]}]
    expect: {rows: [{fee: 8}]}
"""
SQL = {
    "fct_fees": "select id, fee * 2 as fee from {{ source('raw', 'fees') }} where id < 11",
    "of_days": "select id from {{ source('raw', 'days') }} where day = '2026-01-01'",
    "of_wide": "select abs(id) as id from {{ source('raw', 'wide') }}",
}


def committed(folder, server, **policy):  # noqa: F811
    policy |= {"applies_to": ["models/*"], "sandbox": {"max_bytes_billed": CAP}}
    files = {
        "dbt_project.yml": "name: shop\nprofile: shop\n",
        "profiles.yml": json.dumps({"shop": {"target": "p", "outputs": {"p": server.profile()}}}),
        "certification.yml": json.dumps({"certification": policy}),
        "models/_models.yml": MODELS,
    }
    commit(folder, "Start", files | {f"models/{name}.sql": sql for name, sql in SQL.items()})


def test_mutants_stop_at_the_days_budget_and_the_cap_is_not_blamed(server, tmp_path):  # noqa: F811
    budget = CAP - 30_000_000
    committed(tmp_path, server, daily_byte_budget=budget)

    first, second = (
        json.loads(
            invoke("mutate", "fct_fees", "--project-dir", tmp_path, "--format", "json").stdout
        )
        for _ in range(2)
    )

    [partly], [not_at_all] = first["models"], second["models"]
    assert partly["mutants"] and "`daily_byte_budget`" in partly["notes"][-1]
    assert not_at_all["reason_code"] == "daily_budget"
    assert server.billed <= budget


def test_production_is_read_once_where_it_can_be_and_the_mutants_share_the_cap(server, tmp_path):  # noqa: F811
    days = "SELECT 1 AS id, DATE '2026-01-01' AS day"
    server.add_table("marts.days", days, partition_by="day", require_partition_filter=True)
    unread = ", ".join(f"0 AS unread_{number}" for number in range(20))
    server.add_table("marts.wide", f"SELECT -1 AS id, {unread}", bytes_per_value=CAP // 20)
    committed(tmp_path, server)

    done = invoke("mutate", "--project-dir", tmp_path, "--format", "json")

    fees, of_days, of_wide = models = json.loads(done.stdout)["models"]
    assert done.exit_code == 0, models
    found = {m["mutated"]: (m["outcome"], float(m["totals"]["fee"])) for m in fees["mutants"]}
    # The first ten fees add up to 13.75, and the other ten to 38.75.
    assert found == {
        "fee * 3": ("caught", 13.75),
        "fee": ("caught", -13.75),
        "true": ("missed", 77.5),
    }
    assert (fees["did_not_fit"], fees["not_chosen"]) == (5, 0)
    assert sum(script.sql.count("`marts`.`fees`") for script in server.scripts) == 1

    # One input demands a partition filter, and a copy of the other would pass the cap.
    assert {m["mutated"]: m["outcome"] for m in of_days["mutants"]} == {
        "true": "invalid",
        "not (day = '2026-01-01')": "missed",
    }
    assert [mutant["outcome"] for mutant in of_wide["mutants"]] == ["missed"]
    assert "read raw.days from production" in of_days["notes"][0]
    assert "read raw.wide from production" in of_wide["notes"][0]

    bills = [model["bytes_billed"] for model in models]
    assert sum(bills) == server.billed and max(bills) <= CAP
    assert server.sessions == {}
