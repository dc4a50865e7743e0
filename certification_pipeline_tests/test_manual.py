"""The manual says what the product does."""

import os
import re
import subprocess
import sys
from importlib.metadata import version

import jsonschema
import yaml

from certification_pipeline.cli.app import app
from certification_pipeline.policy import parse_policy
from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.support import BIN, ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").glob("*.md")]
HEAVY = {"anthropic", "dagster", "datahub", "dbt", "duckdb", "google", "sqlalchemy", "sqlglot"}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def without_figures(text):
    """Dates, amounts and commits depend on the day."""
    return re.sub(r"( and)? *\b[\da-f]*\d[\da-f]*\b|\W", "", text)


def test_the_generated_pages_are_current():
    subprocess.run([sys.executable, ROOT / "docs" / "generate.py", "--check"], check=True)


def test_every_link_between_pages_leads_somewhere():
    links = [
        (page, *link)
        for page in PAGES
        for link in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text())
    ]
    assert len(links) > 30
    for page, path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), (page.name, path)
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
            assert anchor in anchors, (page.name, path, anchor)


def test_every_policy_in_the_manual_is_valid():
    policies = [text for page in PAGES for text in blocks(page, "yaml") if "applies_to" in text]
    assert policies
    assert all(parse_policy(text).applies_to for text in policies)


def test_the_manual_lists_every_command():
    names = {c.name or c.callback.__name__.replace("_", "-") for c in app.registered_commands}
    assert set(re.findall(r"`certify (\w[\w-]*)", (ROOT / "docs/report.md").read_text())) == names


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", BIN / "certify", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = set(re.findall(r"\| +(\w+)", done.stderr))
    assert "typer" in imported
    assert not imported & HEAVY


def test_the_version_is_the_installed_one():
    assert invoke("--version") == (0, f"certify {version('certification-pipeline')}\n", "")


def test_the_readmes_commands_run(tmp_path):
    install, next_steps = blocks(ROOT / "README.md", "sh")[:2]
    for target in re.findall(r"^make (\w+)", install, re.MULTILINE):
        subprocess.run(["make", "--dry-run", target], cwd=ROOT, capture_output=True, check=True)

    demo = invoke("demo", "--dir", tmp_path / "certify-demo")
    assert demo.exit_code == 0, demo
    for line in "".join(blocks(ROOT / "README.md", "text")).splitlines():
        assert without_figures(line) in without_figures(demo.stdout), line

    script = next_steps.replace("$PWD/.venv/bin", str(BIN))
    done = subprocess.run(
        ["bash", "-e", "-c", script], cwd=tmp_path, env=os.environ, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    folder = tmp_path / "certify-demo"
    assert (folder / "evidence" / "index.html").is_file()

    report = yaml.safe_load(invoke("run", "--format", "json", "--project-dir", folder).stdout)
    jsonschema.validate(report, yaml.safe_load((ROOT / "docs/report.schema.json").read_text()))
    assert [result["verdict"] for result in report["results"]] == ["certified"] * 7
