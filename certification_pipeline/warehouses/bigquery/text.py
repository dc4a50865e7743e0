"""Keeps users' text inside the place that a script gives it."""

import re
from itertools import accumulate

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.errors import TokenError

from certification_pipeline.warehouses.base import QueryError

DIALECT = "bigquery"
_DEPTH = {TokenType.L_PAREN: 1, TokenType.R_PAREN: -1}
_TEMP_FUNCTION = re.compile(r"CREATE (OR REPLACE )?TEMP(ORARY)? (AGGREGATE )?FUNCTION\b")


def quoted(*parts: str) -> str:
    return ".".join(exp.to_identifier(part, quoted=True).sql(DIALECT) for part in parts)


def require_enclosed(sql: str) -> None:
    """It closes whatever it opens, and neither a bracket nor a statement around it."""
    try:
        kinds = [token.token_type for token in sqlglot.tokenize(f"({sql}\n)", DIALECT)]
    except TokenError:
        raise QueryError("A quote or a comment in it is never closed.", saw_data=False) from None
    *inside, last = accumulate(_DEPTH.get(kind, 0) for kind in kinds)
    if TokenType.SEMICOLON in kinds:
        raise QueryError("It is not a single query.", saw_data=False)
    if last or not all(inside):
        raise QueryError("Its parentheses do not match.", saw_data=False)


def require_temp_function(sql: str) -> None:
    require_enclosed(sql)
    words = " ".join(token.text.upper() for token in sqlglot.tokenize(sql, DIALECT)[:6])
    if not _TEMP_FUNCTION.match(words):
        raise QueryError("A `sql_header` may only declare temp functions.", saw_data=False)
