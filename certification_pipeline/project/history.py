"""Reads commits, what they changed and the files' versions, with few git processes."""

import os
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from certification_pipeline.project.git import GitError, Repository

# Each of these overrides something that a user's git configuration could change.
_LOG = (
    *("log", "--stdin", "-z", "--raw", "--no-abbrev", "--root", "--no-relative", "--no-color"),
    *("--no-show-signature", "--no-notes", "--encoding=UTF-8", "--format=%H%x00%P%x00%an%x00%B"),
)
_AS_COMMITTED = {"GIT_NO_REPLACE_OBJECTS": "1"}


class Version(NamedTuple):
    path: str
    """From the top of the repository."""
    blob: str


class Change(NamedTuple):
    before: Version | None
    after: Version | None


class Commit(NamedTuple):
    sha: str
    parents: list[str]
    author: str
    message: str
    changes: list[Change]
    """Empty for a merge: see `merged_by_hand`."""


def read_commits(repository: Repository, tip: str, beyond: Iterable[str] = ()) -> list[Commit]:
    """`tip` and its ancestors, less those of `beyond`. Each comes before its parents."""
    revisions = [tip, *(f"^{commit}" for commit in beyond)]
    return list(_log(repository, revisions, "--date-order", "--find-renames"))


def read_blobs(repository: Repository, blobs: Collection[str]) -> dict[str, bytes]:
    if not blobs:
        return {}
    output = repository.run("cat-file", "--batch", "--buffer", stdin=_lines(blobs))
    contents, position = {}, 0
    for blob in blobs:
        start = output.index(b"\n", position) + 1
        size = output[position:start].split()[-1]
        if not size.isdigit():
            raise GitError(f"The repository lacks the object {blob}.")
        position = start + int(size) + 1
        contents[blob] = output[start : position - 1]
    return contents


def versions_at(repository: Repository, commit: str, paths: Iterable[str]) -> list[Version]:
    listing = os.fsdecode(repository.run("ls-tree", "-z", "--full-tree", commit, "--", *paths))
    entries = (entry.partition("\t") for entry in listing.split("\0") if entry)
    return [Version(path, about.split()[2]) for about, _, path in entries if " blob " in about]


def merged_by_hand(repository: Repository, merges: Sequence[Commit]) -> dict[str, list[str]]:
    """For each merge, the paths at which it may not be what git would have made of its parents."""
    pairs = [merge.sha for merge in merges if len(merge.parents) == 2]
    others = [merge.sha for merge in merges if len(merge.parents) > 2]
    try:
        found = _remerged(repository, pairs) if pairs else []
    except GitError:  # before git 2.36
        found, others = [], others + pairs
    if others:  # files that differ from every parent
        found += _log(repository, others, "--no-walk", "--no-renames", "-c")
    return {
        merge.sha: [version.path for change in merge.changes for version in change if version]
        for merge in found
        if merge.changes
    }


def _remerged(repository: Repository, merges: Sequence[str]) -> list[Commit]:
    objects = repository.root / repository.text("rev-parse", "--git-path", "objects")
    with tempfile.TemporaryDirectory() as scratch:  # merging again writes objects
        Path(scratch, "info").mkdir()
        Path(scratch, "info", "alternates").write_bytes(bytes(objects.absolute()))
        options = ("--no-walk", "--no-renames", "--remerge-diff")
        return list(_log(repository, merges, *options, env={"GIT_OBJECT_DIRECTORY": scratch}))


def _log(
    repository: Repository,
    revisions: Iterable[str],
    *options: str,
    env: Mapping[str, str] | None = None,
) -> Iterator[Commit]:
    output = repository.run(
        *_LOG, *options, stdin=_lines(revisions), env={**_AS_COMMITTED, **(env or {})}
    )
    # Only NUL separates, and neither a message nor a path can hold one.
    fields = iter(output.decode(errors="surrogateescape").split("\0"))
    commit = None
    for field in fields:
        field = field.lstrip("\n")
        if commit and field.startswith(":"):
            commit.changes.append(_change(field, fields))
        elif field:
            if commit:
                yield commit
            commit = Commit(field, next(fields).split(), next(fields), next(fields), [])
    if commit:
        yield commit


def _change(line: str, paths: Iterator[str]) -> Change:
    """From a line such as `:100644 100644 <blob> <blob> R086`."""
    old_mode, new_mode, *_, old_blob, new_blob, status = line.lstrip(":").split()
    old_path = next(paths)
    new_path = next(paths) if status[0] == "R" and status[1:].isdigit() else old_path
    no_file = ("000000", "160000")  # absent, or a submodule
    return Change(
        None if old_mode in no_file else Version(old_path, old_blob),
        None if new_mode in no_file else Version(new_path, new_blob),
    )


def _lines(names: Iterable[str]) -> bytes:
    return "".join(f"{name}\n" for name in names).encode()
