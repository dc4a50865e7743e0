"""Talks to one dbt process, which reads a scratch copy of the project and writes only beside it."""

import json
import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.project.git import git_environment
from certification_pipeline.project.target import Target
from certification_pipeline.reasons import Reason

SETUP_SECONDS = 1800

# Where these point or what they select is decided here, whatever the user's shell says.
_OVERRULED = ("PROFILE", "TARGET", "EMPTY", "SAMPLE", "DEFER", "STATE", "FAVOR_STATE", "WRITE_JSON")
_SECRET_WORDS = ("password", "secret", "token", "key")


class DbtError(Exception):
    def __init__(self, message: str, classes: tuple[str, ...]) -> None:
        """`classes` names the class of dbt's exception, and its bases."""
        super().__init__(message, classes)
        self.message = message
        self.classes = classes


class Dbt:
    def __init__(self, scratch: Path, executable: Path | None) -> None:
        self.scratch = scratch
        self.target_path = scratch / "target"
        self._python = _python_beside(executable) if executable else sys.executable
        self._secrets: dict[str, str] = {}
        self._process: subprocess.Popen[str] | None = None
        self._parse_arguments: list[str] = []

    def use_profile(self, target: Target, output: Mapping[str, Any]) -> None:
        """Write the only profile that dbt will see. Its secrets travel in the environment."""
        outputs = {target.name: self._without_secrets(dict(output), secret=False)}
        profile = {target.profile: {"target": target.name, "outputs": outputs}}
        (self.scratch / "profiles.yml").write_text(json.dumps(profile, default=str))

    def deps(self, root: Path, variables: Mapping[str, Any]) -> None:
        self._ask(SETUP_SECONDS, do="invoke", arguments=["deps", *self._flags(root, variables)])

    def parse(self, root: Path, variables: Mapping[str, Any]) -> Path:
        self._parse_arguments = ["parse", *self._flags(root, variables), "--write-json"]
        self._parse_arguments += ["--target-path", str(self.target_path)]
        self._ask(SETUP_SECONDS, do="invoke", arguments=self._parse_arguments)
        return self.target_path / "manifest.json"

    def compile(
        self, unique_id: str, *, connection: Mapping[str, Any] | None, seconds: float
    ) -> str:
        if self._process is None:  # an earlier model ran out of time, and took the process along
            self._ask(SETUP_SECONDS, do="invoke", arguments=self._parse_arguments)
        return str(
            self._ask(seconds, do="compile", unique_id=unique_id, connection=connection)["sql"]
        )

    def start(self) -> "subprocess.Popen[str]":
        if self._process is None:
            overruled = {f"DBT_{e}{name}" for name in _OVERRULED for e in ("", "ENGINE_")}
            env = {k: v for k, v in git_environment().items() if k not in {*overruled, "LC_ALL"}}
            with (self.scratch / "dbt.stderr").open("w") as stderr:
                self._process = subprocess.Popen(
                    # -P: the script's folder holds a dbt.py that would hide the real one.
                    [self._python, "-P", Path(__file__).with_name("dbt_worker.py")],
                    cwd=self.scratch,
                    env=env | self._secrets | {"PYTHONUTF8": "1"},
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=stderr,
                    text=True,
                )
        return self._process

    def close(self) -> None:
        if self._process:
            with self._process as process:
                process.kill()
            self._process = None

    def _flags(self, root: Path, variables: Mapping[str, Any]) -> list[str]:
        return [
            *("--project-dir", str(root), "--profiles-dir", str(self.scratch)),
            *("--vars", json.dumps(variables, default=str)),
            *("--log-path", str(self.scratch), "--log-level", "none", "--log-level-file", "none"),
            *("--no-send-anonymous-usage-stats", "--no-use-colors"),
        ]

    def _ask(self, seconds: float, **request: Any) -> dict[str, Any]:
        process = self.start()
        assert process.stdin and process.stdout
        deadline = threading.Timer(seconds, process.kill)
        deadline.start()
        try:
            os.write(process.stdin.fileno(), json.dumps(request, default=str).encode() + b"\n")
            line = process.stdout.readline()
        except BrokenPipeError:
            line = ""
        finally:
            deadline.cancel()
        if not line:
            raise self._stopped(seconds)
        answer: dict[str, Any] = json.loads(line)
        if "error" in answer:
            raise DbtError(answer["error"], tuple(answer["classes"]))
        return answer

    def _stopped(self, seconds: float) -> Inconclusive:
        self.close()
        said = (self.scratch / "dbt.stderr").read_text(errors="replace").strip()
        cause = said.rpartition("\n")[2] if "Traceback" in said else ""
        return Inconclusive(
            Reason.DBT_STOPPED,
            f"dbt crashed: {cause}" if cause else f"dbt gave no answer within {seconds:g} s.",
        )

    def _without_secrets(self, value: Any, *, secret: bool) -> Any:
        if isinstance(value, dict):
            return {
                key: self._without_secrets(
                    item, secret=secret or any(word in str(key).lower() for word in _SECRET_WORDS)
                )
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self._without_secrets(item, secret=secret) for item in value]
        if not secret or not isinstance(value, str):
            return value
        # dbt blanks the values of DBT_ENV_SECRET_ variables in its errors, and a short
        # one would blank ordinary text.
        name = f"{'DBT_ENV_SECRET_' if len(value) >= 8 else ''}CERTIFY_{len(self._secrets)}"
        self._secrets[name] = value
        return f"{{{{ env_var('{name}') }}}}"


def _python_beside(executable: Path) -> str:
    found = shutil.which(executable)
    python = found and shutil.which("python", path=Path(found).resolve().parent)
    if not python:
        raise InputError(f"{executable} is not the `dbt` of a Python environment.")
    return python
