"""Path globs as policies and the command line write them."""

from functools import cache

from pathspec import GitIgnoreSpec


def matches(path: str, glob: str) -> bool:
    """`*` stays within a folder, `**` crosses folders, and a folder holds all that is below it."""
    return _compiled(glob).match_file(path)


@cache
def _compiled(glob: str) -> GitIgnoreSpec:
    anchored = "/" + glob.replace("\\", "/").removeprefix("./").lstrip("/")
    return GitIgnoreSpec.from_lines([anchored])
