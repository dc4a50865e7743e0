"""Text for a terminal or a pipe, in which users' text stays text: no markup, and no escapes."""

import re
from collections.abc import Iterable, Sequence
from io import StringIO
from itertools import zip_longest

from rich.console import Console, RenderableType
from rich.text import Text

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_NEVER_WRAP = 1_000_000

Cell = str | Text


def text(words: str, style: str = "") -> Text:
    """On one line, so that it can neither steer the terminal nor pass for a line of its own."""
    return Text(_CONTROL.sub(" ", words), style)


def lines(texts: Iterable[str]) -> str:
    return "".join(text(each).plain + "\n" for each in texts)


def table(rows: Iterable[Sequence[str]]) -> list[str]:
    """The rows as lines, with their columns aligned."""
    return [line.rstrip() for line in grid(rows).plain.splitlines()]


def grid(rows: Iterable[Sequence[Cell]]) -> Text:
    """rich's own table would take half a second for 2,000 rows."""
    cells = [[text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    columns = zip_longest(*cells, fillvalue=Text())
    widths = [max(cell.cell_len for cell in column) for column in columns]

    page = Text()
    for number, row in enumerate(cells):
        before = "\n" if number else ""
        for cell, width in zip(row, widths, strict=False):
            page.append(before).append_text(cell)
            before = " " * (width - cell.cell_len + 2)
    return page


def rendered(parts: Iterable[RenderableType], colour: bool = False) -> str:
    """No line is wrapped or padded. `NO_COLOR` and a dumb terminal still turn colours off."""
    page = StringIO()
    console = Console(file=page, force_terminal=colour, width=_NEVER_WRAP, height=1)
    for part in parts:
        if isinstance(part, Text) and not colour:  # a long report would take seconds to lay out
            print(part.plain, file=page)
        else:
            console.print(part)
    return "".join(line.rstrip() + "\n" for line in page.getvalue().split("\n")[:-1])
