"""Finds what Jinja text may use, in all of its branches and without rendering it.

dbt's manifest will not do: it lists only the macros that ran, on that target and in that command.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from jinja2 import Environment, TemplateSyntaxError

from certification_pipeline.project.fingerprint.parts import ALL_MACROS, ALL_VARS, OWN_METADATA, Key

Token = tuple[str, str]
"""The lexer's name for it, such as `string`, and its text."""

_BLOCKS = ("macro", "test", "data_test", "materialization", "snapshot", "docs")
_LITERALS = ("string", "integer", "float")
_CALL_WITHOUT_BRACES = re.compile(r"\s*(ref|source|var|doc)\s*\(")
_ESCAPE = re.compile(r"\\[nrt]|\\(.)")
_lex = Environment().lex


class Block(NamedTuple):
    kind: str
    name: str
    words: list[str]
    uses: frozenset[Key]


def blocks(text: str) -> Iterator[Block]:
    """Each macro, generic test, materialization, snapshot and docs block."""
    tokens, start = list(_tokens(text)), None
    for index in range(1, len(tokens)):
        if tokens[index - 1][0] != "block_begin":
            continue
        if start is None and tokens[index][1] in _BLOCKS:
            start = index
        elif start is not None and tokens[index][1] == f"end{tokens[start][1]}":
            kind, name, *words = (word for _, word in tokens[start : index + 1])
            yield Block(kind, name, words, frozenset(_uses(tokens[start + 2 : index])))
            start = None


@lru_cache(maxsize=4096)
def uses(text: str) -> frozenset[Key]:
    return frozenset(_uses(list(_tokens(text))))


def value_uses(value: Any) -> set[Key]:
    """What the strings in a YAML value use. A test's `to: ref('x')` needs no braces."""
    found: set[Key] = set()
    pending = [value]
    for item in pending:
        if isinstance(item, dict | list):
            pending += item.values() if isinstance(item, dict) else item
        elif isinstance(item, str) and _CALL_WITHOUT_BRACES.match(item):
            found |= uses(f"{{{{ {item} }}}}")
        elif isinstance(item, str) and "{" in item:
            found |= uses(item)
    return found


def _tokens(text: str) -> Iterator[Token]:
    """dbt allows broken Jinja between blocks, so after an error it goes on at the next line."""
    while text:
        try:
            yield from ((kind, word) for _, kind, word in _lex(text) if kind != "whitespace")
            return
        except TemplateSyntaxError as error:
            lines = re.split(r"\r\n?|\n", text, maxsplit=error.lineno)
            yield "data", lines[: error.lineno][-1]
            text = "".join(lines[error.lineno :])


def _uses(tokens: Sequence[Token]) -> Iterator[Key]:
    for index, (kind, word) in enumerate(tokens):
        if kind == "name" and tokens[index - 1] != ("operator", "."):
            names, end = _dotted_name(tokens, index)
            if ("operator", "=") not in tokens[end : end + 1]:
                yield from _name_uses(names, _literal_arguments(tokens, end))
        elif kind == "string" and "{" in word:  # a hook, which is rendered later
            yield from uses(_ESCAPE.sub(lambda escape: escape[1] or " ", word[1:-1]))
            if word.count("{{") > word.count("}}"):  # it is put together from pieces
                yield ALL_MACROS
        elif kind == "data" and tokens[index - 1][0] == "raw_begin":  # likewise
            yield from uses(word)


def _dotted_name(tokens: Sequence[Token], start: int) -> tuple[list[str], int]:
    end = start + 1
    while end + 1 < len(tokens) and tokens[end] == ("operator", "."):
        end += 2
    return [word for _, word in tokens[start:end:2] if word not in ("builtins", "__call__")], end


def _literal_arguments(tokens: Sequence[Token], index: int) -> dict[int | str, str]:
    """Of the call or subscript that starts here, by place or keyword, until one is computed."""
    found: dict[int | str, str] = {}
    while True:
        match tokens[index : index + 5]:
            case [(_, ","), *_] if not found:
                return found
            case [(_, "(" | "[" | ","), (kind, word), (_, "," | ")" | "]"), *_] if (
                kind in _LITERALS
            ):
                found[len(found)] = word.strip("'\"")
                index += 2
            case [(_, "(" | ","), (_, name), (_, "="), (kind, word), (_, "," | ")")] if (
                kind in _LITERALS
            ):
                found[name] = word.strip("'\"")
                index += 4
            case _:
                return found


def _name_uses(names: list[str], arguments: dict[int | str, str]) -> list[Key]:
    """Any name may be a macro, called here or later under another name."""

    def argument(*places: int | str) -> str | None:
        return next((arguments[place] for place in places if place in arguments), None)

    first = argument(0, "var_name", "macro_name", "source_name")
    last = argument(1, "table_name", 0)
    match names:
        case ["var"] | ["var", "has_var"] | ["context", "var"]:
            return [("var", first) if first else ALL_VARS]
        case ["context"] | ["context", "get"] if first == "var":
            return [ALL_VARS]
        case ["context"] | ["context", "get"]:
            return [("macro", first) if first else ALL_MACROS]
        case ["doc"] if last:
            return [("doc", last)]
        case ["ref"] if last:
            version = argument("v", "version")
            return [("ref", f"{last}.v{version}" if version else last), ("macro", "ref")]
        case ["source"] if last:
            return [("source", f"{first}.{last}"), ("macro", "source")]
        case ["adapter", "dispatch"]:
            return [("dispatch", first.rpartition(".")[2])] if first else [ALL_MACROS]
        case ["render"]:
            return [ALL_MACROS]
        case ["model" | "graph", *_] | ["config", _, *_]:
            return [OWN_METADATA]
        case ["dbt" | "context", *macro]:  # a project may override dbt's own
            return [("macro", ".".join(macro))]
        case [package, "get" | "items" | "values"]:
            return [("macro", package), ("macro", ".".join(names))]
    return [("macro", ".".join(names))]
