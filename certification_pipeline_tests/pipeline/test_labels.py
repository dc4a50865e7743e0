"""Only the production database grants a label, and the label does not outlive its truth."""

import json
import shutil

import pytest

from certification_pipeline_tests.shop import FILES, ORDERS, ORDERS_SQL, POLICY, YAML
from certification_pipeline_tests.support import write


@pytest.fixture
def scratch(shop, tmp_path):
    """The options for a profile whose default target is a copy of production."""
    folder = write(tmp_path / "scratch", {"profiles.yml": ""})
    copy = shutil.copy(shop.folder / "prod.duckdb", folder)
    write(folder, {"profiles.yml": FILES["profiles.yml"].replace("prod.duckdb", copy)})
    return "--profiles-dir", folder


def test_a_run_on_another_database_than_the_policys_is_a_rehearsal(shop, scratch):
    shop.commit(POLICY, "", "  production: {database: prod.duckdb}\n")
    result = shop.orders(*scratch)
    assert (result["mode"], result["database"]) == ("rehearsal", str(scratch[1] / "prod.duckdb"))
    result = shop.orders()
    assert result["verdict"] == "certified"
    assert set(result["versions"]) == {"certification-pipeline", "dbt-core", "dbt-duckdb"}


def test_without_the_key_the_last_certification_says_where_production_is(shop, scratch):
    shop.orders()
    results = shop.answer("run", *scratch)["results"]
    assert [result["mode"] for result in results] == ["rehearsal"] * 2
    shop.commit(POLICY, "", f"  production: {{database: {scratch[1]}/prod.duckdb}}\n")
    assert shop.orders(*scratch)["verdict"] == "certified"


@pytest.mark.parametrize(
    ("loss", "exit_code"),
    [("drop table fct_orders", 3), ("delete from raw_orders", 3), ("delete from fct_orders", 1)],
)
def test_losing_the_table_or_its_rows_withdraws_the_label(shop, loss, exit_code):
    shop.orders()
    shop.execute(loss)
    shop.orders(exit_code=exit_code)
    assert shop.labels()[ORDERS] != "certified"


def test_a_var_in_the_policy_is_code_whose_table_must_be_rebuilt(shop):
    shop.orders()
    shop.commit(POLICY, "", "  dbt: {vars: {rate: 3}}\n")
    assert shop.orders(exit_code=3)["sandbox"]["reason_code"] == "waiting_for_production"


def test_a_run_says_that_its_model_is_on_hold(shop):
    shop.orders()
    assert shop.certify("hold", "fct_orders", "--reason", "Under review").exit_code == 0
    assert "Under review" in shop.certify("run", "fct_orders").stdout


def test_a_rendered_variable_is_neither_shown_nor_stored(shop):
    shop.commit(ORDERS_SQL, "as cents", "* -length('{{ env_var(\"SALT\") }}') as cents")
    result = shop.orders(exit_code=1, env={"SALT": "pepper-and-thyme"})
    assert any("length(" in (test["query"] or "") for test in result["sandbox"]["tests"])
    stored = b"".join(path.read_bytes() for path in shop.folder.glob(".git/certify/ledger.db*"))
    assert b"fct_orders" in stored
    assert b"thyme" not in json.dumps(result).encode() + stored


def test_a_model_tagged_as_pii_does_not_show_its_grain(shop):
    shop.execute("insert into raw_orders values (987654, 1, 5), (987654, 1, 5)")
    assert "987654" in json.dumps(shop.orders(exit_code=1))
    shop.commit(YAML, "      meta: {owner: *owner", "      tags: [pii]\n      meta: {owner: *owner")
    assert "987654" not in json.dumps(shop.orders(exit_code=1))
