"""`status`, `history` and `hold`, with no sensor running."""

from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from certification_pipeline.ledger import Head, store
from certification_pipeline.project import fingerprint
from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.ledger.story import Story
from certification_pipeline_tests.shop import (
    CLIENTS,
    CLIENTS_SQL,
    ORDERS,
    ORDERS_SQL,
    POLICY,
    PROJECT,
    YAML,
)
from certification_pipeline_tests.support import commit, git


@pytest.fixture
def story(tmp_path):
    story = Story(f"sqlite:///{tmp_path}/ledger.db", datetime.now(UTC) - timedelta(days=1))
    with story.ledger:
        yield story


def by_subject(status):
    return {model["subject"]: model for model in status["models"]}


def test_a_label_lapses_on_a_commit_and_a_revert_needs_a_new_run(shop):
    shop.answer("run")
    ledger = shop.folder / ".git/certify/ledger.db"
    recorded = ledger.read_bytes()
    shop.write()
    labels = by_subject(shop.answer("status"))
    assert labels[ORDERS]["certified"]
    assert (labels[ORDERS]["claims"]["data_tests"], labels[ORDERS]["claims"]["names"]) == (
        "held",
        "unchecked",
    )
    changed = shop.commit()
    shop.commit("README.md", "", "Unrelated.")
    said = shop.certify("status").stdout
    assert f"Its code changed at {changed[:8]}, in {ORDERS_SQL}," in said
    assert str(ledger) in said
    git(shop.folder, "revert", "--no-edit", changed)
    assert shop.labels() == {ORDERS: "code_changed", CLIENTS: "certified"}
    assert ledger.read_bytes() == recorded


def test_an_upgrade_lapses_a_label_once_though_the_branch_has_not_moved(shop, monkeypatch):
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(fingerprint, "VERSION", "v1")
        earlier_release.setattr(store, "Head", partial(Head, fingerprint_version="v1"))
        shop.answer("run")
    then = datetime.now(UTC).isoformat()
    shop.orders()
    labels = by_subject(shop.answer("status"))
    assert labels[ORDERS]["certified"]
    assert labels[CLIENTS]["reason"].startswith("An upgrade")
    assert set(shop.labels("--at", then).values()) == {"certified"}


def test_a_hold_follows_a_new_project_name_and_a_removal_names_its_commit(shop):
    shop.answer("run")
    assert shop.certify("hold", "fct_orders", "--reason", "Month end.").exit_code == 0
    shop.write(PROJECT, "name: shop", "name: store")
    shop.write(PROJECT, "  shop:", "  store:")
    commit(shop.folder, "FIN-2: Rename the project")
    shop.write(YAML, "name: dim_clients", "name: dim_gone")
    removed = commit(shop.folder, "No ticket", {CLIENTS_SQL: None})
    labels = by_subject(shop.answer("status", "fct_orders", "dim_clients", "stg_clients"))
    assert labels["model.store.fct_orders"]["reason_code"] == "held"
    assert (
        labels[CLIENTS]["reason"]
        == f"It was removed at {removed[:8]} by Test Author, with no ticket."
    )
    assert labels["model.store.stg_clients"]["reason"] == "It is not under the policy's applies_to."


@pytest.mark.parametrize("command", ["status", "run"])
def test_another_projects_ledger_is_refused(shop, story, command):
    story.head(fct_fees="a")
    done = shop.certify(command, "--ledger", story.url)
    assert (done.exit_code, "belongs to another project" in done.stderr) == (2, True)
    assert len(story.ledger.states()) == 1


def test_a_hold_takes_every_version_and_needs_a_ledger_that_is_in_use(story):
    def certify(*arguments):
        return invoke(*arguments, "fct_fees", "--reason", "Month end.", "--ledger", story.url)

    story.head(**{"fct_fees.v1": "a", "fct_fees.v2": "a"})
    refused = certify("hold")
    assert (refused.exit_code, "has no certification runs" in refused.stderr) == (2, True)
    assert story.url in certify("hold", "--force").stdout
    assert story.code("fct_fees.v1") == story.code("fct_fees.v2") == "held"
    assert certify("release").exit_code == 0
    assert story.code("fct_fees.v1") == story.code("fct_fees.v2") == "never_certified"


def test_a_broken_head_suspends_every_label_until_it_is_mended(shop):
    shop.answer("run")
    for setting in (
        "rulez: {}",
        'triage: {allow_patch_paths: ["[z-a]"]}',
        'overrides: [{models: "[z-a]"}]',
        'waivers: [{model: "[z-a]", rule: owner, reason: x, approver: y, expires: 2030-01-01}]',
    ):
        shop.commit(POLICY, "", f"  {setting}\n")
        assert set(shop.labels().values()) == {"head_unparsed"}
        assert "certification.yml:4" in shop.certify("check").stderr
        shop.commit(POLICY, f"  {setting}\n", "")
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
    shop.certify("hold", "fct_orders", "--reason", "Month end.")
    rows = shop.certify("history", "fct_orders").stdout.splitlines()[3:]
    assert [row.split()[3] for row in rows] == ["held", "failed", "lapsed", "passed", "certified"]
    assert "FIN-1" in rows[-1]
