"""Which of the server's errors are the query's fault. The others are told without their text."""

import re
from dataclasses import dataclass

from certification_pipeline.errors import Inconclusive
from certification_pipeline.reasons import Reason
from certification_pipeline.warehouses.base import BrokenConstraint, QueryError

LOCK_NOT_AVAILABLE = "55P03"

_LOCKED = (
    Reason.DATABASE_LOCKED,
    "A table that the model needs is locked, as it is while dbt builds it. Run again afterwards.",
)
LOST = (Reason.CONNECTION_LOST, "The connection to PostgreSQL was lost.")
_NO_ROOM = (
    Reason.RESOURCES_EXCEEDED,
    "PostgreSQL ran out of temp space. Free some disk, or raise the role's `temp_file_limit`.",
)
_TROUBLES = {
    LOCK_NOT_AVAILABLE: _LOCKED,
    "40P01": _LOCKED,
    "53100": _NO_ROOM,
    "53400": _NO_ROOM,
    "57014": (Reason.CANCELLED, "The query was cancelled on the server."),
    "53": (Reason.RESOURCES_EXCEEDED, "PostgreSQL ran out of memory."),
    "54": (Reason.RESOURCES_EXCEEDED, "The query is over a limit of PostgreSQL's."),
    "08": LOST,
    "57": LOST,
}
_OF_THE_SERVER = ("28", "40", "55", "58", "72", "F0", "HV", "XX")
_NAMES_NO_VALUE = re.compile(
    r"permission denied (for [a-z -]+ |to set \w+ )\S+|materialized view \S+ has not been populated"
    r"|query would be affected by row-level security policy for table \S+"
)


@dataclass
class ServerError(Exception):
    state: str
    """The SQLSTATE."""
    message: str
    position: int | None
    """In the statement, counted from 1, if the server refused it while reading it."""

    def translated(self, sql: str, *, reads_rows: bool) -> QueryError | Inconclusive:
        if known := _TROUBLES.get(self.state) or _TROUBLES.get(self.state[:2]):
            return Inconclusive(*known)
        is_plain = self.position or not reads_rows
        shown = is_plain or _NAMES_NO_VALUE.fullmatch(self.message)
        said = f"PostgreSQL says: {self.message if shown else f'SQLSTATE {self.state}'}."
        if self.state == "42501":
            advice = " Give the role BYPASSRLS." if "row-level" in self.message else ""
            return Inconclusive(Reason.ACCESS_DENIED, said + advice)
        if self.state.startswith(_OF_THE_SERVER):
            return Inconclusive(Reason.WAREHOUSE_ERROR, said)
        kind = BrokenConstraint if self.state.startswith("23") else QueryError
        line = self.position and sql.count("\n", 0, self.position - 1) + 1
        return kind(self.message, saw_data=not is_plain, line=line)
