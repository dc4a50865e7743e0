import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
import yaml

from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.sample import certified_sample
from certification_pipeline_tests.support import git, write

KEY = "a-key-for-the-loopback-server"


class _Models(BaseHTTPRequestHandler):
    def do_GET(self):
        status = 200 if self.path == "/v1/models/claude-sonnet-5-5" else 404
        self.send_response(status if self.headers["authorization"] == f"Bearer {KEY}" else 401)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(b'{"id": "claude-sonnet-5-5", "type": "model"}')

    def log_message(self, *_):
        pass


@pytest.fixture
def api():
    with HTTPServer(("127.0.0.1", 0), _Models) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield {"ANTHROPIC_BASE_URL": f"http://127.0.0.1:{server.server_port}"}
        server.shutdown()


def doctor(folder, *arguments, env=None):
    done = invoke("doctor", "--project-dir", folder, "--format", "json", *arguments, env=env)
    made = json.loads(done.stdout)["checks"]
    checks = {check["check"]: check for check in made if check["status"] != "warning"}
    assert all(check["remedy"] for check in checks.values() if check["status"] == "failed")
    return done.exit_code, checks, [c["detail"] for c in made if c["status"] == "warning"]


def having(status, checks):
    return [name for name, check in checks.items() if check["status"] == status]


def with_policy(demo, **keys):
    policy = yaml.safe_load((demo.path / "certification.yml").read_text())
    policy["certification"] |= {"triage": {"agent": True}} | keys
    write(demo.path, {"certification.yml": yaml.safe_dump(policy)})
    return demo


def test_what_does_nothing_gets_a_warning_and_fails_nothing(tmp_path, api):
    waiver = {"rule": "owner", "reason": "Soon", "approver": "audit", "expires": "2099-01-01"}
    demo = with_policy(
        certified_sample(tmp_path),
        waivers=[waiver | {"model": "dim_client"}, waiver | {"model": "dim_clint"}],
        overrides=[{"models": "models/gone/**"}],
    )
    write(demo.path, {"vars.yml": "vars: {rate: 2}"})
    exit_code, checks, warnings = doctor(demo.path, env=api | {"ANTHROPIC_API_KEY": KEY})
    assert (exit_code, len(having("ok", checks))) == (0, 7), checks
    assert f"{demo.path}/" in checks["ledger"]["detail"]
    ignored, waived, overridden = warnings
    assert "ignores vars.yml" in ignored
    assert "`dim_clint`. Did you mean `dim_client`?" in waived and "models/gone/**" in overridden


def test_each_fault_is_found_in_one_go(tmp_path, api):
    demo = with_policy(certified_sample(tmp_path))
    (demo.path / "prod.duckdb").unlink()
    git(demo.path, "branch", "--move", "trunk")
    write(tmp_path, {"catalog.json": '{"nodes": {}, "sources": {}}', "ledger.db": "junk" * 100})
    exit_code, checks, _ = doctor(
        demo.path,
        *("--catalog", tmp_path / "catalog.json", "--ledger", f"sqlite:///{tmp_path}/ledger.db"),
        env=api | {"ANTHROPIC_API_KEY": "a-revoked-key"},
    )
    assert exit_code == 1
    assert having("failed", checks) == ["git", "warehouse", "catalog", "ledger", "agent"]
    assert "no branch `main`" in checks["git"]["detail"]
    assert "prod.duckdb" in checks["warehouse"]["detail"]
    assert "ANTHROPIC_API_KEY" in checks["agent"]["remedy"] and "revoked" not in str(checks)


def test_what_cannot_be_tested_is_not_called_ok(tmp_path, api):
    write(tmp_path, {"dbt_project.yml": "name: shop\nprofile: shop\n"})
    _, checks, _ = doctor(tmp_path, env=api | {"ANTHROPIC_API_KEY": KEY})
    assert having("failed", checks) == ["policy", "git", "dbt"]
    assert having("skipped", checks) == ["warehouse", "catalog", "agent"]
    assert "`triage.agent: true`" in checks["agent"]["detail"]
