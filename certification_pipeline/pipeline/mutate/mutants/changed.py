"""The lines of a model's file that a branch has changed."""

import re
from collections.abc import Callable
from difflib import SequenceMatcher

from certification_pipeline.project.graph import Project
from certification_pipeline.project.nodes import Macro, Model

Earlier = Callable[[str], bytes | None]
"""Reads a file of the project as it was."""


def changed_lines(model: Model, project: Project, earlier: Earlier) -> set[int]:
    """Those whose words are new, and those that use a macro or a Jinja variable whose text is."""
    lines = _text(model.raw_sql.encode()).split("\n")
    old, new = (
        [" ".join(line.split()) for line in each]
        for each in (_text(earlier(model.path)).split("\n"), lines)
    )
    blocks = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
    same = {start + n for _, start, size in blocks for n in range(size)}
    names = {
        project.macros[key].name
        for key in model.macros
        if any(_is_new(each, project, earlier) for each in project.macros_reached([key]))
    }
    changed = set(range(len(lines))) - same
    names.update(name for at in changed for name in re.findall(r"{%-?\s*set\s+(\w+)", lines[at]))
    using = (
        at for at, line in enumerate(lines) if "{{" in line and names & {*re.split(r"\W", line)}
    )
    return {at + 1 for at in (*changed, *using)}


def _is_new(macro: Macro, project: Project, earlier: Earlier) -> bool:
    is_ours = macro.package == project.name
    return is_ours and _text(macro.sql.encode()) not in _text(earlier(macro.path))


def _text(content: bytes | None) -> str:
    return (content or b"").decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
