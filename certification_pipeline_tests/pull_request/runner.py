import json
import os
import re
import subprocess

import yaml

from certification_pipeline_tests.commands import invoke
from certification_pipeline_tests.fakes.github import NUMBER
from certification_pipeline_tests.support import BIN, ROOT, git, write

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())


class Runner:
    """A checkout with a branch, and what GitHub gives a step."""

    def __init__(self, checkout, folder, github):
        self.checkout, self.folder, self.github = checkout, folder, github
        self.base = git(checkout, "rev-parse", "HEAD")
        git(checkout, "switch", "--quiet", "--create", "work")

    def env(self, title="Tidy up", fork=False, head=None, private=False):
        head = head or git(self.checkout, "rev-parse", "HEAD")
        pull = {
            "number": NUMBER,
            "title": title,
            "base": {"ref": "main", "sha": self.base, "repo": {"id": 1}},
            "head": {"ref": "work", "sha": head, "repo": {"id": 2 if fork else 1}},
        }
        event = {"pull_request": pull, "repository": {"private": private}}
        write(self.folder, {"event.json": json.dumps(event), "summary.md": ""})
        return self.github.env | {
            "GITHUB_EVENT_NAME": "pull_request",
            "GITHUB_EVENT_PATH": str(self.folder / "event.json"),
            "GITHUB_STEP_SUMMARY": str(self.folder / "summary.md"),
            "GITHUB_OUTPUT": str(self.folder / "output"),
            "RUNNER_TEMP": str(self.folder),
        }

    def command(self, *arguments, **event):
        where = ("--project-dir", self.checkout)
        return invoke("pull-request", *where, *arguments, env=self.env(**event))

    def step(self, inputs, **event):
        (step,) = (step for step in ACTION["runs"]["steps"] if step.get("id") == "certify")
        given = {name: spec.get("default", "") for name, spec in ACTION["inputs"].items()} | inputs
        env = {k: given[re.search(r"inputs\.(\S+)", v)[1]] for k, v in step["env"].items()}
        (self.folder / "certify").symlink_to(BIN.parent)
        return subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
            cwd=self.checkout,
            env=os.environ | env | self.env(**event),
            capture_output=True,
            text=True,
        )

    @property
    def summary(self):
        return (self.folder / "summary.md").read_text()
