"""Follows a project back through its moves and renames."""

import posixpath
from collections.abc import Iterator, Sequence
from functools import cache

from certification_pipeline.project.fingerprint.code_files import code_key, model_key, stem
from certification_pipeline.project.fingerprint.folders import PROJECT_FILE, Place
from certification_pipeline.project.fingerprint.inputs import Inputs
from certification_pipeline.project.fingerprint.parts import Key, Part, levels, link
from certification_pipeline.project.fingerprint.project_files import ephemeral_levels
from certification_pipeline.project.fingerprint.reader import load_settings
from certification_pipeline.project.git import Repository
from certification_pipeline.project.history import Commit, Version, read_blobs
from certification_pipeline.project.nodes import Model


class Past:
    def __init__(self, repository: Repository, commits: Sequence[Commit], inputs: Inputs) -> None:
        self._folders = inputs.folders
        self._prefixes = _prefixes(repository.prefix, commits)
        self._present = {model_key(m.package, m.path) for m in inputs.project.models.values()}
        self._ephemeral_levels = set().union(*map(ephemeral_levels, inputs.settings.values()))
        self.place = cache(self._place)

        packages = {
            posixpath.normpath(posixpath.join(prefix, package.folder, PROJECT_FILE)): package
            for prefix in self._prefixes
            for package in inputs.settings
        }
        changes = [change for commit in commits for change in commit.changes]
        earlier = dict.fromkeys(old for old, _ in changes if old and old.path in packages)
        contents = read_blobs(repository, {version.blob for version in earlier})
        for path, blob in earlier:
            settings = load_settings(contents[blob])
            self._folders.add(packages[path], settings)
            self._ephemeral_levels |= ephemeral_levels(settings)

    def first_commits(
        self, commits: Sequence[Commit], models: Sequence[Model]
    ) -> dict[str, Commit]:
        """The oldest commit that added each model's file, under whatever name."""
        named = {model_key(model.package, model.path): model.unique_id for model in models}
        first = {}
        for commit in commits:
            for old, new in self._added_or_renamed(commit):
                if (key := _key(new)) not in named:
                    if old:  # whichever model has that name now is another
                        named.pop(_key(old), None)
                    continue
                first[named[key]] = commit
                if old:
                    named[_key(old)] = named.pop(key)
        return first

    def renames(self, commit: Commit, *, name_was_reused: bool) -> Iterator[Part]:
        """Links from each model's new name to its old one."""
        for old, new in self._added_or_renamed(commit):
            if old and (_key(old) in self._present) == name_was_reused:
                for key in model_key, code_key:
                    yield link(key(new.package.name, new.path), key(old.package.name, old.path))

    def deleted_ephemerals(self, commit: Commit) -> Iterator[Part]:
        """Those that only their folder made ephemeral. The others say so themselves."""
        for before, after in commit.changes:
            if not after and (old := self._model(before)) and _key(old) not in self._present:
                full_name = (old.package.name, *old.subfolders, stem(old.path))
                if not self._ephemeral_levels.isdisjoint(levels("model config", full_name)):
                    yield link(("ref", stem(old.path)), code_key(old.package.name, old.path))

    def _added_or_renamed(self, commit: Commit) -> Iterator[tuple[Place | None, Place]]:
        for before, after in commit.changes:
            if before and after and before.path == after.path:
                continue
            old, new = self._model(before), self._model(after)
            if new and not (old and _key(old) == _key(new)):
                yield old, new

    def _model(self, version: Version | None) -> Place | None:
        place = self.place(version.path) if version else None
        is_model = place and place.role == "model" and place.path.endswith((".sql", ".py"))
        return place if is_model else None

    def _place(self, path: str) -> Place | None:
        paths = (posixpath.relpath(f"/{path}", f"/{prefix}") for prefix in self._prefixes)
        return next(filter(None, map(self._folders.place, paths)), None)


def _key(place: Place) -> Key:
    return model_key(place.package.name, place.path)


def _prefixes(present: str, commits: Sequence[Commit]) -> list[str]:
    """Each folder of the repository that the project has had, the newest first."""
    prefixes = [present]
    for commit in commits:
        for old, new in commit.changes:
            if old and new and old.path != new.path == prefixes[-1] + PROJECT_FILE:
                prefixes.append(old.path[: old.path.rfind("/") + 1])
    return prefixes
