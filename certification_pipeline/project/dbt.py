"""Talks to one dbt process, which reads a scratch copy of the project and writes only beside it."""

import json
import os
import re
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from certification_pipeline import logs
from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.project.dbt_environment import (
    SUPPORTED,
    environment_of,
    is_withheld,
    python_of,
)
from certification_pipeline.project.dbt_process import Fork, fork, spawn
from certification_pipeline.project.nodes import Relation
from certification_pipeline.project.parse_cache import ParseCache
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
    def __init__(self, scratch: Path, settings: Settings, parses: ParseCache) -> None:
        self.scratch = scratch
        self.parses = parses
        self.manifest_path = scratch / "target-0" / "manifest.json"
        self.version = ""
        self.env_values: set[str] = set()
        """What `env_var` has read so far."""
        self._settings = settings
        self._process: subprocess.Popen[str] | Fork | None = None
        self._adapter = ""
        self._target_paths: dict[str, Path] = {}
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
            self.close()
            self._start(warm=False)  # a fork has no terminal, at which ssh may have to ask
            self._ask(SETUP_SECONDS, "deps", arguments=self._flags(root, variables))

    def parse(self, root: Path, target: Target, variables: Variables) -> dict[str, Any]:
        """Only the first parse writes `manifest.json`. Later ones are for other vars."""
        if isinstance(self._process, Fork) and target.type not in self._process.adapters:
            self.close()  # the next fork has the adapter loaded too
        self._adapter = target.type
        written, target_path = self.manifest_path.exists(), self._target_path(target, variables)
        arguments = self._flags(root, variables)
        with logs.step("dbt parse"):
            answer = self._ask(
                SETUP_SECONDS,
                "parse",
                key=_json(variables),
                arguments=[*arguments, "--no-write-json" if written else "--write-json"],
                target_path=target_path,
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

    def _target_path(self, target: Target, variables: Variables) -> Path:
        """One for each set of vars, which starts with the parse that an earlier run kept."""
        if (key := _json(variables)) not in self._target_paths:
            path = self._target_paths[key] = self.scratch / f"target-{len(self._target_paths)}"
            path.mkdir()
            self.parses.restore(path, self.version, variables, *_unchecked_by_dbt(target))
        return self._target_paths[key]

    def _start(self, warm: bool = True) -> None:
        python, environment = python_of(self._settings), environment_of(self._settings)
        with (self.scratch / "dbt.stderr").open("w") as stderr:
            forked = fork(python, environment, stderr, self._adapter) if warm else None
            self._process = forked or spawn(python, environment, stderr, self.scratch)
        run = {"folder": self.scratch, "environment": environment}
        self.version = self._exchange(SETUP_SECONDS, run)["version"] or ""
        if not (1, 8) <= self.release < (2,):
            found = f"dbt {self.version}" if self.version else "not dbt Core"
            named = self._settings.dbt_executable or "The installed dbt"
            raise InputError(f"{named} is {found}. Use {SUPPORTED}")

    def _flags(self, root: Path, variables: Variables) -> list[str]:
        return [
            *("--project-dir", str(root), "--profiles-dir", str(self.scratch)),
            *("--vars", _json(variables), "--log-path", str(self.scratch)),
        ]

    def _ask(self, seconds: float, do: str, **request: Any) -> dict[str, Any]:
        with self._turn:
            if self._process is None:
                self._start()
            answer = self._exchange(seconds, {"do": do, **request})
        self.env_values = self.env_values | set(answer["env_values"])
        if "error" in answer:
            error = DbtError(answer["error"], tuple(answer["classes"]))
            if (name := error.unset_variable) and is_withheld(name, self._settings):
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


def _unchecked_by_dbt(target: Target) -> tuple[object, ...]:
    """What Jinja can read besides `env_var`, and dbt does not compare with a kept parse."""
    settings = [
        (name, value)  # as `flags` and `dbt_metadata_envs`
        for name, value in sorted(os.environ.items())
        if name.startswith("DBT_") and not name.startswith("DBT_ENV_SECRET")
    ]
    today = [datetime.now(UTC).astimezone(zone).date() for zone in (UTC, None)]
    return target.profile, target.name, target.type, target.output.get("threads"), settings, today


def _json(value: Any) -> str:
    return json.dumps(value, default=str)
