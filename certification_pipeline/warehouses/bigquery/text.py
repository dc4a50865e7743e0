"""Names and queries as GoogleSQL spells them."""

import re
from collections.abc import Mapping

import sqlglot
from sqlglot import TokenType, exp

DIALECT = "bigquery"


def quoted(*parts: str) -> str:
    return ".".join(exp.to_identifier(part, quoted=True).sql(DIALECT) for part in parts)


def with_ctes(sql: str, queries: Mapping[str, str]) -> str:
    """Gives a query those of the named queries that it mentions. Its lines keep their numbers."""
    ctes = ", ".join(f"{name} AS ({queries[name]})" for name in mentioned(queries, sql))
    if not ctes:
        return sql
    first, second, *_ = sqlglot.tokenize(f"{sql}\n;", DIALECT)
    if first.token_type != TokenType.WITH:
        return f"WITH {ctes} {sql}"
    at = (second if second.token_type == TokenType.RECURSIVE else first).end + 1
    return f"{sql[:at]} {ctes},{sql[at:]}"


def mentioned(names: Mapping[str, object], sql: str) -> list[str]:
    return [name for name in names if re.search(rf"\b{name}\b", sql)]
