"""Each mistake gets one clear message, and the exit code that scripts rely on."""

import subprocess
import sys

import pytest

from certification_pipeline.warehouses.duckdb import copying
from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.shop import ORDERS, POLICY, PROJECT
from certification_pipeline_tests.support import certify


def refusal(done):
    assert (done.exit_code, done.stdout) == (2, ""), done
    assert "\n" not in done.stderr
    return done.stderr


def test_a_broken_policy_is_one_line_from_the_installed_command(shop):
    shop.commit(POLICY, "", "  sandbox:\n    partitions_to_tset: 3\n")
    done = certify("run", cwd=shop.folder)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.splitlines() == [
        "Reading the project",
        "error: certification.yml:5: unknown key `sandbox.partitions_to_tset`. "
        "Did you mean `partitions_to_test`?",
    ]


@pytest.mark.parametrize("command", ["run", "check", "status", "history"])
def test_an_unknown_model_gets_the_nearest(shop, command):
    assert "Did you mean `fct_orders`?" in refusal(shop.certify(command, "fct_order"))


@pytest.mark.parametrize("selector", ["", "/", "!", "[", "a/**/[!", "#", " "])
def test_an_odd_selector_matches_nothing(shop, selector):
    assert "No model matches" in refusal(shop.certify("check", selector))


def test_an_impossible_glob_is_named(shop):
    assert "`[z-a]` is not a valid glob" in refusal(shop.certify("check", "[z-a]"))


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["run", "int_orders"], "is ephemeral"),
        (["run", "--target", "prd"], "no target `prd`. Did you mean `prod`?"),
        (["run", "--policy", "absent.yml"], "Cannot read the policy absent.yml"),
        (["run", "--profiles-dir", "absent"], "no profiles.yml in absent"),
        (["check", "--manifest", "absent.json"], "Cannot read the manifest absent.json"),
        (["check", "--manifest", POLICY], "is not a dbt manifest"),
        (["check", "--changed-since", "mian"], "git knows no `mian`"),
        (["check", "--output", "models"], "Cannot write models"),
        (["status", "--state-dir", POLICY], "Choose another --state-dir"),
    ],
)
def test_a_bad_option(shop, monkeypatch, arguments, said):
    monkeypatch.chdir(shop.folder)
    assert said in refusal(shop.certify(*arguments))


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ((PROJECT, "rate: 2", "rate: 2: 3"), "dbt_project.yml:4: not valid YAML"),
        (("profiles.yml", "shop:", "shops:"), "no profile `shop`. Did you mean `shops`?"),
        (("profiles.yml", "prod.duckdb", "\"{{ env_var('UNSET') }}\""), "variable UNSET"),
    ],
)
def test_a_broken_project_file(shop, change, said):
    shop.write(*change)
    assert said in refusal(shop.certify("check"))


@pytest.mark.parametrize("command", ["run", "check", "status"])
def test_a_folder_that_is_no_project_is_left_empty(tmp_path, command):
    assert "no dbt_project.yml" in refusal(invoke(command, "--project-dir", tmp_path))
    assert list(tmp_path.iterdir()) == []


def test_a_missing_database_is_not_created_and_withdraws_no_label(shop):
    shop.orders()
    (database := shop.folder / "prod.duckdb").unlink()
    sandbox = shop.orders(exit_code=3)["sandbox"]
    assert (sandbox["reason_code"], sandbox["findings"]) == ("database_missing", [])
    assert "prod.duckdb" in sandbox["reason"]
    assert not database.exists()
    assert shop.labels()[ORDERS] == "certified"


def test_a_locked_database_is_inconclusive(shop, monkeypatch):
    monkeypatch.setattr(copying, "WAIT_SECONDS", 0.5)
    script = "import duckdb; held = duckdb.connect('prod.duckdb'); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], cwd=shop.folder, **pipes) as writer:
        writer.stdout.readline()
        sandbox = shop.orders(exit_code=3)["sandbox"]
        writer.communicate(b"\n")
    assert (sandbox["reason_code"], sandbox["findings"]) == ("database_locked", [])
