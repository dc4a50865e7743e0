"""Cuts a YAML file into documents of one entry each, so that an edit costs one entry's parse."""

import re

_SECTION = re.compile(r"\n(?=[^\s#-])")
_LIST = re.compile(r"(\w+:) *(?:#.*)?\n(?: *(?:#.*)?\n)*+( *-)\s")
_ALIAS = re.compile(r"\*(?<=[\s\[{,]\*)[\w-]")


def split_entries(text: str) -> list[str]:
    """If a cut is wrong, as within a quoted string, some piece is not valid YAML."""
    if _ALIAS.search(text):  # its anchor may be in another entry
        return [text]
    pieces = []
    # Of two sections with one name, YAML keeps the last.
    for section in {s.partition(":")[0]: s for s in _SECTION.split(text)}.values():
        if opening := _LIST.match(section):
            heading, dash = opening.groups()
            pieces += [f"{heading}\n{dash}{entry}" for entry in section.split(f"\n{dash}")[1:]]
        else:
            pieces.append(section)
    return pieces
