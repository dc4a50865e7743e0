"""One parse of each text, shared by every gate."""

import logging
from functools import lru_cache

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError

MAX_SQL_CHARACTERS = 5_000_000

_DIALECT_OF_ADAPTER = {"sqlserver": "tsql", "synapse": "tsql"}

# sqlglot logs the text of what it cannot parse; callers report that as a finding.
logging.getLogger("sqlglot").setLevel(logging.CRITICAL)


class UnparsedSql(Exception):
    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


def dialect_of(adapter: str) -> str:
    name = _DIALECT_OF_ADAPTER.get(adapter, adapter)
    return name if sqlglot.Dialect.get(name) else ""


@lru_cache(maxsize=256)
def parse(sql: str, dialect: str) -> tuple[exp.Expr, ...]:
    """The text's statements. The trees are shared: copy one before changing it."""
    if len(sql) > MAX_SQL_CHARACTERS:
        raise UnparsedSql(f"it is over the limit of {MAX_SQL_CHARACTERS:,} characters")
    try:
        statements = sqlglot.parse(sql, dialect=dialect)
    except ParseError as error:
        first = error.errors[0] if error.errors else {}
        raise UnparsedSql(first.get("description") or str(error), first.get("line")) from error
    except SqlglotError as error:
        raise UnparsedSql(str(error)) from error
    except RecursionError as error:
        raise UnparsedSql("it is nested too deeply") from error
    return tuple(s for s in statements if s and not isinstance(s, exp.Semicolon))


def parse_query(sql: str, dialect: str) -> exp.Query:
    """The text as exactly one query."""
    statements = parse(sql, dialect)
    if len(statements) != 1 or not isinstance(statements[0], exp.Query):
        raise UnparsedSql("it is not a single query")
    return statements[0]
