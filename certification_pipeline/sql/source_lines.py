"""From a line of compiled SQL to the line of the Jinja source that the author edits."""

import re
from bisect import bisect_left
from difflib import SequenceMatcher
from functools import lru_cache

_COMMENT = re.compile(r"'(?:[^'\\\n]|\\.)*'|(\{#.*?(?:#\}|\Z)|/\*.*?(?:\*/|\Z)|--[^\n]*)", re.S)
_JINJA = re.compile(r"\{[{%].*?(?:[}%]\}|$)")
_WORD = re.compile(r"\w+")

_Line = tuple[int, str]
"""A line's number, and its text without comments, indentation or case."""


def source_line(source: str, compiled: str, line: int | None, name: str | None = None) -> int:
    """The line of `source` that became `line` of `compiled`. Lines count from 1.

    Where Jinja wrote the line, `name` (a column or table on it) helps to find its origin. Failing
    that, the answer is the Jinja call that most likely wrote it.
    """
    written, rendered, blocks = _aligned(source, compiled)
    if not written or not rendered:
        return 1
    wanted = _WORD.findall((name or "").lower())[-1:]
    if line is None:
        return (_naming(written, wanted) or written)[0][0]
    index = min(bisect_left(rendered, (line, "")), len(rendered) - 1)
    text = rendered[index][1]
    start, first = 0, 0
    for block_start, block_first, size in blocks:
        if block_first <= index < block_first + size:
            return written[block_start + index - block_first][0]
        if block_first > index:
            break
        start, first = block_start + size, block_first + size
    gap = written[start:block_start]
    candidates = (
        _naming(gap, wanted)
        or [entry for entry in written if entry[1] == text]  # a later turn of a loop
        or [entry for entry in _naming(written, wanted) if "{" in entry[1]]
        or [entry for entry in gap if "{{" in entry[1]]
        or gap
        or _naming(written, wanted)
        or [written[max(start - 1, 0)]]
    )
    words = set(_WORD.findall(text))
    expected = written[min(start + index - first, len(written) - 1)][0]
    return max(candidates, key=lambda c: (_likeness(c[1], words), -abs(c[0] - expected)))[0]


def _likeness(written: str, rendered_words: set[str]) -> int:
    """Words that the two lines share, less those that rendering would have kept and did not."""
    literal = set(_WORD.findall(_JINJA.sub(" ", written)))
    return len(rendered_words & set(_WORD.findall(written))) - len(literal - rendered_words)


def _naming(lines: list[_Line], wanted: list[str]) -> list[_Line]:
    return [line for line in lines if wanted and wanted[0] in _WORD.findall(line[1])]


@lru_cache(maxsize=8)
def _aligned(
    source: str, compiled: str
) -> tuple[list[_Line], list[_Line], list[tuple[int, int, int]]]:
    written, rendered = _lines(source), _lines(compiled)
    matcher = SequenceMatcher(None, [text for _, text in written], [text for _, text in rendered])
    return written, rendered, [(a, b, size) for a, b, size in matcher.get_matching_blocks()]


def _lines(text: str) -> list[_Line]:
    code = _COMMENT.sub(lambda match: "\n" * match[1].count("\n") if match[1] else match[0], text)
    stripped = (line.strip().lower() for line in code.split("\n"))
    return [(number, line) for number, line in enumerate(stripped, 1) if line]
