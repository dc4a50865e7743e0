"""Follows a project's files back through their moves and renames."""

import posixpath
from collections.abc import Iterator, Sequence
from functools import cache

from certification_pipeline.project.files import PROJECT_FILE
from certification_pipeline.project.fingerprint.inputs import Inputs, code_key
from certification_pipeline.project.fingerprint.parts import Part, link
from certification_pipeline.project.fingerprint.places import Place, Places
from certification_pipeline.project.fingerprint.reader import read_settings
from certification_pipeline.project.git import Repository
from certification_pipeline.project.history import Commit, read_blobs, within
from certification_pipeline.project.nodes import Model


class Moves:
    """Here a node's name is that of its file: see `Place.node`."""

    def __init__(self, repository: Repository, commits: Sequence[Commit], inputs: Inputs) -> None:
        self._commits = commits
        self._prefixes = _prefixes(repository.prefix, commits)
        self._present = {place.node for place in inputs.files}
        packages = {
            posixpath.normpath(prefix + package.path_of(PROJECT_FILE)): package
            for prefix in self._prefixes
            for package in inputs.settings
        }
        earlier = [v for commit in commits for v in commit.versions if v.path in packages]
        contents = read_blobs(repository, {version.blob for version in earlier})
        settings = [
            (packages[v.path], read_settings(contents[v.blob])) for v in dict.fromkeys(earlier)
        ]
        self._places = Places([*inputs.settings.items(), *settings])
        self.place = cache(self._place)

    def first_commits(self, models: Sequence[Model]) -> dict[str, Commit]:
        """The oldest commit that added each model's file, under whatever name."""
        named = {code_key(model)[1]: model.unique_id for model in models}
        first = {}
        for commit in self._commits:
            for old, new in self._names(commit):
                if new in named:
                    first[named[new]] = commit
                    if old:
                        named[old] = named.pop(new)
                elif old and new:  # whichever model has the old name now is another
                    named.pop(old, None)
        return first

    def renames(self, commit: Commit, *, name_was_reused: bool) -> Iterator[Part]:
        """Links from each node's new name to its old one."""
        for old, new in self._names(commit):
            if old and new and (old in self._present) == name_was_reused:
                yield from (link((kind, new), (kind, old)) for kind in ("code", "path"))

    def deleted_parents(self) -> Iterator[Part]:
        """Links from a `ref` to the node that it meant, which dbt no longer knows."""
        for commit in self._commits:
            for old, _ in self._names(commit):
                if old and old not in self._present:
                    yield link(("ref", old.partition(".")[2]), ("code", old))

    def _names(self, commit: Commit) -> Iterator[tuple[str | None, str | None]]:
        """The old and new name of each node that it added, renamed or deleted."""
        for change in commit.changes:
            places = (self.place(version.path) if version else None for version in change)
            old, new = (place.node if place else None for place in places)
            if old != new:
                yield old, new

    def _place(self, path: str) -> Place | None:
        places = (self._places.of(within(prefix, path)) for prefix in self._prefixes)
        return next(filter(None, places), None)


def _prefixes(present: str, commits: Sequence[Commit]) -> list[str]:
    """Each folder of the repository that the project has had, the newest first."""
    prefixes = [present]
    for commit in commits:
        for old, new in commit.changes:
            if old and new and old.path != new.path == prefixes[-1] + PROJECT_FILE:
                prefixes.append(old.path[: old.path.rfind("/") + 1])
    return prefixes
