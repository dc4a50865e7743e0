"""Spares dbt work that it would otherwise repeat. None of this changes what it answers."""

import json
import multiprocessing
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
from dbt import mp_context
from dbt.artifacts.schemas import base as artifacts
from dbt_common.clients.jinja import MacroFuzzEnvironment
from dbt_common.utils.encoding import JSONEncoder
from mashumaro.jsonschema import schema

_parsed: dict[str, Any] = {}
_compiled: dict[tuple[object, ...], Any] = {}


def install() -> None:
    MacroFuzzEnvironment.compile = _compile_once  # type: ignore[method-assign, assignment]
    MacroFuzzEnvironment.parse = _parse_once  # type: ignore[method-assign, assignment]
    MacroFuzzEnvironment.make_globals = _merge_globals  # type: ignore[method-assign, assignment]
    if hasattr(schema, "_default"):
        schema._default = partial(_plain_default, schema._default)
    artifacts.write_json = _write_json  # type: ignore[attr-defined, assignment]
    with suppress(ImportError):
        from dbt_common.tests import enable_test_caching

        enable_test_caching()  # of what is found in each macro, by its text
    if sys.platform == "linux":  # dbt's locks would each be registered with one more process
        mp_context._MP_CONTEXT = multiprocessing.get_context("fork")  # type: ignore[assignment]


def _compile_once(environment: jinja2.Environment, source: str) -> Any:
    """Every generic test of one kind is the same template."""
    key = (source, type(environment), environment.undefined is jinja2.Undefined)
    if key not in _compiled:
        _compiled[key] = jinja2.Environment.compile(environment, source)
    return _compiled[key]


def _parse_once(environment: jinja2.Environment, source: str) -> Any:
    """dbt parses each macro for its name, and again for what it calls."""
    if source not in _parsed:
        _parsed[source] = jinja2.Environment.parse(environment, source)
    return _parsed[source]


def _merge_globals(environment: jinja2.Environment, context: Any) -> dict[str, Any]:
    """Jinja would chain them, and then copy the chain key by key, with a key for every macro."""
    return {**environment.globals, **(context or {})}


def _plain_default(serialize: Any, kind: Any, value: Any, *more: Any, **named: Any) -> Any:
    """To write a field's default into a JSON schema, mashumaro compiles a class around it."""
    is_plain = value is None or type(value) in (bool, int, str)
    return value if is_plain else serialize(kind, value, *more, **named)


def _write_json(path: str, content: Any) -> None:
    """Unlike `json.dump`, which dbt calls, `json.dumps` is written in C."""
    Path(path).write_text(json.dumps(content, cls=JSONEncoder))
