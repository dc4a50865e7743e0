"""Builds queries around users' SQL, which stays as they wrote it."""

import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, groupby, pairwise
from typing import Self

import sqlglot
from sqlglot import exp
from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import Token, TokenType

from certification_pipeline.project.nodes import Relation
from certification_pipeline.sql.parsing import UnparsedSql

_DEPTH = {TokenType.L_PAREN: 1, TokenType.R_PAREN: -1}
_ALIAS = "certify__query"  # PostgreSQL needs one for each subquery
_STILL_A_CTE = (TokenType.COMMA, TokenType.ALIAS, TokenType.USING)


@dataclass(frozen=True)
class Query:
    body: str
    recursive_ctes: str = ""
    """A leading `WITH RECURSIVE`, which BigQuery allows only at the top of a statement."""

    @classmethod
    def of(cls, sql: str, dialect: str) -> Self:
        """Without the comments and semicolons around it."""
        statements = _statements(sql, dialect)
        if len(statements) != 1:
            raise UnparsedSql("it is not a single query")
        tokens = statements[0]
        depths = list(accumulate(_DEPTH.get(token.token_type, 0) for token in tokens))
        if min(depths) < 0 or depths[-1]:  # it could close a bracket that is put around it
            raise UnparsedSql("its parentheses do not match")
        start, stop = tokens[0].start, tokens[-1].end + 1
        recursive = [t.token_type for t in tokens[:2]] == [TokenType.WITH, TokenType.RECURSIVE]
        main = _after_ctes(tokens) if recursive else start
        return cls(sql[main:stop], sql[start:main])

    def select(self, columns: str, rest: str = "") -> Self:
        """A query that reads this one. `rest` follows it in the FROM clause, and may name it."""
        alias = "" if rest.startswith("AS ") else f"AS {_ALIAS} "
        body = f"SELECT {columns}\nFROM (\n{self.body}\n) {alias}{rest}"
        return type(self)(body.rstrip(), self.recursive_ctes)

    def where(self, condition: str | None) -> Self:
        return self.select("*", f"WHERE {condition}") if condition else self

    def then(self, clause: str) -> Self:
        return type(self)(f"{self.body}\n{clause}", self.recursive_ctes)

    def named(self, name: str, reader: "Query") -> str:
        """One statement in which `reader` finds this query under a name."""
        opening = f"{self.recursive_ctes}, " if self.recursive_ctes else "WITH "
        if reader.recursive_ctes:
            theirs = re.sub(r"(?is)^.*?\bRECURSIVE\b", "", reader.recursive_ctes)
            opening = opening if self.recursive_ctes else "WITH RECURSIVE "
            return f"{opening}{name} AS (\n{self.body}\n), {theirs}{reader.body}"
        return f"{opening}{name} AS (\n{self.body}\n)\nSELECT * FROM (\n{reader}\n) AS {_ALIAS}"

    def __str__(self) -> str:
        return self.recursive_ctes + self.body


def statements(sql: str, dialect: str) -> list[str]:
    return [sql[tokens[0].start : tokens[-1].end + 1] for tokens in _statements(sql, dialect)]


def ends_in_semicolon(sql: str, dialect: str) -> bool:
    return ";" in sql and sqlglot.tokenize(sql, dialect)[-1].token_type == TokenType.SEMICOLON


@lru_cache(maxsize=4096)
def quoted(name: str, dialect: str) -> str:
    return exp.to_identifier(name, quoted=True).sql(dialect)


def table(relation: Relation, dialect: str) -> str:
    return ".".join(quoted(part, dialect) for part in relation.parts)


def filtered(name: str, *conditions: str | None) -> str:
    """What can stand in a FROM clause for some of a table's rows."""
    condition = " AND ".join(f"({each})" for each in conditions if each)
    return f"(SELECT * FROM {name} AS {_ALIAS} WHERE {condition})" if condition else name


def _statements(sql: str, dialect: str) -> list[list[Token]]:
    try:
        tokens = sqlglot.tokenize(sql, dialect)
    except TokenError as error:
        raise UnparsedSql("a quote or a comment in it is never closed") from error
    runs = groupby(tokens, key=lambda token: token.token_type == TokenType.SEMICOLON)
    return [list(run) for is_semicolon, run in runs if not is_semicolon]


def _after_ctes(tokens: list[Token]) -> int:
    depth = 0
    for token, following in pairwise(tokens):
        depth += _DEPTH.get(token.token_type, 0)
        closes = depth == 0 and token.token_type == TokenType.R_PAREN
        if closes and following.token_type not in _STILL_A_CTE:
            return following.start
    return tokens[0].start
