"""The statements that may run before a table is built, and how each is taken back."""

import re
from dataclasses import dataclass

from certification_pipeline.warehouses.base import PREFIX, Table
from certification_pipeline.warehouses.guards import bare_statement
from certification_pipeline.warehouses.postgres import ddl
from certification_pipeline.warehouses.postgres.spelling import DIALECT

_NAME = rf'(?!"?{PREFIX})(?P<name>\w+\b|"[^"]+")(?!\s*\.)'
_CREATE = r"create\s+(or\s+replace\s+)?"
_TEMP = rf"{_CREATE}(local\s+)?temp(orary)?\s+"
_TABLE = (
    rf"{_TEMP}table\s+(if\s+not\s+exists\s+)?{_NAME}\s+(on\s+commit\s[\w\s]+?\s)?as\b(?P<sql>.*)"
)
_VIEW = rf"{_TEMP}view\s+{_NAME}"
_FUNCTION = rf"{_CREATE}function\s+pg_temp\.{_NAME}"
_SETTING = (
    r"(set\s+((session|local)\s+)?|reset\s+)"
    r'"?(?P<name>time\s+zone|schema\b|[\w.]+(?="?\s*(=|\sto\b|$)))'
)
_LIFTS_A_GUARD = re.compile(r"role|all|session_authorization|(default_)?transaction_\w+")


@dataclass(frozen=True)
class Setup:
    define: str | None = None
    run: str | None = None
    """Read-only, after `define`."""
    undo: str | None = None
    """A setting needs none, since all are reset after each table."""


def setup_of(statement: str, *, of_a_view: bool = False) -> Setup | None:
    """None if the sandbox does not run it."""
    sql = bare_statement(statement, DIALECT)

    def match(pattern: str) -> re.Match[str] | None:
        return re.match(pattern, sql, re.IGNORECASE | re.DOTALL)

    if found := match(_TABLE):
        table = Table(f"pg_temp.{found['name']}", found["sql"])
        return Setup(ddl.create(table), ddl.fill(table), f"DROP TABLE {table.name} CASCADE")
    if found := match(_VIEW):
        return Setup(sql, undo=f"DROP VIEW IF EXISTS pg_temp.{found['name']} CASCADE")
    if found := match(_FUNCTION):
        return Setup(sql, undo=f"DROP FUNCTION IF EXISTS pg_temp.{found['name']} CASCADE")
    if found := match(_SETTING):
        name = found["name"].lower()
        if _LIFTS_A_GUARD.fullmatch(name):
            return None
        # A view is read on other connections, and keeps only what its names were resolved to.
        is_idle = name == "temp_buffers" or (of_a_view and name not in ("search_path", "schema"))
        return Setup() if is_idle else Setup(run=sql)
    return Setup(run=sql) if match(r"(select|values)\b") else None


def can_set_up(statement: str) -> bool:
    return setup_of(statement) is not None
