"""What dbt is given, which dbt is accepted, and what is left when a run is stopped."""

import json
import os
import signal
import subprocess
import sys
import tempfile

import pytest

from certification_pipeline.errors import InputError
from certification_pipeline.project.scratch import scratch_folder
from certification_pipeline.project.workspace import open_working_tree
from certification_pipeline.settings import Settings
from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.shop import Shop
from certification_pipeline_tests.support import BIN, commit, git, write

PROJECT = {
    "dbt_project.yml": "{name: p, profile: p}",
    "profiles.yml": "p: {outputs: {default: {type: duckdb}}}",
    "models/a.sql": "select 1",
}
OURS = ("ANTHROPIC_API_KEY", "CERTIFY_WEBHOOK_URL", "DATAHUB_GMS_TOKEN", "GITHUB_TOKEN")


def test_no_macro_can_read_our_tokens_or_the_ledgers_address(tmp_path, monkeypatch):
    ledger = "postgresql://certify@127.0.0.1/ledger"
    given = dict.fromkeys([*OURS, "PGPASSWORD"], "ours") | {"ANY_NAME": ledger, "DBT_OWN": "dbt's"}
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    reads = "".join(f"{{{{ env_var('{name}', '') }}}}" for name in given)
    settings = Settings(write(tmp_path, PROJECT | {"models/a.sql": reads}), ledger=ledger)
    with open_working_tree(settings) as workspace:
        assert workspace.compile(["model.p.a"]).compiled["model.p.a"] == "dbt's"
    write(tmp_path, {"models/a.sql": "{{ env_var('GITHUB_TOKEN') }}"})
    with (
        pytest.raises(InputError, match="GITHUB_TOKEN, which is kept"),
        open_working_tree(settings),
    ):
        pass


def test_dbt_renders_the_profile(tmp_path, monkeypatch):
    output = {
        "type": "bigquery",
        "method": "service-account",
        "keyfile": "keys/reader.json",
        "project": "{{ var('project') }}",
        "dataset": "{{ fromjson(env_var('DBT_PLACES'))['dataset'] }}",
        "location": "{{ modules.re.sub('-.*', '', 'EU-west') }}",
    }
    profiles = {"p": {"target": "dev", "outputs": {"dev": {"type": "duckdb"}, "prod": output}}}
    write(tmp_path, {"elsewhere/profiles.yml": json.dumps(profiles)})
    policy = "certification: {applies_to: [models/**], dbt: {vars: {project: acme}}}"
    folder = write(tmp_path / "p", PROJECT | {"certification.yml": policy})
    monkeypatch.setenv("DBT_PLACES", '{"dataset": "marts"}')
    monkeypatch.setenv("DBT_ENGINE_PROFILES_DIR", str(tmp_path / "elsewhere"))
    monkeypatch.setenv("DBT_ENGINE_TARGET", "prod")
    with open_working_tree(Settings(folder)) as workspace:
        rendered = {"project": "acme", "dataset": "marts", "location": "EU"}
        keyfile = {"keyfile": str(folder / "keys/reader.json")}
        assert workspace.production_target().output == output | rendered | keyfile


@pytest.mark.parametrize("kind", ["Fusion", "dbt 2"])
def test_a_dbt_that_cannot_be_driven_is_refused_by_name(tmp_path, kind):
    files = {"bin/dbt": "#!/bin/sh\n"}
    if kind == "dbt 2":
        files["lib/dbt_core-2.0.0.dist-info/METADATA"] = "Name: dbt-core\nVersion: 2.0.0\n"
        files["bin/python"] = f'#!/bin/sh\nPYTHONPATH={tmp_path}/lib exec {sys.executable} "$@"\n'
    write(tmp_path, PROJECT | files)
    for program in (tmp_path / "bin").iterdir():
        program.chmod(0o700)
    done = invoke("check", "--project-dir", tmp_path, "--dbt-executable", tmp_path / "bin/dbt")
    assert (done.exit_code, "dbt 2 and dbt Fusion" in done.stderr) == (2, True), done


def test_ctrl_c_stops_a_compile_that_would_not_end(tmp_path):
    loops = "{% for _ in range(99999 * execute) %}" * 2 + "{% endfor %}" * 2
    write(tmp_path, PROJECT | {"models/a.sql": loops})
    command = [BIN / "certify", "check", "a", "--verbose"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        assert any("dbt compile" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == 130


def test_a_killed_runs_folder_is_swept_and_a_live_ones_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    killed = "import os; held = scratch_folder(); held.__enter__(); os.kill(os.getpid(), 9)"
    code = f"from {scratch_folder.__module__} import scratch_folder; {killed}"
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"TMPDIR": str(tmp_path)})
    [left] = tmp_path.iterdir()
    with scratch_folder() as live, scratch_folder():
        assert (left.exists(), live.exists()) == (False, True)


def test_runs_that_start_as_others_end_leave_each_others_folders_alone(tmp_path):
    code = f"""
from {scratch_folder.__module__} import scratch_folder
for _ in range(300):
    with scratch_folder() as scratch:
        (scratch / "file").write_text("mine")
        assert (scratch / "file").read_text() == "mine"
"""
    env = os.environ | {"TMPDIR": str(tmp_path)}
    runs = [subprocess.Popen([sys.executable, "-c", code], env=env) for _ in range(4)]
    assert [run.wait() for run in runs] == [0] * 4
    assert not list(tmp_path.iterdir())


def test_tests_in_a_submodule_count_and_no_label_stands_while_it_is_not_here(tmp_path):
    shop = Shop(tmp_path / "shop")
    shop.folder = shop.folder.rename(tmp_path / "Finance%20Models #1?")  # nothing reads it as a URL
    assert shop.orders()["verdict"] == "certified"
    commit(tmp_path / "shared", "A test", {"t.sql": "select * from {{ ref('fct_orders') }}"})
    git(shop.folder, "-c", "protocol.file.allow=always", "submodule", "add", "../shared", "tests/s")
    commit(shop.folder, "FIN-2: Share a test")
    git(shop.folder, "submodule", "deinit", "tests/s")
    done = shop.certify("run")
    assert (done.exit_code, "the submodule tests/s" in done.stderr) == (3, True), done
    assert "certified" not in shop.labels().values()
    git(shop.folder, "-c", "protocol.file.allow=always", "submodule", "update", "--init")
    assert shop.orders(exit_code=1)["verdict"] == "failed"
