"""The Claude Code plugin: its layout, and that it asks the command line only for what exists."""

import json
import re
import tomllib

import pytest
import yaml
from typer.main import get_command

from certification_pipeline.cli.app import app
from certification_pipeline.rules import all_rules
from certification_pipeline_tests.support import ROOT

PLUGIN = ROOT / "claude_plugin"
PROMPTS = sorted(PLUGIN.rglob("*.md"))
PAGES = [
    ROOT / f"docs/{page}.md"
    for page in ("coding-agents", "pull-requests", "auditors", "datahub", "testing")
]
COMMANDS = get_command(app).commands


def front_matter(path):
    nothing, header, _ = path.read_text().split("---\n", 2)
    assert nothing == ""
    return yaml.safe_load(header)


def flags_of(command):
    return {flag for parameter in command.params for flag in parameter.opts}


def test_the_marketplace_leads_to_the_plugin_of_this_release():
    marketplace = json.loads((ROOT / ".claude-plugin/marketplace.json").read_text())
    (entry,) = marketplace["plugins"]
    assert marketplace["owner"]["name"] and entry["source"] == f"./{PLUGIN.name}"
    manifest = json.loads((PLUGIN / ".claude-plugin/plugin.json").read_text())
    release = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert (manifest["name"], manifest["version"]) == (entry["name"], release)
    assert f"install {entry['name']}@{marketplace['name']}" in PAGES[0].read_text()


def test_each_part_is_where_claude_code_looks():
    parts = {path.relative_to(PLUGIN).as_posix(): front_matter(path) for path in PROMPTS}
    assert {path: header.get("name") for path, header in parts.items()} == {
        "agents/triage.md": "triage",
        "commands/certify.md": None,
        "skills/certified-sql/SKILL.md": "certified-sql",
    }
    assert all(header["description"] for header in parts.values())


def test_the_subagent_can_only_read():
    assert front_matter(PLUGIN / "agents/triage.md")["tools"] == "Read"


def test_nothing_that_spends_or_publishes_is_approved_in_advance():
    granted = ", ".join(front_matter(path).get("allowed-tools", "") for path in PROMPTS)
    for grant in filter(None, granted.split(", ")):
        command = COMMANDS[re.fullmatch(r"Bash\(certify (\w+)( \*)?\)", grant)[1]]
        assert command.name in ("check", "explain", "status", "history")
        assert not flags_of(command) & {"--publish", "--fix", "--triage"}


@pytest.mark.parametrize("path", PROMPTS + PAGES, ids=lambda path: path.name)
def test_each_command_and_flag_exists(path):
    uses = re.findall(r"(?m)(?:^|[`(])certify ([a-z-]+)([^`)\n#]*)", path.read_text())
    assert uses
    for name, rest in uses:
        assert set(re.findall(r"--[a-z-]+", rest)) <= flags_of(COMMANDS[name]), name
    alone = set(re.findall(r"`(--[a-z-]+)", path.read_text()))
    assert alone <= set().union(*map(flags_of, COMMANDS.values()))


def test_the_plugin_holds_no_copy_of_a_rule():
    text = "".join(path.read_text() for path in PROMPTS)
    ids = list(all_rules())
    assert ids and not [each for each in ids if (each if "_" in each else f"`{each}`") in text]
