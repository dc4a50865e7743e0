"""`status` and `history`, with no sensor running."""

from datetime import UTC, datetime, timedelta

import pytest

from certification_pipeline_tests.shop import CLIENTS, ORDERS, ORDERS_SQL, POLICY
from certification_pipeline_tests.support import git


def test_a_label_lapses_on_a_commit_and_a_revert_needs_a_new_run(shop):
    assert shop.labels() == {ORDERS: "never_certified", CLIENTS: "never_certified"}
    shop.answer("run")
    shop.write()
    assert shop.labels() == {ORDERS: "certified", CLIENTS: "certified"}
    changed = shop.commit()
    assert shop.labels() == {ORDERS: "code_changed", CLIENTS: "certified"}
    shop.commit("README.md", "", "Unrelated.")
    assert f"Its code changed at {changed[:8]}, in {ORDERS_SQL}," in shop.certify("status").stdout
    git(shop.folder, "revert", "--no-edit", changed)
    assert shop.labels()[ORDERS] == "code_changed"


def test_a_broken_head_suspends_every_label_until_it_is_mended(shop):
    shop.answer("run")
    shop.commit(POLICY, "rules", "rulez")
    assert set(shop.labels().values()) == {"head_unparsed"}
    shop.commit(POLICY, "rulez", "rules")
    assert set(shop.labels().values()) == {"certified"}


def test_a_certificate_has_a_start_and_an_end(shop):
    shop.orders()
    today = datetime.now(UTC).date()
    at = {d: shop.labels("fct_orders", "--at", today + timedelta(d))[ORDERS] for d in (-2, 28, 31)}
    assert at == {-2: "not_in_scope", 28: "certified", 31: "expired"}
    assert shop.certify("status", "--at", "31/03/2026").exit_code == 2


def test_history_lists_each_run_newest_first(shop):
    shop.orders()
    shop.orders("--keep-going")
    untraced = shop.commit(ORDERS_SQL, message="no ticket")
    shop.orders(exit_code=1)
    runs = shop.answer("history", "fct_orders")["runs"]
    assert [(run["verdict"], run["mode"], run["commit"]) for run in runs] == [
        ("failed", "certification", untraced),
        ("passed", "rehearsal", shop.first),
        ("certified", "certification", shop.first),
    ]
    assert all(run["started_by"] and run["fingerprint"].startswith("v2:") for run in runs)
    latest = shop.answer("history", ORDERS, "--limit", 1)
    assert (latest["runs"], latest["more"]) == (runs[:1], True)
    assert untraced[:8] in shop.certify("history", "fct_orders").stdout


@pytest.mark.parametrize(
    "setting",
    [
        'triage: {allow_patch_paths: ["[z-a]"]}',
        'overrides: [{models: "[z-a]"}]',
        'waivers: [{model: "[z-a]", rule: owner, reason: x, approver: y, expires: 2030-01-01}]',
    ],
)
def test_an_impossible_glob_in_the_policy_is_a_broken_head(shop, setting):
    shop.answer("run")
    shop.commit(POLICY, "", f"  {setting}\n")
    assert set(shop.labels().values()) == {"head_unparsed"}
    assert "certification.yml:4" in shop.certify("check").stderr
