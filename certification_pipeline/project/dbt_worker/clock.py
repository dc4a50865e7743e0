"""Notices where a parse reads the clock, since that part of it cannot be kept for another run."""

from contextlib import ExitStack
from types import BuiltinMethodType
from typing import Any
from unittest.mock import patch

from dbt.parser import base
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment

_VARIABLES = {"run_started_at", "invocation_id"}
_METHODS = {"now", "utcnow", "today"}


class ClockWatch(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self.files: set[str] = set()
        """The ids of the files whose SQL read it."""
        self.was_read = False
        """Whether anything else did: YAML, a generic test or a macro that names tables."""
        resolve, may_call = Context.resolve_or_missing, SandboxedEnvironment.is_safe_callable
        render: Any = vars(base)["get_rendered"]

        def resolve_or_missing(context: Context, name: str) -> Any:
            self.was_read |= name in _VARIABLES
            return resolve(context, name)

        def is_safe_callable(environment: SandboxedEnvironment, called: Any) -> bool:
            self.was_read |= isinstance(called, BuiltinMethodType) and called.__name__ in _METHODS
            return may_call(environment, called)

        def get_rendered(text: str, context: Any, node: Any, **options: Any) -> Any:
            elsewhere, self.was_read = self.was_read, False
            rendered = render(text, context, node, **options)
            # A hook is kept as its Jinja, and is rendered again in each run.
            if self.was_read and text is node.raw_code and node.resource_type != "operation":
                self.files.add(node.file_id)
            self.was_read = elsewhere
            return rendered

        self.enter_context(patch.object(Context, "resolve_or_missing", resolve_or_missing))
        self.enter_context(patch.object(SandboxedEnvironment, "is_safe_callable", is_safe_callable))
        self.enter_context(patch.object(base, "get_rendered", get_rendered))
