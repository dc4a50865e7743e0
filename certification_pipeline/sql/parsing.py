"""One parse of each text, shared by every gate."""

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError, TokenError
from sqlglot.tokenizer_core import Token, TokenType

from certification_pipeline.sql.respelling import respelled

MAX_SQL_CHARACTERS = 5_000_000
MAX_NESTING = 100
MAX_TYPE_NESTING = 15
"""sqlglot tries `STRUCT(` as a type and then as a call, so each level doubles its time."""
MAX_BARE_JOINS = 15
"""Each JOIN with no ON is tried as a nested join too, with the same effect."""
MAX_KEPT_TOKENS = 1_000_000

_ENDS_JOINS = {TokenType.ON, TokenType.USING, TokenType.FROM}
_NEEDS_NO_ON = (TokenType.CROSS, TokenType.NATURAL, TokenType.POSITIONAL)
_DIALECT_OF_ADAPTER = {"sqlserver": "tsql", "synapse": "tsql"}

# sqlglot logs the text of what it cannot parse; callers report that as a finding.
logging.getLogger("sqlglot").setLevel(logging.CRITICAL)


class UnparsedSql(Exception):
    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


@cache
def dialect_of(adapter: str) -> str:
    name = _DIALECT_OF_ADAPTER.get(adapter, adapter)
    return name if sqlglot.Dialect.get(name) else ""


def require_size(sql: str) -> None:
    if len(sql) > MAX_SQL_CHARACTERS:
        raise UnparsedSql(f"it is over the limit of {MAX_SQL_CHARACTERS:,} characters")


class _Trees:
    """The first texts that fit, and the latest few.

    Each gate goes through the models in turn, so dropping the oldest would drop each just
    before it is wanted again.
    """

    def __init__(self) -> None:
        self._kept: dict[tuple[str, str], tuple[exp.Expr, ...]] = {}
        self._room = MAX_KEPT_TOKENS

    def parse(self, sql: str, dialect: str) -> tuple[exp.Expr, ...]:
        if (trees := self._kept.get((sql, dialect))) is None:
            trees, tokens = _parsed(sql, dialect)
            if tokens <= self._room:
                self._kept[sql, dialect], self._room = trees, self._room - tokens
        return trees

    def clear(self) -> None:
        self._kept, self._room = {}, MAX_KEPT_TOKENS
        _parsed.cache_clear()


_trees = _Trees()
forget_trees = _trees.clear


def parse(sql: str, dialect: str) -> tuple[exp.Expr, ...]:
    """The text's statements. The trees are shared: copy one before changing it."""
    return _trees.parse(sql, dialect)


@lru_cache(maxsize=16)
def _parsed(sql: str, dialect: str) -> tuple[tuple[exp.Expr, ...], int]:
    require_size(sql)
    grammar = sqlglot.Dialect.get_or_raise(dialect)
    try:
        tokens = grammar.tokenize(sql)
        kinds = [token.token_type for token in tokens]  # counting is far cheaper than the scans
        if kinds.count(TokenType.L_PAREN) + kinds.count(TokenType.L_BRACKET) > MAX_TYPE_NESTING:
            _require_shallow(tokens, grammar.parser_class.TYPE_TOKENS)
        if kinds.count(TokenType.JOIN) > MAX_BARE_JOINS:
            _require_few_bare_joins(tokens)
        statements = grammar.parser().parse(tokens, sql)
    except ParseError as error:
        if dialect == "bigquery" and (other := respelled(sql)) != sql:
            return _parsed(other, dialect)
        first = error.errors[0] if error.errors else {}
        raise UnparsedSql(_plain(first) or str(error), first.get("line")) from error
    except TokenError as error:
        raise UnparsedSql("a quote or a comment is not closed") from error
    except RecursionError as error:
        raise UnparsedSql("it is nested too deeply") from error
    except (SqlglotError, LookupError, AttributeError, TypeError, ValueError) as error:
        # sqlglot builds a function's node from whatever arguments were written.
        raise UnparsedSql(f"the parser failed on it ({type(error).__name__})") from error
    return tuple(s for s in statements if s and not isinstance(s, exp.Semicolon)), len(tokens)


def _plain(error: Mapping[str, Any]) -> str:
    """Without the Python objects that sqlglot quotes."""
    what = re.sub(r" (but got|for) <.*", "", error.get("description") or "", flags=re.DOTALL)
    return f"{what} near `{error['highlight'][:40]}`" if what and error.get("highlight") else what


def _require_shallow(tokens: Sequence[Token], types: Collection[TokenType]) -> None:
    typed = [0]  # for each open bracket, how many of those open follow a type's name
    for index, token in enumerate(tokens):
        kind = token.token_type
        if kind is TokenType.L_PAREN or kind is TokenType.L_BRACKET:
            typed.append(typed[-1] + (tokens[index - 1].token_type in types))
            if len(typed) > MAX_NESTING + 1:
                raise UnparsedSql(f"its brackets nest over the limit of {MAX_NESTING}", token.line)
            if typed[-1] > MAX_TYPE_NESTING:
                limit = f"nest over the limit of {MAX_TYPE_NESTING}"
                raise UnparsedSql(f"its STRUCT, ARRAY and like calls {limit}", token.line)
        elif (kind is TokenType.R_PAREN or kind is TokenType.R_BRACKET) and len(typed) > 1:
            typed.pop()


def _require_few_bare_joins(tokens: Sequence[Token]) -> None:
    bare = 0
    for before, token, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if token.token_type in _ENDS_JOINS:
            bare = 0
        elif token.token_type is TokenType.JOIN:
            bare += before.token_type not in _NEEDS_NO_ON and after.token_type != TokenType.UNNEST
            if bare > MAX_BARE_JOINS:
                limit = f"over the limit of {MAX_BARE_JOINS}"
                raise UnparsedSql(f"its run of JOINs with no ON is {limit}", token.line)


def parse_query(sql: str, dialect: str) -> exp.Query:
    """The text as exactly one query."""
    statements = parse(sql, dialect)
    if len(statements) != 1 or not isinstance(statements[0], exp.Query):
        raise UnparsedSql("it is not a single query")
    return statements[0]
