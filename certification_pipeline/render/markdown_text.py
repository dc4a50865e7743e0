"""Markdown in which users' text stays text: no markup, image, link or mention comes of it."""

import re
from collections.abc import Iterable, Sequence

_SPECIAL = re.compile(r"[\\`*\[\]<>|~$&!]|(?<![^\W_])_|_(?![^\W_])|^[-+#=]|(?<=\d)[.)](?= |$)")
# GitHub links, notifies and draws emoji whatever is escaped, and leaves only code alone.
_CODE_OR_LIVE = re.compile(
    r"`([^`]+)`|((?<![^\W_])@[\w/-]+|#\d+|GH-\d+|(?:https?://|www\.)[^\s`]+|:[\w+-]+:)",
    re.IGNORECASE,
)
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def inline(text: str) -> str:
    """One line of text. What it has in backticks is shown as code."""
    pieces = _CODE_OR_LIVE.split(_one_line(text))
    written, pending = "", ""
    for plain, *codes in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=False):
        if plain:  # two spans that touch would read as one with backticks in it
            written, pending = written + code(pending) + _escaped(plain), ""
        pending += "".join(filter(None, codes))
    return written + code(pending) + _escaped(pieces[-1])


def code(text: str) -> str:
    text = _one_line(text)
    fence = _fence(text, shortest=1)
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{text}{padding}{fence}" if text else ""


def fenced(text: str, language: str = "") -> str:
    fence = _fence(text, shortest=3)
    lines = [_CONTROL.sub("\ufffd", line) for line in text.strip("\n").splitlines()]
    return "\n".join([fence + language, *lines, fence])


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Each cell is Markdown already, as `inline` and `code` give it."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(_cell, line))} |" for line in lines)


def folded(summary: str, body: str) -> str:
    """`summary` is our own text, never a user's."""
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def _escaped(text: str) -> str:
    return _SPECIAL.sub(lambda match: "&#124;" if match[0] == "|" else f"\\{match[0]}", text)


def _cell(markdown: str) -> str:
    # Parsers disagree on whether a pipe after two backslashes ends the cell.
    return markdown.replace("\\|", "\\\N{WORD JOINER}|").replace("|", "\\|")


def _one_line(text: str) -> str:
    return _CONTROL.sub("\ufffd", " ".join(text.split()))


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])
