"""A change to more than one node: `run` and `check` see what `dbt build` would."""

import json

import pytest

from certification_pipeline_tests.shop import CLIENTS, CLIENTS_SQL, ORDERS, ORDERS_SQL, YAML
from certification_pipeline_tests.support import dbt, git

STAGING, STAGING_SQL = "model.shop.stg_clients", "models/staging/stg_clients.sql"
RATES = "seeds/rates.csv"


def clients(shop, exit_code=0):
    [result] = shop.answer("run", "dim_clients", exit_code=exit_code)["results"]
    return result | {gate["gate"]: gate for gate in result["gates"]}


def rules(gate):
    return [finding["rule"] for finding in gate["findings"] if finding["severity"] == "error"]


def branch(shop):
    git(shop.folder, "switch", "--quiet", "--create", "side")


def test_a_branch_that_changes_parents_and_marts_gets_the_verdicts_of_dbt_build(shop):
    branch(shop)
    shop.write(STAGING_SQL, "client_id", "client_id, 'gold' as tier")
    shop.write(CLIENTS_SQL, "client_id,", "client_id, tier,")
    shop.write(RATES, "", "client_id,rate\n1,2\n1,3\n")
    shop.commit(
        ORDERS_SQL, "_orders') }}", "_orders') }} join {{ ref('rates') }} using (client_id)"
    )
    ours = {result["subject"]: result for result in shop.answer("run", exit_code=1)["results"]}
    overlaid = {
        key: gate["sandbox"]["overlaid"]
        for key, result in ours.items()
        for gate in result["gates"]
        if gate["gate"] == "sandbox"
    }
    assert overlaid == {CLIENTS: [STAGING], ORDERS: ["seed.shop.rates"]}

    dbt(shop.folder, "build", check=False)
    built = json.loads((shop.folder / "target/run_results.json").read_text())["results"]
    failed = " ".join(r["unique_id"] for r in built if r["status"] not in ("success", "pass"))
    for result in ours.values():
        assert result["verdict"] == ("failed" if result["name"] in failed else "passed")
    assert "fct_orders" in failed


def test_a_certification_waits_for_a_parents_new_column_only_if_it_uses_it(shop):
    shop.commit(STAGING_SQL, "client_id", "client_id, 'gold' as tier")
    assert clients(shop)["verdict"] == "certified"
    shop.commit(CLIENTS_SQL, "clients') }}", "clients') }} where tier = 'gold'")
    sandbox = clients(shop, exit_code=3)["sandbox"]
    assert (sandbox["reason_code"], sandbox["findings"]) == ("waiting_for_production", [])
    assert "does not have `tier` yet" in sandbox["reason"]


def test_renaming_a_column_fails_the_children_that_use_it_with_no_catalog(shop):
    branch(shop)
    shop.commit(STAGING_SQL, "client_id", "client_id as customer_id")
    [result] = shop.answer("check", "--changed-since", "main", exit_code=1)["results"]
    [catalog] = (gate for gate in result["gates"] if gate["gate"] == "catalog")
    assert (result["subject"], rules(catalog)) == (CLIENTS, ["phantom_column"])


def test_a_model_stays_due_until_it_is_tested_on_its_rebuilt_parent(shop):
    def is_due():
        [model] = shop.answer("status", "dim_clients")["models"]
        return bool(model.get("awaits"))

    clients(shop)
    shop.commit(STAGING_SQL, "client_id", "client_id + 1 as client_id")
    assert clients(shop)["verdict"] == "certified"
    assert is_due()
    shop.execute("update stg_clients set client_id = 2; update dim_clients set client_id = 2")
    assert clients(shop)["verdict"] == "certified"
    assert not is_due()


@pytest.mark.parametrize(
    ("branch_sql", "expected"),
    [
        ("where order_di > 0", ["phantom_column"]),
        ("where order_id > 'a'::date", ["incremental_sql"]),
    ],
)
def test_the_incremental_branch_is_checked(shop, branch_sql, expected):
    config = "{{ config(materialized='incremental', unique_key='order_id') }}"
    shop.write(
        "certification.yml", "contract: off", "contract: off, incremental_partition_filter: off"
    )
    shop.write(
        "models/staging/stg_orders.sql", "", "select 1 as order_id, 1 as client_id, 5 as amount"
    )
    shop.write(ORDERS_SQL, "int_orders", "stg_orders")
    shop.write(ORDERS_SQL, "", f"{config} {{% if is_incremental() %}} {branch_sql} {{% endif %}}")
    result = shop.orders(exit_code=1)
    assert [rule for gate in result["gates"] for rule in rules(gate)] == expected


def test_a_post_hook_that_breaks_a_test_fails_the_model_and_a_unit_test_is_counted(shop):
    shop.write(ORDERS_SQL, "", "{{ config(post_hook='update {{ this }} set cents = -cents') }}")
    rows = "select 1 order_id, 1 client_id, 1 amount"
    given = f"[{{input: ref('int_orders'), format: sql, rows: '{rows}'}}]"
    expect = "{rows: [{cents: 200}]}"
    test = f"{{name: doubles, model: fct_orders, given: {given}, expect: {expect}}}"
    shop.commit(YAML, "", f"unit_tests: [{test}]\n")
    done = shop.certify("run", "fct_orders")
    assert done.exit_code == 1
    assert "3/4 tests, 1/1 unit tests" in done.stdout
    assert "positive(cents) fails" in done.stdout
