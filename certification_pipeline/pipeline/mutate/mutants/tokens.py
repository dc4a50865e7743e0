"""A query's tree, tied to its text, so that an edit changes nothing but what it names."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property, lru_cache
from itertools import accumulate, product
from typing import NamedTuple

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from certification_pipeline.sql.parsing import parse_query

INLINED = "__dbt__cte__"
"""Starts the name of each CTE that dbt adds: an ephemeral model, or a unit test's fixture."""

NOWHERE = range(0)

_DEPTH = {
    **dict.fromkeys((TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.CASE), 1),
    **dict.fromkeys((TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.END), -1),
}
_MOST_KEYWORDS = 24
"""In a row at either end of an expression, as in `AS DATE) IS NOT NULL`."""


class Mistake(NamedTuple):
    """The tokens of `span` become `before`, those of `kept`, and `after`."""

    span: range
    before: str = ""
    kept: range = NOWHERE
    after: str = ""
    crosses: bool = False
    """It may pair every row of one table with every row of another."""


@dataclass(frozen=True)
class Tokenized:
    sql: str
    dialect: str

    @property
    def tree(self) -> exp.Query:
        return parse_query(self.sql, self.dialect)

    @cached_property
    def tokens(self) -> list[Token]:
        return sqlglot.tokenize(self.sql, self.dialect)

    @cached_property
    def inlined(self) -> dict[str, range]:
        """Each CTE that dbt added, from its name to its closing bracket."""
        return {
            token.text.removeprefix(INLINED): range(at, self.closing(at + 2) + 1)
            for at, token in enumerate(self.tokens)
            if token.text.startswith(INLINED)
            and self.is_at(at + 1, TokenType.ALIAS, TokenType.L_PAREN)
        }

    @cached_property
    def own(self) -> list[int]:
        """The tokens that dbt did not inline."""
        return sorted(set(range(len(self.tokens))).difference(*self.inlined.values()))

    def is_at(self, at: int, *kinds: TokenType) -> bool:
        return tuple(token.token_type for token in self.tokens[at : at + len(kinds)]) == kinds

    def find(self, *kinds: TokenType) -> Iterator[range]:
        """Each run of tokens of these kinds."""
        starts = (at for at, token in enumerate(self.tokens) if token.token_type == kinds[0])
        return (range(at, at + len(kinds)) for at in starts if self.is_at(at, *kinds))

    def closing(self, opening: int) -> int:
        """The token that closes this bracket or CASE."""
        return self._depths.index(self._depths[opening], opening + 1) - 1

    def token_of(self, node: exp.Expr) -> range:
        """The parser knows the place of a name or a literal, and of no other node."""
        at = self._starting_at.get(node.meta_get("start"))
        return NOWHERE if at is None else range(at, at + 1)

    def span(self, node: exp.Expr) -> range:
        """The fewest tokens around an expression's names and literals that parse to it."""
        if not (known := [at for each in node.walk() for at in self.token_of(each)]):
            return NOWHERE
        starts = range(min(known), max(min(known) - _MOST_KEYWORDS, -1), -1)
        stops = range(max(known) + 1, min(max(known) + _MOST_KEYWORDS, len(self.tokens)) + 1)
        depths, parser = self._depths, sqlglot.Dialect.get_or_raise(self.dialect).parser()
        level = (range(a, b) for a, b in product(starts, stops) if depths[a] == depths[b])
        for span in sorted(level, key=len):
            if min(depths[span.start : span.stop]) == depths[span.start]:
                tokens = self.tokens[span.start : span.stop]
                with suppress(SqlglotError, LookupError, AttributeError, TypeError, ValueError):
                    if parser.parse_into(exp.Condition, tokens, self.sql) == [node]:
                        return span
        return NOWHERE

    def place(self, span: range) -> slice:
        """Where these tokens are in the SQL's text."""
        return slice(self.tokens[span[0]].start, self.tokens[span[-1]].end + 1)

    def text(self, span: range) -> str:
        return self.sql[self.place(span)] if span else ""

    def replacement(self, mistake: Mistake) -> str:
        return mistake.before + self.text(mistake.kept) + mistake.after

    def edited(self, mistake: Mistake) -> str:
        """With spaces, so that `a-+b` does not become a comment."""
        place = self.place(mistake.span)
        return f"{self.sql[: place.start]} {self.replacement(mistake)} {self.sql[place.stop :]}"

    @cached_property
    def _depths(self) -> list[int]:
        """Before each token, and after the last."""
        return [0, *accumulate(_DEPTH.get(token.token_type, 0) for token in self.tokens)]

    @cached_property
    def _starting_at(self) -> dict[int, int]:
        return {token.start: at for at, token in enumerate(self.tokens)}


tokenized = lru_cache(maxsize=256)(Tokenized)


@lru_cache(maxsize=256)
def matching_tokens(code: Tokenized, other: Tokenized, inlined: str | None) -> dict[int, int]:
    """Where each of the code's own tokens is in the other, whose tables have other names."""
    theirs: Sequence[int] = other.inlined.get(inlined, ()) if inlined else other.own
    words = [code.tokens[at].text for at in code.own], [other.tokens[at].text for at in theirs]
    blocks = SequenceMatcher(None, *words, autojunk=False).get_matching_blocks()
    return {code.own[a + n]: theirs[b + n] for a, b, size in blocks for n in range(size)}
