"""Makes and applies unified diffs. git does the applying, in a folder that holds nothing else."""

import difflib
import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

from certification_pipeline.project.git import GitError, Repository

MAX_PATCH_BYTES = 200_000

_OWN_CONFIG_ONLY = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
_LINES = re.compile(r"[^\n]*\n|[^\n]+")


class Rejected(Exception):
    """Why a patch is no verified fix, as the end of a sentence."""


def diff_of(path: str, before: str, after: str) -> str:
    lines = difflib.unified_diff(
        _LINES.findall(before), _LINES.findall(after), f"a/{path}", f"b/{path}"
    )
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )


def apply(patch: str, files: Mapping[str, str], most_lines: int) -> dict[str, str]:
    """The new text of each file that it changes. It may change only these files' contents."""
    data = f"{patch.removesuffix(chr(10))}\n".encode(errors="replace")
    if len(data) > MAX_PATCH_BYTES:
        raise Rejected(f"it is over the limit of {MAX_PATCH_BYTES:,} bytes")
    with tempfile.TemporaryDirectory(prefix="certify-patch-") as folder:
        root = Path(folder)
        for path, text in files.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_bytes(text.encode())

        def git(*arguments: str) -> str:
            return (
                Repository(root)
                .run(*arguments, stdin=data, env=_OWN_CONFIG_ONLY)
                .decode(errors="replace")
            )

        try:
            git("init", "--quiet")
            try:
                command, summary = ["apply"], git("apply", "--summary")
            except GitError:  # a language model counts lines badly; the context must still match
                command, summary = ["apply", "--recount"], git("apply", "--recount", "--summary")
            if summary.strip():
                raise Rejected("it adds, deletes, renames, links or changes the mode of a file")
            _check_extent(git(*command, "--numstat", "-z"), files, most_lines)
            git(*command, "--whitespace=nowarn")
        except GitError:
            raise Rejected("it does not apply cleanly") from None
        if not all((root / path).is_file() for path in files):
            raise Rejected("it deletes or renames a file")
        after = {path: (root / path).read_bytes().decode(errors="replace") for path in files}
    if changed := {path: text for path, text in after.items() if text != files[path]}:
        return changed
    raise Rejected("it changes nothing")


def _check_extent(numstat: str, files: Mapping[str, str], most_lines: int) -> None:
    lines = 0
    for entry in filter(None, numstat.split("\0")):
        added, removed, path = entry.split("\t", 2)
        if path not in files:
            raise Rejected(f"it touches `{path[:200]}`, which a patch for this failure may not")
        if not added.isdecimal():
            raise Rejected("it is binary")
        lines += int(added) + int(removed)
    if lines > most_lines:
        raise Rejected(f"it changes {lines:,} lines, and `max_patch_lines` is {most_lines:,}")
