"""Reading a project with dbt itself. Each start takes seconds, so each test asks several things."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files

import pytest

from certification_pipeline.project.dbt import Dbt
from certification_pipeline.project.workspace import open_working_tree
from certification_pipeline.settings import Settings
from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.shop import (
    CLIENTS_SQL,
    FILES,
    MACROS,
    ORDERS_SQL,
    PROJECT,
    Shop,
)
from certification_pipeline_tests.support import commit, dbt, git, write


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path / "shop")


def contents(folder):
    ours = {".certify", "certify"}  # the caches, and the ledger in the git folder
    paths = (path for path in folder.rglob("*") if path.is_file() and ours.isdisjoint(path.parts))
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in paths}


def test_a_model_that_does_not_compile_stops_no_other_and_nothing_of_the_users_changes(shop):
    write(shop.folder, {".gitignore": "*.duckdb\ntarget\n", "target/manifest.json": "theirs"})
    shop.write(ORDERS_SQL, "", "{% do run_query('select count(*) from raw_orders') %}")
    shop.write("models/marts/dim_writer.sql", "", "{% do run_query('create table t(a int)') %}")
    shop.commit(CLIENTS_SQL, "region()", "regoin()")
    before = contents(shop.folder)
    clients, writer, orders = shop.answer("run", exit_code=1)["results"]
    assert "'regoin' is undefined" in clients["gates"][0]["reason"]
    assert (clients["verdict"], writer["verdict"]) == ("failed", "failed")
    assert "read-only mode" in json.dumps(writer)
    assert orders["verdict"] == "certified"
    assert contents(shop.folder) == before
    assert git(shop.folder, "status", "--porcelain") == ""


def test_a_project_that_dbt_cannot_parse_is_one_message_with_the_users_path(shop):
    shop.write(ORDERS_SQL, "int_orders", "int_order")
    done = shop.certify("check")
    assert (done.exit_code, done.stdout) == (2, "")
    assert done.stderr.startswith("dbt cannot parse the project")
    assert f"({ORDERS_SQL})" in done.stderr
    assert "'int_order'" in done.stderr
    assert "\n" not in done.stderr


def test_packages_are_installed_once_and_a_local_one_is_read_afresh(tmp_path, monkeypatch):
    installs, deps = [], Dbt.deps
    monkeypatch.setattr(Dbt, "deps", lambda *given: installs.append(deps(*given)))
    shop = Shop(tmp_path / "shop")
    shutil.rmtree(shop.folder / ".git")
    kept = "{% macro kept() %}where true{% endmacro %}"
    write(tmp_path / "tools", {PROJECT: "name: tools", MACROS: kept})
    shop.write("packages.yml", "", "packages: [local: ../tools]")
    shop.write(ORDERS_SQL, "", "{{ tools.kept() }}")
    commit(tmp_path, "FIN-1: Start")

    def models(_):
        with open_working_tree(Settings(project_dir=shop.folder)) as workspace:
            return set(workspace.project.nodes)

    with ThreadPoolExecutor(2) as at_once:
        first, second = at_once.map(models, range(2))
    assert first == second
    assert shop.orders()["verdict"] == "certified"
    commit(tmp_path, "FIN-2", {f"tools/{MACROS}": kept.replace("true", "false")})
    assert shop.orders(exit_code=3)["sandbox"]["reason_code"] == "no_rows"
    assert len(installs) == 1
    assert git(tmp_path, "status", "--porcelain") == ""


def test_files_saved_on_windows_are_certified_with_the_same_fingerprint(shop):
    plain = shop.orders(command="check")["fingerprint"]
    texts = {path: text for path, text in FILES.items() if path != ".gitignore"}
    commit(shop.folder, "FIN-2", {p: "\ufeff" + t.replace("\n", "\r\n") for p, t in texts.items()})
    result = shop.orders()
    assert (result["verdict"], result["fingerprint"]) == ("certified", plain)
    assert {test["status"] for test in result["sandbox"]["tests"]} == {"pass"}


def test_the_null_id_in_dbts_starter_project_is_found(tmp_path):
    profile = "starter: {target: dev, outputs: {dev: {type: duckdb, path: dev.duckdb}}}"
    # What `dbt init` does, less its look for a newer dbt.
    folder = shutil.copytree(files("dbt.include.starter_project"), tmp_path / "starter")
    project = (folder / PROJECT).read_text().format(project_name="starter", profile_name="starter")
    dbt(write(folder, {PROJECT: project, "profiles.yml": profile}), "run")
    done = invoke("run", "--keep-going", "--format", "json", "--project-dir", folder)
    assert done.exit_code == 1
    tests = {
        test["test"].split(".")[2]: (test["status"], test["failures"])
        for result in json.loads(done.stdout)["results"]
        for gate in result["gates"]
        for test in gate.get("tests", ())
    }
    assert tests == {
        "not_null_my_first_dbt_model_id": ("fail", 1),
        "unique_my_first_dbt_model_id": ("pass", 0),
        "not_null_my_second_dbt_model_id": ("pass", 0),
        "unique_my_second_dbt_model_id": ("pass", 0),
    }


def test_a_profiles_secret_reaches_no_file_or_report(shop, monkeypatch):
    secret, leaks, close = "a-password-for-the-test", [], Dbt.close

    def search_then_close(dbt):
        own = (path for path in dbt.scratch.rglob("*") if path.is_file())
        leaks.extend(path.name for path in own if secret.encode() in path.read_bytes())
        close(dbt)

    monkeypatch.setattr(Dbt, "close", search_then_close)
    output = "{type: duckdb, path: prod.duckdb, password: \"{{ env_var('PASSWORD') }}\"}"
    shop.write("profiles.yml", "{type: duckdb, path: prod.duckdb}", output)
    result = shop.orders(command="check", env={"PASSWORD": secret})
    assert (leaks, secret in json.dumps(result)) == ([], False)


def test_a_model_in_a_hidden_folder_is_read_as_dbt_reads_it(shop):
    shop.write("models/.old/stg_old.sql", "", "select 1 as client_id")
    shop.commit(CLIENTS_SQL, "stg_clients", "stg_old")
    dbt(shop.folder, "parse")
    assert shop.certify("check").exit_code == 0
