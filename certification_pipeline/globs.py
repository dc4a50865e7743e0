"""Path globs as policies and the command line write them."""

import re
from functools import cache

from pathspec import GitIgnoreSpec

from certification_pipeline.errors import InputError


def matches(path: str, glob: str) -> bool:
    """`*` stays within a folder, `**` crosses folders, and a folder holds all that is below it."""
    return _compiled(glob).match_file(path)


@cache
def _compiled(glob: str) -> GitIgnoreSpec:
    anchored = "/" + glob.replace("\\", "/").removeprefix("./").lstrip("/")
    try:
        return GitIgnoreSpec.from_lines([anchored])
    except (re.error, ValueError) as error:
        raise InputError(f"`{glob}` is not a valid glob.") from error
