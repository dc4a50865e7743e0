"""Which parts of the project each commit changed, by the fingerprint's own measure."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from certification_pipeline.project import history
from certification_pipeline.project.fingerprint.folders import Place
from certification_pipeline.project.fingerprint.inputs import Inputs
from certification_pipeline.project.fingerprint.parts import Key, Part
from certification_pipeline.project.git import Repository
from certification_pipeline.project.history import Commit, Version

_COMMITS_AT_ONCE = 500  # bounds the file versions in memory

Parts = frozenset[Part]


class Edit(NamedTuple):
    commit: Commit
    parts: Parts
    """Those that it removed, added or altered, as they were and as they became."""
    changed: dict[Key, Place]
    """The keys whose text it changed, each with the file."""


class Edits:
    def __init__(
        self, repository: Repository, inputs: Inputs, place: Callable[[str], Place | None]
    ) -> None:
        self._repository = repository
        self._inputs = inputs
        self._place = place

    def of(self, commits: Sequence[Commit]) -> Iterator[Edit]:
        merges = [commit for commit in commits if len(commit.parents) > 1]
        by_hand = history.merged_by_hand(self._repository, merges)
        for start in range(0, len(commits), _COMMITS_AT_ONCE):
            batch = commits[start : start + _COMMITS_AT_ONCE]
            files = self._read(v for commit in batch for pair in commit.changes for v in pair if v)
            for commit in batch:
                if paths := [path for path in by_hand.get(commit.sha, ()) if self._place(path)]:
                    yield self._of_merge(commit, paths)
                elif commit.changes:
                    yield self._of_commit(commit, files)

    def _of_commit(self, commit: Commit, files: dict[Version, tuple[Place, Parts]]) -> Edit:
        before: dict[Part, Place] = {}
        after: dict[Part, Place] = {}
        for old, new in commit.changes:
            old_file, new_file = old and files.get(old), new and files.get(new)
            kept = old_file[1] & new_file[1] if old_file and new_file else frozenset()
            for side, file in (before, old_file), (after, new_file):
                if file:
                    side.update(dict.fromkeys(file[1] - kept, file[0]))
        parts = frozenset(before.keys() ^ after.keys())  # less what moved between files
        twins: defaultdict[tuple[Key, str], list[Part]] = defaultdict(list)
        for part in parts:
            if part.digest:
                twins[part.key, part.digest].append(part)
        changed = {
            one.key: after.get(one) or before[one]
            for one, *others in twins.values()
            if not others or self._has_text(one.uses ^ others[0].uses)
        }
        return Edit(commit, parts, changed)

    def _has_text(self, keys: Iterable[Key]) -> bool:
        """The same test in another folder is a change only if a folder configures it."""
        return any(key in self._inputs.texts for key in keys)

    def _of_merge(self, merge: Commit, paths: Sequence[str]) -> Edit:
        """A merge changes a part unless it takes it from the only side that changed it."""
        base = self._repository.ask("merge-base", "--octopus", *merge.parents)
        trees = [
            history.versions_at(self._repository, commit, paths) if commit else []
            for commit in (merge.sha, base, *merge.parents)
        ]
        files = self._read(version for tree in trees for version in tree)
        merged, common, *sides = (_digests(files[v][1] for v in tree) for tree in trees)
        places = {part.key: place for place, parts in files.values() for part in parts}
        changed = {}
        for key, place in places.items():
            altered = {side[key] for side in sides} - {common[key]}
            if (altered or {common[key]}) != {merged[key]}:
                changed[key] = place
        return Edit(merge, Parts().union(*(parts for _, parts in files.values())), changed)

    def _read(self, versions: Iterable[Version]) -> dict[Version, tuple[Place, Parts]]:
        placed = {version: place for version in versions if (place := self._place(version.path))}
        contents = history.read_blobs(self._repository, {v.blob: None for v in placed})
        return {
            version: (place, self._inputs.reader.parts(place, contents[version.blob]))
            for version, place in placed.items()
        }


def _digests(files: Iterable[Parts]) -> defaultdict[Key, frozenset[str]]:
    digests: defaultdict[Key, frozenset[str]] = defaultdict(frozenset)
    for parts in files:
        for key, digest, _ in parts:
            if digest:
                digests[key] |= {digest}
    return digests
