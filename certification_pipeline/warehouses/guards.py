"""Keeps users' SQL inside the place that a plan gives it, in any dialect."""

import re
from collections.abc import Callable
from itertools import accumulate

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.errors import SqlglotError, TokenError

from certification_pipeline.warehouses.base import PREFIX, QueryError, Table, building

_DEPTH = {TokenType.L_PAREN: 1, TokenType.R_PAREN: -1}


def require_safe(table: Table, dialect: str, can_set_up: Callable[[str], bool]) -> None:
    """Raises `QueryError` if a part of the table could change anything but the table itself."""
    if not re.fullmatch(rf"{PREFIX}\w+", table.name):
        raise ValueError(f"{table.name!r} is no name for a temp table")
    for statement in table.setup:
        with building(table, "setup", statement):
            if not can_set_up(statement):
                raise _refused("It may only declare a temp function or set a variable.")
    with building(table, "query"):
        require_enclosed(table.sql, dialect)
    for statement in table.edits:
        with building(table, "edit", statement):
            require_enclosed(statement, dialect)
            if _edited_table(statement, dialect) != table.name:
                raise _refused("It may only change the rows of the model's own table.")


def require_enclosed(sql: str, dialect: str) -> None:
    """It closes whatever it opens, and neither a bracket nor a statement around it."""
    try:
        tokens = sqlglot.tokenize(f"({sql}\n)", dialect)
    except TokenError:
        raise _refused("A quote or a comment in it is never closed.") from None
    if semicolon := next((t for t in tokens if t.token_type == TokenType.SEMICOLON), None):
        if semicolon is not tokens[-2]:
            raise _refused("It is not a single query.", semicolon.line)
        why = "It ends in a semicolon, and dbt puts it inside a statement of its own. Remove it."
        raise _refused(why, semicolon.line)
    *inside, last = accumulate(_DEPTH.get(token.token_type, 0) for token in tokens)
    if last or not all(inside):
        raise _refused("Its parentheses do not match.")


def bare_statement(sql: str, dialect: str) -> str:
    """Without the comments around it. Empty unless it is one enclosed statement."""
    try:
        require_enclosed(sql, dialect)
    except QueryError:
        return ""
    tokens = sqlglot.tokenize(sql, dialect)
    return sql[tokens[0].start : tokens[-1].end + 1] if tokens else ""


def _edited_table(statement: str, dialect: str) -> str | None:
    """Its bare name, if the statement edits one table's rows."""
    try:
        tree = sqlglot.parse_one(statement, read=dialect)
    except SqlglotError:
        return None
    if not isinstance(tree, exp.Update | exp.Delete | exp.Insert | exp.Merge):
        return None
    target = tree.this or next(iter(tree.args.get("tables") or ()), None)  # DELETE with no FROM
    target = target.this if isinstance(target, exp.Schema) else target
    return target.name if isinstance(target, exp.Table) and not target.db else None


def _refused(why: str, line: int | None = None) -> QueryError:
    return QueryError(why, saw_data=False, line=line)
