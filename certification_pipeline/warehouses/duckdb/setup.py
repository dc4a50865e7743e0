"""The statements that may run before a table is built, and how each is taken back."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from certification_pipeline.warehouses.base import PREFIX
from certification_pipeline.warehouses.duckdb.profile import MEANINGFUL_SETTINGS
from certification_pipeline.warehouses.duckdb.spelling import DIALECT, string
from certification_pipeline.warehouses.guards import bare_statement

# These change how fast a query runs, and not its rows. The sandbox keeps its own values.
_TUNING = (
    "checkpoint_threshold",
    "enable_object_cache",
    "enable_progress_bar",
    "max_memory",
    "max_temp_directory_size",
    "memory_limit",
    "preserve_insertion_order",
    "temp_directory",
    "threads",
    "wal_autocheckpoint",
    "worker_threads",
)
_NAME = rf'(?!"?{PREFIX})(?P<name>\w+\b|"[^"]+")(?!\s*\.)'
_CREATE = r"create\s+(or\s+replace\s+)?"
_IF_NEW = r"(if\s+not\s+exists\s+|(?!if\s))"
_MACRO = rf"{_CREATE}(?P<temp>temp(orary)?\s+)?(macro|function)\s+{_IF_NEW}{_NAME}(?P<rest>.*)"
_OBJECT = rf"{_CREATE}temp(orary)?\s+(?P<kind>table|view|sequence|type)\s+{_IF_NEW}{_NAME}"
_VARIABLE = rf"(re)?set\s+variable\s+{_NAME}"
_SETTING = r'((re)?set|pragma)\s+(?P<scope>(session|global)\s+|)"?(?P<name>time\s+zone|\w+)'
_BUILT_IN = r"(install|load)\s+'?(icu|json|parquet)\b"
_QUERY = r"(select|from|values)\b"


@dataclass(frozen=True)
class Setup:
    run: str | None = None
    undo: str | None = None


def setup_of(statement: str, settings: Mapping[str, str]) -> Setup | None:
    """None if the sandbox does not run it. `settings` are the profile's own."""
    sql = bare_statement(statement, DIALECT)

    def match(pattern: str) -> re.Match[str] | None:
        return re.match(pattern, sql, re.IGNORECASE | re.DOTALL)

    if found := match(_MACRO):
        # One that dbt would store lasts as long as the session, for whatever comes after.
        undo = f"DROP MACRO IF EXISTS temp.main.{found['name']}" if found["temp"] else None
        return Setup(f"CREATE OR REPLACE TEMP MACRO {found['name']}{found['rest']}", undo)
    if found := match(_OBJECT):
        return Setup(sql, f"DROP {found['kind']} IF EXISTS temp.main.{found['name']}")
    if found := match(_VARIABLE):
        return Setup(sql, f"RESET VARIABLE {found['name']}")
    if found := match(_SETTING):
        name = "".join(found["name"].lower().split())
        if name in MEANINGFUL_SETTINGS:
            own, name = settings.get(name), found["scope"] + name
            undo = f"RESET {name}" if own is None else f"SET {name} = {string(own)}"
            return Setup(sql, undo)
        return Setup() if name in _TUNING else None
    if match(_QUERY):
        return Setup(sql)
    return Setup() if match(_BUILT_IN) else None


def can_set_up(statement: str) -> bool:
    return setup_of(statement, {}) is not None
