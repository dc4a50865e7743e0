"""Reads commits, what they changed and the files' versions, with few git processes."""

import os
import posixpath
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from certification_pipeline.project.git import GitError, Repository

# Each of these overrides something that a user's git configuration could change.
_LOG = (
    *("log", "--stdin", "-z", "--raw", "--no-abbrev", "--root", "--no-relative", "--no-color"),
    *(
        "--no-show-signature",
        "--no-notes",
        "--encoding=UTF-8",
        "--format=%H%x00%P%x00%an%x00%B%x00%ct",
    ),
)
_AS_COMMITTED = {"GIT_NO_REPLACE_OBJECTS": "1"}
_ABSENT, _LINK, _SUBMODULE = "000000", "120000", "160000"


class Version(NamedTuple):
    path: str
    """From the top of the repository."""
    blob: str
    mode: str

    @property
    def is_file(self) -> bool:
        return self.mode not in (_LINK, _SUBMODULE)

    @property
    def is_submodule(self) -> bool:
        return self.mode == _SUBMODULE


class FileChange(NamedTuple):
    before: Version | None
    after: Version | None


class Commit(NamedTuple):
    sha: str
    parents: list[str]
    author: str
    message: str
    timestamp: int
    changes: list[FileChange]

    @property
    def versions(self) -> list[Version]:
        return [version for change in self.changes for version in change if version]


def read_commits(
    repository: Repository, tip: str, beyond: Iterable[str], *, first_parents: bool = False
) -> list[Commit]:
    """`tip` and its ancestors, less those of `beyond`. Each comes before its parents.

    A merge lists no changes (see `merged_by_hand`), unless only first parents are followed: then it
    is an ordinary commit that makes all the changes that it brought in.
    """
    revisions = [tip, *(f"^{commit}" for commit in beyond)]
    merges = ("--first-parent", "--diff-merges=first-parent") if first_parents else ()
    commits = _log(repository, revisions, "--date-order", "--find-renames", *merges)
    links = _links(repository, tip)
    return [
        commit._replace(
            parents=commit.parents[:1] if first_parents else commit.parents,
            changes=[*commit.changes, *_through_links(commit.changes, links)],
        )
        for commit in commits
    ]


def changes_line(repository: Repository, commit: str, pattern: str) -> bool:
    """Whether it adds or removes a line in which the pattern is found."""
    return any(_log(repository, [commit], "--no-walk", "--no-textconv", f"-G{pattern}"))


def within(folder: str, path: str) -> str:
    """A path from the top of the repository, as seen from one of its folders."""
    return posixpath.relpath(f"/{path}", f"/{folder}")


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
    """All that lies at or under these paths. One that leads out of the repository holds nothing."""
    inside = [
        path for path in map(posixpath.normpath, paths) if path.split("/")[0] not in ("..", "")
    ]
    listing = inside and repository.run("ls-tree", "-rz", "--full-tree", commit, "--", *inside)
    entries = (entry.partition("\t") for entry in os.fsdecode(listing or b"").split("\0") if entry)
    return [Version(path, about.split()[2], about.split()[0]) for about, _, path in entries]


def merged_by_hand(repository: Repository, merges: Sequence[Commit]) -> dict[str, list[str]]:
    """For each merge, the paths at which it may not be what git would have made of its parents."""
    pairs = [merge.sha for merge in merges if len(merge.parents) == 2]
    others = [merge.sha for merge in merges if len(merge.parents) > 2]
    found = _remerged(repository, pairs) if pairs else []
    if others:  # files that differ from every parent
        found += _log(repository, others, "--no-walk", "--no-renames", "-c")
    return {merge.sha: [version.path for version in merge.versions] for merge in found}


def _links(repository: Repository, commit: str) -> dict[str, str]:
    """The symbolic links in the dbt project, each with the path that it leads to."""
    links = [v for v in versions_at(repository, commit, [repository.prefix]) if v.mode == _LINK]
    targets = read_blobs(repository, {link.blob for link in links})
    return {
        path: posixpath.normpath(posixpath.join(path, "..", os.fsdecode(targets[blob])))
        for path, blob, _ in links
    }


def _through_links(changes: Sequence[FileChange], links: Mapping[str, str]) -> Iterator[FileChange]:
    """A change to a link's target is also one at the link's own path."""
    for link, target in links.items():
        for change in changes:
            before, after = (
                version._replace(path=link + version.path.removeprefix(target))
                if version and f"{version.path}/".startswith(f"{target}/")
                else None
                for version in change
            )
            if before or after:
                yield FileChange(before, after)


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
            parents, author, message, timestamp = islice(fields, 4)
            commit = Commit(field, parents.split(), author, message, int(timestamp), [])
    if commit:
        yield commit


def _change(line: str, paths: Iterator[str]) -> FileChange:
    """From a line such as `:100644 100644 <blob> <blob> R086`."""
    old_mode, new_mode, *_, old_blob, new_blob, status = line.lstrip(":").split()
    old_path = next(paths)
    new_path = next(paths) if status[0] == "R" and status[1:].isdigit() else old_path
    return FileChange(
        None if old_mode == _ABSENT else Version(old_path, old_blob, old_mode),
        None if new_mode == _ABSENT else Version(new_path, new_blob, new_mode),
    )


def _lines(names: Iterable[str]) -> bytes:
    return "".join(f"{name}\n" for name in names).encode()
