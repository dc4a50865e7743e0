"""Which lines of a model's file wrote each token of its compiled SQL.

dbt renders the file once more, with a mark before each line and each Jinja tag. So a macro's output
is traced to its call exactly, however many lines it has.
"""

import re
from bisect import bisect_right
from itertools import accumulate, islice, takewhile

from jinja2 import Environment

from certification_pipeline.pipeline.mutate.mutants.tokens import Tokenized, matching_tokens
from certification_pipeline.sql.source_lines import source_line

_MARK = "\ue000{}-{}\ue001"
_MARKS = re.compile(_MARK.format(r"(\d+)", r"(\d+)"))
_CAPTURING = ("set", "call", "filter", "macro")
"""The text in these blocks becomes a value, which a mark would spoil."""


def with_marks(source: str) -> str:
    tokens, pieces, captured = list(Environment().lex(source.removeprefix("\ufeff"))), [], 0
    for at, (line, kind, text) in enumerate(tokens):
        if kind == "data" and not captured:
            lines = enumerate(text.split("\n"), start=line)
            text = "\n".join(_MARK.format(number, number) + words for number, words in lines)
        elif kind in ("variable_begin", "block_begin"):
            tag = list(takewhile(lambda t: not t[1].endswith("_end"), islice(tokens, at, None)))
            text = text if captured else _MARK.format(line, tag[-1][0]) + text
            name, *words = (word for _, sort, word in tag[1:] if sort != "whitespace")
            if kind == "block_begin" and not (name == "set" and "=" in words):
                captured += (name in _CAPTURING) - (name in [f"end{n}" for n in _CAPTURING])
        pieces.append(text)
    return "".join(pieces)


def lines_of_tokens(code: Tokenized, source: str, marked: str | None) -> list[range]:
    """`marked` is what dbt made of `with_marks(source)`. Without it, the lines are estimates."""
    if marked is None:
        guesses = (source_line(source, code.sql, token.line) for token in code.tokens)
        return [range(line, line + 1) for line in guesses]
    parts = _MARKS.split(marked)
    texts, firsts, lasts = parts[::3], parts[1::3], parts[2::3]
    written = [
        range(1, 2),
        *(range(int(a), int(b) + 1) for a, b in zip(firsts, lasts, strict=True)),
    ]
    rendered, ends = Tokenized("".join(texts), code.dialect), list(accumulate(map(len, texts)))
    same, lines = matching_tokens(code, rendered, None), [written[0]]
    for at in range(len(code.tokens)):  # one that differs, such as the time, goes with the last
        start = rendered.tokens[same[at]].start if at in same else None
        lines.append(lines[-1] if start is None else written[bisect_right(ends, start)])
    return lines[1:]
