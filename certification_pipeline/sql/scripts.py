"""Splits a file into statements, and takes off the control flow that sqlglot cannot parse."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from sqlglot import TokenType, exp, tokenize
from sqlglot.errors import TokenError

from certification_pipeline.sql.parsing import UnparsedSql, parse, require_size


@dataclass(frozen=True, slots=True)
class Statement:
    sql: str
    line: int = 1
    declares: tuple[str, ...] = ()
    """The loop variables and procedure parameters that come into scope with it."""
    may_be_skipped: bool = False


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE | re.DOTALL)


_JINJA = re.compile(r"\{\{-?\s*[\w(]|\{%|\{#")
_DASHED_PROJECT = re.compile(r"\b[A-Za-z]\w*(?:-\w+)+\.[A-Za-z_`]")
_SPACE = re.compile(r"\s*")
_BLOCK = _words(
    r"(\w+\s*:\s*)?(begin\b(?!\s*(transaction|work|isolation|read|name)\b)|loop\b|repeat\b)"
    r"|else\b|exception\s+when\s+\w+\s+then\b"
)
_CONDITION = _words(
    r"(?:\w+\s*:\s*)?(?:if|elseif|while|until|when|case(?:\s+when)?|assert|for\s+(\w+)\s+in)\b"
)
_NESTING = _words(r"[()]|\b(?:case|end|then|do|when|as)\b")
_PROCEDURE = _words(r"create\s+(?:or\s+replace\s+)?procedure\b[^(]*\((.*?)\bbegin\b")
_PARAMETER = _words(r"(?:^|,)\s*(?:(?:in|out|inout)\s+)?(\w+)")
_NAMES_NOTHING = _words(
    r"(end|break|leave|continue|iterate|return|raise|call|grant|revoke|vacuum|analyze|show|reset"
    r"|checkpoint|load\s+\w+\s*$|start\s+transaction|refresh|lock|savepoint|release"
    r"|(create|drop|alter)\s+(or\s+replace\s+)?(schema|database|extension|role|sequence|session))\b"
)


def statements_in(text: str, dialect: str) -> list[Statement]:
    require_size(text)
    code = _hidden(dialect).sub(_blanked, text)
    if jinja := _JINJA.search(code):
        line = code.count("\n", 0, jinja.start()) + 1
        raise UnparsedSql("it holds Jinja that is not rendered", line)
    code = re.sub(r"`[^`]*`|\"[^\"]*\"", lambda name: re.sub(r"[^\n]", "_", name[0]), code)
    statements = []
    line, counted, branched = 1, 0, False
    for piece in re.finditer(r"[^;]+", code):
        for start, end, prefix, declares in _parts(code, *piece.span()):
            line, counted = line + text.count("\n", counted, start), start
            branched |= bool(prefix)
            statements.append(Statement(prefix + text[start:end], line, declares, branched))
    return statements


def without_values(text: str, dialect: str) -> str:
    """The statements that read tables, less their comments, strings and numbers.

    One that does not parse is left out, since nothing tells which of its words are values.
    """
    kept = []
    with suppress(UnparsedSql):
        for statement in statements_in(text, dialect):
            with suppress(UnparsedSql, TokenError):
                if any(tree.find(exp.Table) for tree in parse(statement.sql, dialect)):
                    kept.append("".join(_without_literals(statement.sql, dialect)).strip())
    return ";\n".join(kept)


def _without_literals(sql: str, dialect: str) -> Iterator[str]:
    in_names = {at for name in _DASHED_PROJECT.finditer(sql) for at in range(*name.span())}
    end = 0
    for token in tokenize(sql, dialect):
        if token.start < end:  # the tokenizer makes several of `10L`
            continue
        yield " " * (token.start > end)
        end = token.end + 1
        if token.token_type.name.endswith("STRING"):
            yield "''"
        elif token.token_type is TokenType.NUMBER and token.start not in in_names:
            yield "0"
        elif token.token_type is not TokenType.HINT:
            yield sql[token.start : end]


def _parts(code: str, at: int, end: int) -> Iterator[tuple[int, int, str, tuple[str, ...]]]:
    """Each span to check, what makes it a statement, and the variables that it declares."""
    while (at := _after_space(code, at, end)) < end:
        if block := _BLOCK.match(code, at, end):
            at = block.end()
        elif procedure := _PROCEDURE.match(code, at, end):
            yield at, at, "", tuple(_PARAMETER.findall(procedure[1]))
            at = procedure.end()
        elif opening := _CONDITION.match(code, at, end):
            stop, at = _condition_end(code, opening.end(), end)
            yield opening.end(), stop, "SELECT ", tuple(filter(None, [opening[1]]))
        else:
            yield at, at if _NAMES_NOTHING.match(code, at, end) else end, "", ()
            return


def _after_space(code: str, at: int, end: int) -> int:
    space = _SPACE.match(code, at, end)
    return space.end() if space else at


def _condition_end(code: str, start: int, end: int) -> tuple[int, int]:
    """Where the condition stops, and where what it guards starts."""
    depth = 0
    for match in _NESTING.finditer(code, start, end):
        word = match[0].lower()
        if not depth and word not in ("(", "case"):
            resume = {"then": match.end(), "do": match.end(), "when": match.start()}
            return match.start(), resume.get(word, end)
        depth += (word in ("(", "case")) - (word in (")", "end"))
    return end, end


def _blanked(match: re.Match[str]) -> str:
    """As long as the original, so that offsets hold. Quoted names are kept."""
    if match.lastgroup == "name":
        return match[0]
    return re.sub(r"[^\n]", " " if match.lastgroup == "comment" else "_", match[0])


@cache
def _hidden(dialect: str) -> re.Pattern[str]:
    """Comments, strings and quoted names, in which a semicolon ends nothing."""
    comments = [r"--[^\n]*", r"/\*.*?(?:\*/|\Z)"]
    escaping, plain = r"'(?:[^'\\]++|\\.)*+'", r"'[^']*+'"
    dollars = r"(?<![\w$])\$(?P<tag>[A-Za-z_]*)\$.*?(?:\$(?P=tag)\$|\Z)"
    strings = [rf"\b[eE]{escaping}", plain, dollars]
    if dialect == "bigquery":
        comments.append(r"(?<!\{)#[^\n]*")
        strings = [r"'''.*?(?:'''|\Z)", r'""".*?(?:"""|\Z)', escaping, escaping.replace("'", '"')]
    elif dialect == "snowflake":
        comments.append(r"(?<!:)//[^\n]*")
        strings = [escaping, dollars]
    return re.compile(
        rf"(?P<comment>{'|'.join(comments)})|(?P<string>{'|'.join(strings)})"
        r"|(?P<name>`[^`]*+`|\"[^\"]*+\")",
        re.DOTALL,
    )
