"""Which parts of the project each commit changed, by the fingerprint's own measure."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from certification_pipeline.gates.traceability.moves import Moves
from certification_pipeline.project import history
from certification_pipeline.project.fingerprint.inputs import Inputs
from certification_pipeline.project.fingerprint.parts import Graph, Key, Part
from certification_pipeline.project.fingerprint.reader import Reader
from certification_pipeline.project.git import Repository
from certification_pipeline.project.graph import Project
from certification_pipeline.project.history import Commit, Version
from certification_pipeline.project.nodes import Model

_COMMITS_AT_ONCE = 250  # bounds the file versions in memory

Parts = dict[Part, str]
"""Each with the path of its file."""


class ChangedParts(NamedTuple):
    commit: Commit
    changed: dict[Key, str]
    """The keys whose text it changed, each with the file."""
    maybe_changed: dict[Key, str]
    """All the keys behind a submodule or a link that it pointed elsewhere."""
    parts: list[Part]
    """Those that it removed or added. From this commit back, what they used is an input too."""


class Timeline:
    """What each of the commits changed. A change to the policy is looked at only for `models`."""

    def __init__(
        self,
        repository: Repository,
        commits: Sequence[Commit],
        project: Project,
        models: Sequence[Model],
    ) -> None:
        self.repository = repository
        self.commits = commits
        self.inputs = project.derived(Inputs)
        self.inputs.require_source(models)
        self._reader = Reader(project, models)
        self.moves = Moves(repository, commits, self.inputs)

    def graph(self, links: Iterable[Part] = ()) -> Graph:
        """Today's inputs, to which the caller adds the parts that each commit changed."""
        # A branch may go on using a name after its rename, so these hold from the start.
        renames = (self.moves.renames(commit, name_was_reused=False) for commit in self.commits)
        return self.inputs.graph([*links, *(link for some in renames for link in some)])

    def of(self, commits: Sequence[Commit]) -> Iterator[ChangedParts]:
        """Newest first, less those that touch nothing that dbt reads."""
        merges = [commit for commit in commits if len(commit.parents) > 1]
        by_hand = history.merged_by_hand(self.repository, merges)
        for start in range(0, len(commits), _COMMITS_AT_ONCE):
            batch = commits[start : start + _COMMITS_AT_ONCE]
            files = self._read(version for commit in batch for version in commit.versions)
            for commit in batch:
                if paths := list(filter(self.moves.place, by_hand.get(commit.sha, ()))):
                    before, after = self._around_merge(commit, paths)
                elif any(v in files or not v.is_file for v in commit.versions):
                    before = _joined(files, (old for old, _ in commit.changes))
                    after = _joined(files, (new for _, new in commit.changes))
                else:
                    continue
                renames = self.moves.renames(commit, name_was_reused=True)
                yield ChangedParts(
                    commit,
                    self.inputs.changed_keys(before, after),
                    self._behind_pointers(commit),
                    [*before.keys() ^ after.keys(), *renames],
                )

    def _around_merge(self, merge: Commit, paths: Sequence[str]) -> tuple[Parts, Parts]:
        """The parts that it would hold if it took every side's changes, and those that it does."""
        base = self.repository.ask("merge-base", "--octopus", *merge.parents)
        trees = [
            history.versions_at(self.repository, commit, paths) if commit else []
            for commit in (merge.sha, base, *merge.parents)
        ]
        files = self._read(version for tree in trees for version in tree)
        merged, common, *sides = (_joined(files, tree) for tree in trees)
        expected = {
            part: path
            for side in sides
            for part, path in side.items()
            if part not in common or all(part in other for other in sides)
        }
        return expected, merged

    def _behind_pointers(self, commit: Commit) -> dict[Key, str]:
        pointers = {version.path for version in commit.versions if not version.is_file}
        return {
            key: path
            for path in (history.within(self.repository.prefix, each) for each in sorted(pointers))
            for place, parts in self.inputs.files.items()
            if f"{place.path}/".startswith(f"{path}/")
            for part in parts
            for key in part.keys
        }

    def _read(self, versions: Iterable[Version]) -> dict[Version, Parts]:
        places = {v: place for v in versions if v.is_file and (place := self.moves.place(v.path))}
        contents = history.read_blobs(self.repository, {version.blob for version in places})
        return {
            version: dict.fromkeys(self._reader.parts(place, contents[version.blob]), place.path)
            for version, place in places.items()
        }


def _joined(files: dict[Version, Parts], versions: Iterable[Version | None]) -> Parts:
    return {part: path for v in versions if v in files for part, path in files[v].items()}
