"""Talks to one dbt process, which reads a scratch copy of the project and writes only beside it."""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from certification_pipeline import logs
from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.project.git import git_environment
from certification_pipeline.project.nodes import Relation
from certification_pipeline.project.target import Target
from certification_pipeline.reasons import Reason
from certification_pipeline.settings import Settings

Variables = Mapping[str, Any]
Connection = Mapping[str, Any] | Callable[[Any], Mapping[str, Any]]
"""A warehouse's read-only profile output, with which alone dbt may connect. Or a function that
gives it, for the node on whose behalf dbt compiles."""
Columns = Mapping[Relation, Sequence[tuple[str, str]]]
"""Names and types, which dbt is told in place of what production has."""

SETUP_SECONDS = 1800

# By its path, since the environment may not have this package. The working folder leaves
# `sys.path`, or dbt would import a project's `dbt_*.py` as a plugin.
_LOAD_WORKER = """\
import sys
sys.path = [folder for folder in sys.path if folder]
import importlib.util
spec = importlib.util.spec_from_file_location("dbt_worker", sys.argv[1])
sys.modules[spec.name] = worker = importlib.util.module_from_spec(spec)
spec.loader.exec_module(worker)
worker.main()
"""
# A pull request's macros could print these.
_WITHHELD = re.compile(
    r"(ANTHROPIC|CERTIFY|DATAHUB)_\w+|(ACTIONS|DAGSTER|GH|GITHUB|INPUT)_\w*(TOKEN|PASSWORD|SECRET)"
)
_SUPPORTED = "dbt Core 1.x, from 1.8 on. dbt 2 and dbt Fusion have no Python API to drive."


class DbtError(Exception):
    def __init__(self, message: str, classes: tuple[str, ...]) -> None:
        """`classes` names the class of dbt's exception, and its bases."""
        super().__init__(message, classes)
        self.message = message
        self.classes = classes

    def __str__(self) -> str:
        return self.message

    @property
    def unset_variable(self) -> str | None:
        missing = re.search(r"Env var required but not provided: '(\w+)'", self.message)
        return missing[1] if missing else None


class Dbt:
    def __init__(self, scratch: Path, settings: Settings) -> None:
        self.scratch = scratch
        self.target_path = scratch / "target"
        self.manifest_path = self.target_path / "manifest.json"
        self.version = ""
        self.env_values: set[str] = set()
        """What `env_var` has read so far."""
        self._settings = settings
        self._process: subprocess.Popen[str] | None = None
        self._parsed: set[str] = set()
        self._turn = threading.RLock()

    @property
    def release(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d+", self.version)[:2]))

    def render(self, variables: Variables, value: Mapping[str, Any], unset: str | None) -> Any:
        """Entries of `profiles.yml`. `unset` stands in for a missing environment variable."""
        request = {"value": value, "variables": variables, "unset": unset}
        return self._ask(SETUP_SECONDS, "render", **request)["rendered"]

    def deps(self, root: Path, variables: Variables) -> None:
        with logs.step("dbt deps"):
            self._ask(SETUP_SECONDS, "deps", arguments=self._flags(root, variables))

    def parse(self, root: Path, target: Target, variables: Variables) -> dict[str, Any]:
        """Only the first parse writes `manifest.json`. Later ones are for other vars."""
        written = self.manifest_path.exists()
        arguments = [*self._flags(root, variables), "--target-path", str(self.target_path)]
        with logs.step("dbt parse"):
            answer = self._ask(
                SETUP_SECONDS,
                "parse",
                key=_json(variables),
                arguments=[*arguments, "--no-write-json" if written else "--write-json"],
                profile=target.profile,
                target=target.name,
                output=target.output,
            )
        self._parsed.add(_json(variables))
        return answer

    def compile(
        self, root: Path, target: Target, variables: Variables, seconds: float, **request: Any
    ) -> dict[str, Any]:
        with self._turn:
            if _json(variables) not in self._parsed:  # or an earlier node took the process along
                self.parse(root, target, variables)
            with logs.step(f"dbt compile {request['unique_id']}"):
                return self._ask(seconds, "compile", key=_json(variables), **request)

    def close(self) -> None:
        process, self._process, self._parsed = self._process, None, set()
        if process:
            with suppress(BrokenPipeError), process:
                process.kill()

    def _start(self) -> None:
        named = self._settings.dbt_executable
        environment = {
            name: value
            for name, value in git_environment().items()
            if name != "LC_ALL" and not _is_withheld(name, self._settings)
        }
        python = _python_beside(named) if named else sys.executable
        self._process = _spawn(python, self.scratch, environment | {"PYTHONUTF8": "1"})
        self.version = self._exchange(SETUP_SECONDS, {})["version"] or ""
        if not (1, 8) <= self.release < (2,):
            found = f"dbt {self.version}" if self.version else "not dbt Core"
            raise InputError(f"{named or 'The installed dbt'} is {found}. Use {_SUPPORTED}")

    def _flags(self, root: Path, variables: Variables) -> list[str]:
        return [
            *("--project-dir", str(root), "--profiles-dir", str(self.scratch)),
            *("--vars", _json(variables)),
            *("--log-path", str(self.scratch), "--log-level", "none", "--log-level-file", "none"),
            *("--no-send-anonymous-usage-stats", "--no-use-colors"),
        ]

    def _ask(self, seconds: float, do: str, **request: Any) -> dict[str, Any]:
        with self._turn:
            if self._process is None:
                self._start()
            answer = self._exchange(seconds, {"do": do, **request})
        self.env_values = self.env_values | set(answer["env_values"])
        if "error" in answer:
            error = DbtError(answer["error"], tuple(answer["classes"]))
            if (name := error.unset_variable) and _is_withheld(name, self._settings):
                raise InputError(
                    f"The project reads {name}, which is kept from dbt so that no macro can print "
                    "it. Give dbt its own variable, with a name that starts with DBT_."
                )
            raise error
        return answer

    def _exchange(self, seconds: float, request: dict[str, Any]) -> dict[str, Any]:
        process = self._process
        assert process and process.stdin and process.stdout
        deadline = threading.Timer(seconds, process.kill)
        deadline.daemon = True
        try:
            deadline.start()
            print(_json(request), file=process.stdin, flush=True)
            line = process.stdout.readline()
        except BrokenPipeError:
            line = ""
        finally:
            deadline.cancel()
        if not line.endswith("\n"):
            raise self._stopped(seconds)
        return dict(json.loads(line))

    def _stopped(self, seconds: float) -> Inconclusive:
        self.close()
        said = (self.scratch / "dbt.stderr").read_text(errors="replace").strip()
        cause = said.rpartition("\n")[2] if "Traceback" in said else ""
        return Inconclusive(
            Reason.DBT_STOPPED,
            f"dbt crashed: {cause}" if cause else f"dbt gave no answer within {seconds:g} s.",
        )


def _is_withheld(name: str, settings: Settings) -> bool:
    """Whether an environment variable is kept from dbt: our tokens, and the ledger's address."""
    ledger = settings.ledger or ""
    is_the_ledger = bool(ledger) and os.environ.get(name) == ledger
    is_its_password = name == "PGPASSWORD" and ledger.startswith("postgres")
    return bool(_WITHHELD.fullmatch(name)) or is_the_ledger or is_its_password


def _spawn(python: str, scratch: Path, environment: dict[str, str]) -> "subprocess.Popen[str]":
    with (scratch / "dbt.stderr").open("w") as stderr:
        return subprocess.Popen(
            [python, "-c", _LOAD_WORKER, Path(__file__).with_name("dbt_worker") / "__init__.py"],
            cwd=scratch,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
        )


def _python_beside(executable: Path) -> str:
    found = shutil.which(executable)
    python = found and shutil.which("python", path=Path(found).resolve().parent)
    if not python:
        raise InputError(f"{executable} is not the `dbt` of a Python environment. Use {_SUPPORTED}")
    return python


def _json(value: Any) -> str:
    return json.dumps(value, default=str)
