"""One path to green: what makes a run a rehearsal, and that a rehearsal moves no label."""

import json
import shutil

import pytest

from certification_pipeline.pipeline.run import RunRequest, run
from certification_pipeline.settings import Settings
from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.shop import FILES, ORDERS, POLICY, YAML
from certification_pipeline_tests.support import commit, git, write

DUPLICATE = "insert into raw_orders values (1, 1, 5)"


def clone(shop):
    """The shop's remote, in which a colleague can commit."""
    remote = shop.folder.with_name("remote")
    git(shop.folder, "clone", "--quiet", ".", remote)
    git(shop.folder, "remote", "add", "origin", remote)
    git(shop.folder, "fetch", "--quiet")
    return remote


def on_a_branch(shop):
    git(shop.folder, "switch", "--create", "side")
    shop.commit()


def on_a_branch_that_appoints_itself(shop):
    git(shop.folder, "switch", "--create", "side")
    shop.commit(POLICY, "", "  branch: side\n")


def staged(shop):
    shop.write()
    git(shop.folder, "add", "--all")


def ahead_of_the_remote(shop):
    clone(shop)
    shop.commit()


SITUATIONS = {
    "an edit": (lambda shop: shop.write(), "uncommitted changes: models/marts/fct_orders.sql"),
    "a staged edit": (staged, "uncommitted changes"),
    "a new test": (lambda shop: shop.write("tests/new.sql"), "uncommitted changes: tests/new.sql"),
    "a branch": (on_a_branch, "the head of `main`"),
    "a branch that appoints itself": (on_a_branch_that_appoints_itself, "the head of `main`"),
    "not pushed": (ahead_of_the_remote, "the head of `main`"),
    "not pulled": (lambda shop: commit(clone(shop), "FIN-2: Theirs"), "the head of `main`"),
    "a remote out of reach": (lambda shop: shutil.rmtree(clone(shop)), "Cannot reach the remote"),
    "no such branch": (lambda shop: shop.commit(POLICY, "", "  branch: live\n"), "no branch"),
    "not in scope": (lambda shop: shop.commit(POLICY, "marts/**", "marts/dim_*"), "applies_to"),
}


def test_a_clean_head_is_certified_whatever_lies_beside_the_project(shop):
    clone(shop)
    write(shop.folder, {"notes.txt": "", "target/run/x.sql": "", "evidence/runs.csv": ""})
    result = shop.orders()
    assert (result["verdict"], result["mode"]) == ("certified", "certification")
    assert result["commit"] == shop.first
    assert (result["catalog"]["status"], result["catalog"]["reason_code"]) == (
        "skipped",
        "no_catalog",
    )
    assert shop.labels()[ORDERS] == "certified"


def test_a_new_file_counts_in_any_folder_that_the_project_names(shop):
    shop.commit("dbt_project.yml", "", "seed-paths: [data/static]\n")
    write(shop.folder, {"data/export.csv": "", "data/static/rates.csv": ""})
    assert shop.orders()["mode_reason"].endswith("changes: data/static/rates.csv.")


def assert_only_rehearsed(shop, result, why):
    assert (result["verdict"], result["mode"]) == ("passed", "rehearsal")
    assert why in result["mode_reason"]
    assert shop.labels("fct_orders")[ORDERS] != "certified"


@pytest.mark.parametrize("name", SITUATIONS)
def test_a_checkout_that_is_not_the_clean_head_only_rehearses(shop, name):
    arrange, why = SITUATIONS[name]
    arrange(shop)
    assert_only_rehearsed(shop, shop.orders(), why)


@pytest.mark.parametrize(
    ("options", "env", "why"),
    [
        (["--keep-going"], {}, "--keep-going"),
        (["--target", "prod"], {}, "--target"),
        (["--policy", POLICY], {}, "--policy"),
        ([], {"CERTIFY_TARGET": "dev"}, "--target"),
        ([], {"DBT_TARGET": "dev"}, "DBT_TARGET"),
    ],
)
def test_other_terms_only_rehearse(shop, monkeypatch, options, env, why):
    monkeypatch.chdir(shop.folder)
    assert_only_rehearsed(shop, shop.orders(*options, env=env), why)


def test_some_of_the_gates_only_rehearse(shop):
    request = RunRequest(["fct_orders"], gates=("static", "catalog", "traceability"))
    (result,) = run(Settings(project_dir=shop.folder), request).results
    assert_only_rehearsed(shop, result.model_dump(), "Only some gates")


def test_a_commit_with_no_policy_is_rehearsed_under_the_defaults(shop):
    commit(shop.folder, "FIN-2: Drop the policy", {POLICY: None})
    result = shop.orders(exit_code=1)
    assert (result["mode"], result["mode_reason"]) == ("rehearsal", f"The commit has no {POLICY}.")
    assert "contract" in {finding["rule"] for finding in result["static"]["findings"]}


def test_without_git_it_rehearses_and_skips_traceability(shop):
    shutil.rmtree(shop.folder / ".git")
    result = shop.orders()
    assert_only_rehearsed(shop, result, "not in a git repository")
    assert result["traceability"]["status"] == "skipped"


def test_a_rehearsal_neither_withdraws_a_label_nor_clears_a_failure(shop):
    shop.orders()
    shop.execute(DUPLICATE)
    assert shop.orders("--keep-going", exit_code=1)["mode"] == "rehearsal"
    assert shop.labels()[ORDERS] == "certified"
    shop.orders(exit_code=1)
    shop.execute("create or replace table raw_orders as select distinct * from raw_orders")
    assert shop.orders("--keep-going")["verdict"] == "passed"
    assert shop.labels()[ORDERS] == "failed"


def test_a_dry_run_records_nothing(shop):
    assert shop.orders("--dry-run")["mode"] == "rehearsal"
    assert shop.answer("history", "fct_orders")["runs"] == []


def test_a_certification_reads_the_commit_even_where_git_hides_an_edit(shop):
    committed = shop.orders()["fingerprint"]
    git(shop.folder, "update-index", "--assume-unchanged", YAML)
    shop.write(YAML, "[positive]", "[]")
    shop.write(".git/info/exclude", "", "tests/ignored.sql\n")
    shop.write("tests/ignored.sql", "", "from {{ ref('fct_orders') }}")
    assert shop.orders()["fingerprint"] == committed
    assert shop.orders("--keep-going", exit_code=1)["fingerprint"] != committed


def test_a_remote_repository_is_certified_at_its_head_with_no_checkout(shop, tmp_path):
    shutil.rmtree(shop.folder / ".certify")
    shop.write()  # not committed, so it must not count
    database = f"path: {shop.folder}/prod.duckdb"
    profile = FILES["profiles.yml"].replace("path: prod.duckdb", database)
    done = invoke(
        *("run", "fct_orders", "--repo", shop.folder.as_uri(), "--format", "json"),
        *("--profiles-dir", write(tmp_path / "profiles", {"profiles.yml": profile})),
        *("--state-dir", tmp_path / "state"),
    )
    [result] = json.loads(done.stdout)["results"]
    assert (result["verdict"], result["commit"]) == ("certified", shop.first)
    assert not (shop.folder / ".certify").exists()
