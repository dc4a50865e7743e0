"""No false green, and the sandbox only after the free gates."""

import json
from dataclasses import replace

import pytest

from certification_pipeline.gates import sandbox, static
from certification_pipeline.rules import rules_of
from certification_pipeline_tests.shop import CLIENTS, ORDERS, POLICY


def crash(*_):
    raise ZeroDivisionError("a bug")


@pytest.fixture
def sandboxed(monkeypatch):
    """The models that reached the sandbox."""
    seen, real = [], sandbox.check
    monkeypatch.setattr(sandbox, "check", lambda m, *rest: seen.append(m.name) or real(m, *rest))
    return seen


@pytest.fixture
def catalog(tmp_path):
    columns = {
        n: {"name": n, "type": "INT", "index": 1} for n in ("order_id", "client_id", "amount")
    }
    where = {"database": "prod", "schema": "main", "name": "raw_orders"}
    sources = {"source.shop.raw.orders": {"metadata": where, "columns": columns}}
    path = tmp_path / "catalog.json"
    path.write_text(json.dumps({"metadata": {}, "nodes": {}, "sources": sources}))
    return path


@pytest.mark.parametrize(
    ("gate", "function"),
    [
        ("static", "static.check"),
        ("catalog", "catalog.check_models"),
        ("traceability", "traceability.check_models"),
        ("sandbox", "sandbox.preview"),
        ("sandbox", "catalog.PiiTracer.columns"),
        ("sandbox", "sandbox.check"),
    ],
)
def test_a_gate_that_crashes_is_no_pass(shop, monkeypatch, catalog, gate, function):
    monkeypatch.setattr(f"certification_pipeline.gates.{function}", crash)
    result = shop.orders("--catalog", catalog, exit_code=3)
    assert (result["verdict"], result[gate]["reason_code"]) == ("inconclusive", "crashed")
    assert gate == "sandbox" or result["sandbox"]["status"] == "not_run"
    assert shop.labels()[ORDERS] == "inconclusive"


def test_a_rule_that_crashes_is_no_pass(shop, monkeypatch):
    first, *others = rules_of("static")
    monkeypatch.setattr(static.gate, "rules_of", lambda _: (replace(first, check=crash), *others))
    assert shop.orders(command="check", exit_code=3)["static"]["reason_code"] == "rule_crashed"


def test_a_crash_on_one_model_costs_no_other_its_verdict(shop, monkeypatch):
    real = static.check
    monkeypatch.setattr(
        static, "check", lambda m, *rest: (crash if m.unique_id == ORDERS else real)(m, *rest)
    )
    results = shop.answer("check", exit_code=3)["results"]
    assert {r["subject"]: r["verdict"] for r in results} == {
        ORDERS: "inconclusive",
        CLIENTS: "passed",
    }


@pytest.mark.parametrize("command", ["run", "check"])
def test_an_empty_selection_is_no_pass(shop, command):
    shop.commit(POLICY, "models/marts/**", "models/mart/**")
    done = shop.certify(command)
    assert (done.exit_code, done.stdout) == (2, "")
    assert "No model is under applies_to (models/mart/**)" in done.stderr


def test_a_check_in_which_every_gate_is_skipped_is_no_pass(shop):
    assert (
        shop.orders("--gate", "catalog", command="check", exit_code=3)["verdict"] == "inconclusive"
    )


def test_a_model_that_returns_no_rows_is_no_pass(shop):
    shop.execute("delete from raw_orders")
    assert shop.orders(exit_code=3)["sandbox"]["reason_code"] == "no_rows"


def test_the_free_gates_all_run_and_a_failure_keeps_the_sandbox_shut(shop, sandboxed):
    shop.commit(POLICY, "contract: off, ", "", message="no ticket")
    result = shop.orders(exit_code=1)
    assert [gate["status"] for gate in result["gates"]] == [
        "failed",
        "skipped",
        "not_run",
        "failed",
    ]
    assert sandboxed == []
    result = shop.orders("--keep-going", exit_code=1)
    assert (result["sandbox"]["status"], sandboxed) == ("passed", ["fct_orders"])


def test_an_untraced_commit_stops_only_its_model_and_running_twice_clears_nothing(shop, sandboxed):
    shop.orders()
    untraced = shop.commit(message="no ticket")
    shop.answer("run", exit_code=1)
    (finding,) = shop.orders(exit_code=1)["traceability"]["findings"]
    assert (finding["name"], sandboxed) == (untraced, ["fct_orders", "dim_clients"])


def test_leaving_the_catalog_off_clears_no_failure(shop, catalog):
    catalog.write_text(catalog.read_text().replace("amount", "total"))
    assert shop.orders("--catalog", catalog, exit_code=1)["catalog"]["status"] == "failed"
    assert shop.orders(exit_code=3)["catalog"]["reason_code"] == "catalog_required"
    assert shop.labels()[ORDERS] == "failed"
    shop.commit(POLICY, "", "  catalog: {required: false}\n")
    assert shop.orders()["catalog"]["status"] == "skipped"


def test_a_catalog_is_required_after_a_certification_had_one_and_not_a_rehearsal(shop, catalog):
    shop.orders("--catalog", catalog, "--keep-going")
    assert shop.orders()["catalog"]["status"] == "skipped"
    assert shop.orders("--catalog", catalog)["catalog"]["status"] == "passed"
    assert shop.orders(exit_code=3)["catalog"]["reason_code"] == "catalog_required"


def test_the_policy_can_require_a_catalog(shop):
    shop.write(POLICY, "", "  catalog: {required: true}\n")
    assert shop.orders(command="check", exit_code=3)["catalog"]["reason_code"] == "catalog_required"
