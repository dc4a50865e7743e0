"""Spares dbt work that it would otherwise repeat. None of this changes what it answers."""

import json
import multiprocessing
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import jinja2
from dbt import mp_context
from dbt.artifacts.schemas import base as artifacts
from dbt_common.clients.jinja import MacroFuzzEnvironment
from dbt_common.utils.encoding import JSONEncoder

_compiled: dict[tuple[object, ...], Any] = {}


def install() -> None:
    MacroFuzzEnvironment.compile = _compile_once  # type: ignore[method-assign, assignment]
    artifacts.write_json = _write_json  # type: ignore[attr-defined, assignment]
    with suppress(ImportError):
        from dbt_common.tests import enable_test_caching

        enable_test_caching()  # of each macro's syntax tree, by its text
    if sys.platform == "linux":  # dbt's locks would each be registered with one more process
        mp_context._MP_CONTEXT = multiprocessing.get_context("fork")  # type: ignore[assignment]


def _compile_once(environment: jinja2.Environment, source: str) -> Any:
    """Every generic test of one kind is the same template."""
    key = (source, type(environment), environment.undefined is jinja2.Undefined)
    if key not in _compiled:
        _compiled[key] = jinja2.Environment.compile(environment, source)
    return _compiled[key]


def _write_json(path: str, content: Any) -> None:
    """Unlike `json.dump`, which dbt calls, `json.dumps` is written in C."""
    Path(path).write_text(json.dumps(content, cls=JSONEncoder))
