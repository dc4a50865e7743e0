"""The table names that a model's source spells out, in every branch of its Jinja.

The branches together are not valid SQL, so this follows tokens and not a parse.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from sqlglot import Dialect, TokenType
from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import Token

from certification_pipeline.gates.static.reads import TableRead, name_parts, without_quotes

_VALUE, _IF, _ELSE, _END = "__jinja__", "__if__", "__else__", "__end__"
_MARK_OF_TAG = {"if": _IF, "for": _IF, "elif": _ELSE, "else": _ELSE, "endif": _END, "endfor": _END}

_JINJA = re.compile(
    r"\{#.*?(?:#\}|\Z)|\{\{[-+]?(?P<value>.*?)(?:-?\}\}|\Z)"
    r"|\{%[-+]?\s*(?P<tag>\w*)(?P<rest>.*?)(?:-?%\}|\Z)",
    re.DOTALL,
)
_TYPED_RESULT = re.compile(r"""(?:^|\belse)\s*['"]([\w`-]+(?:\.[\w`-]+)+)['"]\s*(?=if\b|$)""")
_PART = r"""(?:`[^`\n]+`|"[^"\n]+"|\w[\w$]*(?:-\w+)*\*?)"""
_NAME = re.compile(rf"{_PART}(?:\s*\.\s*{_PART})*(?P<call>\s*\()?")
_CTE = re.compile(
    r"""\b(\w++)[`"]?+\s*+(?:\([^()]*+\)\s*+)?"""
    r"as\s*+(?:(?:not\s+)?materialized\s*)?(?:\(|__jinja__)",
    re.IGNORECASE,
)
_MAY_LEAD_TO_A_NAME = re.compile(
    rf"""(?:from|join|,) (?! \s+ {_VALUE} (?:\s*\)|\s+\w) )  # unless Jinja gives the whole name
    | (?: \( | lateral | \*/ | (?:--|\#|//).*+ ) \s*+ {_IF}  # these may hide one of those""",
    re.VERBOSE,
)
_OPENS = {TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.L_BRACE}
_CLOSES = {TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.R_BRACE}
_ENDS_FROM = {
    *(TokenType.SELECT, TokenType.WITH, TokenType.VALUES, TokenType.WHERE, TokenType.GROUP_BY),
    *(TokenType.HAVING, TokenType.QUALIFY, TokenType.WINDOW, TokenType.ORDER_BY, TokenType.LIMIT),
    *(TokenType.UNION, TokenType.EXCEPT, TokenType.INTERSECT, TokenType.SEMICOLON),
    TokenType.PIPE_GT,
}
_MOVES = {*_OPENS, *_CLOSES, *_ENDS_FROM, TokenType.FROM, TokenType.JOIN}
_MARKS = {_IF, _ELSE, _END}
_NOT_TABLES = {"dual", "first", "last"}  # `nth_value(x, 2) from last`


@dataclass(frozen=True)
class TypedName(TableRead):
    is_conditional: bool = False
    """Whether a compile may have left it out."""


class _Level(NamedTuple):
    """Where the scan stands within one pair of brackets."""

    outer: "_Level | None" = None
    is_query: bool = True
    """False in `extract(year from day)`."""
    in_from: bool = False
    wants_table: bool = False


def may_spell_out(source: str, tables: Iterable[str]) -> bool:
    """False only if it holds none of these names, and no branch can name a table.

    That is far cheaper to tell than which names it holds.
    """
    text = _without_jinja(source).lower()
    before, branch, _ = text.partition(_IF)
    line_before = before.rstrip().rfind("\n") + 1
    end = text.rfind(_END) + len(_END) if _END in text else len(text)
    if branch and _MAY_LEAD_TO_A_NAME.search(text, line_before, end):
        return True
    plain = without_quotes(text)
    return any(table in plain for table in tables)


def typed_names(source: str, dialect: str) -> list[TypedName]:
    """A name of one part is left out where the source has a CTE of that name."""
    text = _without_jinja(source)
    scan = _Scan(text)
    tokenizer = Dialect.get_or_raise(dialect).tokenizer()
    with suppress(TokenError):  # a quote that two branches close: judge what came before it
        tokenizer.tokenize(text)
    scan.read_all(tokenizer.tokens)
    names = [name for name in scan.names if _is_spelled_out(name.parts, scan.aliases)]
    if any(len(name.parts) == 1 for name in names):
        ctes = {(cte.lower(),) for cte in _CTE.findall(text)}
        names = [name for name in names if name.parts not in ctes]
    return [replace(name, text=name.text.replace(_VALUE, "{{…}}")) for name in names]


def _is_spelled_out(parts: tuple[str, ...], aliases: set[str]) -> bool:
    if len(parts) == 1:
        return _VALUE not in parts[0] and parts[0] not in _NOT_TABLES
    return parts[0] not in aliases and any(part != _VALUE for part in parts)


class _Scan:
    def __init__(self, text: str) -> None:
        self.text = text
        self.names: list[TypedName] = []
        self.aliases: set[str] = set()
        self.level = _Level()
        self.branch_starts: list[_Level] = []
        self.previous: TokenType | None = None
        self.name_end = 0

    def read_all(self, tokens: list[Token]) -> None:
        for token in tokens:
            kind = token.token_type
            if self.level.in_from or kind in _MOVES or token.text in _MARKS:
                self._read(token)
            elif token.start >= self.name_end:  # most tokens, which say nothing of tables
                self.previous = kind

    def _read(self, token: Token) -> None:
        if token.start < self.name_end:
            return
        if token.text == _IF:
            self.branch_starts.append(self.level)
        elif token.text == _ELSE and self.branch_starts:
            self.level = self.branch_starts[-1]
        elif token.text == _END and self.branch_starts:
            self.branch_starts.pop()
        else:
            if self.previous is not TokenType.DOT:
                self.level = self._after(token, self.level)
            self.previous = token.token_type

    def _after(self, token: Token, level: _Level) -> _Level:
        kind = token.token_type
        if kind in _OPENS:
            outer = level._replace(wants_table=False) if level.wants_table else level
            return _Level(outer, False, level.wants_table, level.wants_table)
        if kind in _CLOSES:
            return level.outer or level
        if kind in _ENDS_FROM:
            return _Level(level.outer, level.is_query or kind is TokenType.SELECT)
        if kind is TokenType.FROM:
            starts = level.is_query or self.previous is TokenType.L_PAREN
            if starts and self.previous is not TokenType.DISTINCT:
                return _Level(level.outer, in_from=True, wants_table=True)
        elif kind is TokenType.JOIN or (kind is TokenType.COMMA and level.in_from):
            return level._replace(in_from=True, wants_table=True)
        elif level.wants_table and kind is not TokenType.LATERAL:
            self._note_table(token)
            return level._replace(wants_table=False)
        elif level.in_from and token.text == _VALUE and self.previous is not TokenType.ALIAS:
            return level._replace(in_from=False)  # a macro may have written GROUP BY
        elif level.in_from and self.text[token.end + 1 : token.end + 2] != ".":
            self.aliases.add(token.text.lower())
        return level

    def _note_table(self, token: Token) -> None:
        match = _NAME.match(self.text, token.start)
        if match and not match["call"]:
            name = without_quotes(re.sub(r"\s*\.\s*", ".", match[0]))
            self.names.append(TypedName(name, token.line, is_conditional=bool(self.branch_starts)))
            self.name_end = match.end()
            if len(parts := name_parts(name)) == 1 and parts[0] != _VALUE:
                self.aliases.add(parts[0])


def _without_jinja(source: str) -> str:
    """Jinja turned into words that mark values and branches, with every line where it was."""
    variables: dict[str, list[str]] = defaultdict(list)

    def marks(match: re.Match[str]) -> Iterator[str]:
        if (value := match["value"]) is not None:
            typed = variables.get(value.strip()) or _TYPED_RESULT.findall(value)
            stands_alone = source[match.end() : match.end() + 1] in " \t\r\n),"
            if typed and stands_alone:
                yield f" {_IF} {f' {_ELSE} '.join(typed)} {_END}"
            else:
                yield _VALUE
        elif match["tag"] == "set":
            variable, _, expression = match["rest"].partition("=")
            variables[variable.strip()] += _TYPED_RESULT.findall(expression)
        elif match["tag"] in _MARK_OF_TAG:
            yield f" {_MARK_OF_TAG[match['tag']]} "
        yield "\n" * match[0].count("\n")

    return _JINJA.sub(lambda match: "".join(marks(match)), source)
