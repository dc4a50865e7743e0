"""What the dbt process can be asked."""

import gc
import os
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from dbt.adapters.factory import get_adapter_by_type
from dbt.cli import requires
from dbt.cli.main import dbtRunner
from dbt.config.profile import Profile
from dbt.config.renderer import ProfileRenderer
from dbt.flags import get_flags, set_flags
from dbt_common.context import get_invocation_context, set_invocation_context
from dbt_common.events.functions import reset_metadata_vars

from .access import Access, credentials_of
from .compiler import Compiler
from .environment import Environment
from .partial_parse import parse_with_care

_QUIET = (
    *("--log-level", "none", "--log-level-file", "none"),
    *("--no-send-anonymous-usage-stats", "--no-use-colors"),
)

# The commit decides these, whatever the user's shell says. `env_var` still reads them.
_OVERRULED = (
    *("PROFILE", "TARGET", "DEFER", "STATE", "FAVOR_STATE", "EMPTY", "SAMPLE", "WRITE_JSON"),
    *("WARN_ERROR", "WARN_ERROR_OPTIONS", "PARTIAL_PARSE_FILE_DIFF", "PARTIAL_PARSE_FILE_PATH"),
)


class Worker:
    def __init__(self) -> None:
        self._environment = Environment()
        for name in _OVERRULED:
            for prefix in "DBT_", "DBT_ENGINE_":
                os.environ.pop(prefix + name, None)
        reset_metadata_vars()  # which the warm process has read from its own environment
        self._compilers: dict[str, Compiler] = {}
        requires.set_flags = self._set_flags_of_a_build  # type: ignore[attr-defined]

    def answer(self, do: str, **request: Any) -> dict[str, Any]:
        try:
            answer: dict[str, Any] = getattr(self, do)(**request)
        except Exception as error:
            answer = {"error": str(error), "classes": [k.__name__ for k in type(error).__mro__]}
        return answer | {"env_values": sorted(self._environment.values_read)}

    def render(self, value: Any, variables: dict[str, Any], unset: str | None) -> dict[str, Any]:
        """A part of `profiles.yml`. `unset` stands in for a missing environment variable."""
        set_invocation_context(self._environment)
        renderer = ProfileRenderer(variables)
        env_var = renderer.context["env_var"]
        renderer.context["env_var"] = lambda var, default=unset: env_var(var, default)
        return {"rendered": renderer.render_data(value)}

    def deps(self, arguments: list[str]) -> dict[str, Any]:
        invoke("deps", *arguments)
        return {}

    def parse(
        self,
        key: str,
        arguments: list[str],
        target_path: str,
        profile: str,
        target: str,
        output: dict[str, Any],
    ) -> dict[str, Any]:
        """The profile is handed over in memory, so that its secrets reach no file."""

        def given_profile(*_: Any, **__: Any) -> Profile:
            threads = output.get("threads") or 1
            return Profile.from_credentials(credentials_of(output), threads, profile, target)

        Profile.render = given_profile  # type: ignore[method-assign]
        parse = partial(invoke, "parse", *arguments, "--target-path", target_path)
        manifest = parse_with_care(parse, self._environment, Path(target_path))
        gc.freeze()
        gc.set_threshold(50_000)  # each node's context is thousands of objects
        gc.enable()
        adapter = get_adapter_by_type(manifest.metadata.adapter_type)
        self._compilers[key] = Compiler(manifest, adapter.config, any(_verdict_flags().values()))
        return {"adapter_version": _adapter_version(adapter.type()), "flags": _verdict_flags()}

    def compile(
        self,
        key: str,
        unique_id: str,
        incremental: bool,
        connection: dict[str, Any] | None,
        columns: list[tuple[list[str], list[tuple[str, str]]]],
        text: str | None = None,
    ) -> dict[str, Any]:
        compiler = self._compilers[key]
        with Access(compiler.adapter, connection, columns) as access:
            return compiler.compile(unique_id, incremental, access, text) | access.report()

    def _set_flags_of_a_build(self, flags: Any) -> None:
        """Macros branch on these, also while they are parsed."""
        if flags.WHICH == "parse":
            for name, value in ("which", "build"), ("full_refresh", False):
                object.__setattr__(flags, name, value)
                object.__setattr__(flags, name.upper(), value)
        set_flags(flags)
        get_invocation_context()._env = self._environment


def invoke(*arguments: str) -> Any:
    outcome = dbtRunner().invoke([*arguments, *_QUIET])
    if not outcome.success:
        raise outcome.exception or RuntimeError(f"`dbt {arguments[0]}` failed.")
    return outcome.result


def _adapter_version(adapter: str) -> str:
    try:
        return str(import_module(f"dbt.adapters.{adapter}.__version__").version)
    except ModuleNotFoundError:
        return str(import_module(f"dbt.adapters.{adapter}.__about__").version)


def _verdict_flags() -> dict[str, Any]:
    flags = get_flags()
    options, names = flags.WARN_ERROR_OPTIONS, flags.WARN_ERROR_OPTIONS._valid_error_names
    return {
        "warn_error": bool(flags.WARN_ERROR),
        "errors": [name for name in names if options.includes(name)],
    }
