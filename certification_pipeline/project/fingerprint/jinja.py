"""Finds what Jinja text may use, in all of its branches and without rendering it.

dbt's manifest will not do: it lists only the macros that ran, on that target and in that command.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from certification_pipeline.project.fingerprint.parts import ALL_MACROS, ALL_VARS, Key

# Closing marks are optional and repeats are possessive, so broken text too is read in one pass.
_STRING = r"""'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?"""
_EXPRESSION = ""
for _ in range(12):  # how deep `{'a': {'b': 1}}` may nest before its `}}` is taken for the end
    _EXPRESSION = rf"""(?:[^'"{{}}]++|{_STRING}|\{{{_EXPRESSION}\}}?)*+"""
_TAGS = re.compile(
    r"\{#.*?(?:#\}|\Z)"
    r"|\{%[-+]?\s*raw\s*[-+]?%\}(?P<raw>.*?)(?:\{%[-+]?\s*endraw\s*[-+]?%\}|\Z)"
    rf"|\{{\{{(?P<expression>{_EXPRESSION})"
    rf"""|\{{%[-+]?(?P<statement>(?:[^'"%]++|{_STRING}|%(?!\}}))*+)(?:%\}})?""",
    re.DOTALL,
)
_TOKENS = re.compile(rf"({_STRING})|(?<![\w.])([^\W\d][\w.]*+)(?!\s*=(?!=))", re.DOTALL)
_LITERAL = r"""\s*['"]([^'"\\]*)['"]\s*(?=[,)\]])"""
# Keywords may come in any order, so only a function's first parameter is taken for the first.
_ARGUMENTS = re.compile(
    rf"\s*[(\[](?:\s*(?:var|macro|source)_name\s*=)?{_LITERAL}"
    rf"(?:,(?:\s*table_name\s*=)?{_LITERAL})?"
)
_VERSION = re.compile(r"""\s*,\s*v(?:ersion)?\s*=\s*['"]?([\w.]+)""")
_OPENING = re.compile(r"\s*(macro|test|data_test|materialization|docs)\s+([\w-]+)")
_BARE_CALL = re.compile(r"\s*(?:ref|source|var|doc)\s*\(")


def blocks(text: str) -> Iterator[tuple[str, str, str]]:
    """The kind, name and text of each macro, generic test, materialization and docs block."""
    opening, start = None, 0
    for tag in _TAGS.finditer(text):
        statement = tag["statement"] or ""
        if opening is None:
            opening, start = _OPENING.match(statement), tag.start()
        elif statement.strip("-+ \t\n") == f"end{opening[1]}":
            yield opening[1], opening[2], text[start : tag.end()]
            opening = None
    if opening:
        yield opening[1], opening[2], text[start:]


def uses(text: str) -> set[Key]:
    found: set[Key] = set()
    for raw, expression, statement in _TAGS.findall(text):
        # A raw block in a hook is rendered later.
        found |= uses(raw) if raw else _code_uses(expression or statement)
    return found


def value_uses(value: Any) -> set[Key]:
    """What the strings in a YAML value use. A test's `to: ref('x')` needs no braces."""
    if isinstance(value, str):
        if _BARE_CALL.match(value):
            return set(_code_uses(value))
        return uses(value) if "{" in value else set()
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return set().union(*map(value_uses, items))


@lru_cache(maxsize=8192)
def _code_uses(code: str) -> frozenset[Key]:
    found: set[Key] = set()
    for token in _TOKENS.finditer(code):
        if string := token[1]:
            found |= _string_uses(string[1:-1])
        else:
            name = token[2].removeprefix("builtins.").removesuffix(".__call__")
            found.update(_name_uses(name, _ARGUMENTS.match(code, token.end())))
    return frozenset(found)


def _string_uses(string: str) -> set[Key]:
    """Hooks are Jinja in a string, which may be put together from pieces."""
    if "{" not in string:
        return set()
    in_pieces = string.count("{{") > string.count("}}")
    return uses(re.sub(r"\\(.)", r"\1", string)) | ({ALL_MACROS} if in_pieces else set())


def _name_uses(name: str, literals: re.Match[str] | None) -> list[Key]:
    """Any name may be a macro, called here or later under another name."""
    first, second = literals.groups() if literals else (None, None)
    match name.split("."):
        case ["var"] | ["var", "has_var"] | ["context", "var"]:
            return [("var", first) if first else ALL_VARS]
        case ["context"] | ["context", "get"] if first == "var":
            return [ALL_VARS]
        case ["doc"] if first:
            return [("doc", second or first)]
        case ["ref"] if literals:
            version = _VERSION.match(literals.string, literals.end())
            label = f"{second or first}.v{version[1]}" if version else second or first or ""
            return [("ref", label), ("macro", "ref")]
        case ["source"] if second:
            return [("source", f"{first}.{second}"), ("macro", "source")]
        case ["adapter", "dispatch"]:
            return [("dispatch", first.rpartition(".")[2])] if first else [ALL_MACROS]
        case ["context"] | ["context", "get"]:
            return [("macro", first) if first else ALL_MACROS]
        case ["render"]:
            return [ALL_MACROS]
        case ["dbt" | "context", macro]:  # a project may override dbt's own
            return [("macro", macro)]
        case ["context", package, macro]:
            return [("macro", f"{package}.{macro}")]
        case [package, "get" | "items" | "values"]:
            return [("macro", package), ("macro", name)]
    return [("macro", name)]
