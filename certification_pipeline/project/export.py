"""Writes out a commit as a full clone would have it: with submodules, links and LFS files."""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from certification_pipeline.errors import Inconclusive
from certification_pipeline.project.files import TOP_FILES, source_name
from certification_pipeline.project.git import Repository
from certification_pipeline.project.history import versions_at
from certification_pipeline.reasons import Reason

_LFS_POINTER = re.compile(rb"version https://git-lfs\.\S+\r?\n(?:ext-.*\n)*oid sha256:(\w{64})")
_POINTER_BYTES = 1024


class SourceMissing(Inconclusive):
    def __init__(self, name: object, problem: str) -> None:
        super().__init__(Reason.SOURCE_MISSING, f"dbt reads {name}, {problem}")


class Export:
    def __init__(self, repository: Repository, commit: str, into: Path) -> None:
        self._repository, self._commit, self._into = repository, commit, into
        self._repositories: list[Repository] = []
        self._submodules: dict[Path, tuple[Repository, str]] = {}
        """Those that are not written yet."""
        self._unwritten = self._begin(repository, commit, into, repository.prefix)

    def fetch(self, path: Path) -> None:
        """Makes sure of all that dbt would read at or under the path, or raises `SourceMissing`."""
        self._write(path)
        for file in files_read(path):
            if file.is_symlink():
                self._write(file)
            if oid := lfs_object(file):
                shutil.copyfile(self._from_lfs(file, oid), file)

    def _begin(self, repository: Repository, commit: str, top: Path, folder: str) -> list[str]:
        """Writes the folder, and every link, so that any path resolves. Returns the other files."""
        self._repositories.append(repository)
        now, later = [], []
        for version in versions_at(repository, commit, ["."]):
            if version.is_submodule:
                submodule = Repository(repository.root / version.path)
                self._submodules[top / version.path] = submodule, version.blob
            elif version.is_file and not version.path.startswith(folder):
                later.append(version.path)
            else:
                now.append(version.path)
        repository.export(commit, now, top)
        return later

    def _write(self, path: Path) -> None:
        real = Path(os.path.realpath(path))
        if not real.is_relative_to(self._into):
            raise SourceMissing(self._name(path), "which leads out of the repository.")
        for top in self._submodules:
            if top.is_relative_to(real) or real.is_relative_to(top):
                self._open_submodule(top)
                return self._write(path)  # it may hold links, and submodules of its own
        inside = f"{real.relative_to(self._into).as_posix()}/".removeprefix("./")
        if wanted := {file for file in self._unwritten if f"{file}/".startswith(inside)}:
            self._repository.export(self._commit, wanted, self._into)
            self._unwritten = [file for file in self._unwritten if file not in wanted]
        if any(each.is_symlink() and not each.exists() for each in (path, *path.parents)):
            raise SourceMissing(self._name(path), "which is a link to what the commit lacks.")
        return None

    def _open_submodule(self, top: Path) -> None:
        repository, commit = self._submodules.pop(top)
        if not repository.resolve(commit):
            raise SourceMissing(
                f"the submodule {self._name(top)}",
                f"whose commit {commit[:7]} is not here. Run `git submodule update --init"
                " --recursive` in a clone, and certify that clone without --repo.",
            )
        top.mkdir(parents=True, exist_ok=True)
        self._begin(repository, commit, top, "")

    def _from_lfs(self, file: Path, oid: str) -> Path:
        for repository in self._repositories:
            store = repository.root / repository.text("rev-parse", "--git-common-dir") / "lfs"
            if (stored := store / "objects" / oid[:2] / oid[2:4] / oid).is_file():
                return stored
        raise not_pulled(self._name(file))

    def _name(self, path: Path) -> str:
        return os.path.relpath(path, self._into / self._repository.prefix)


def files_read(path: Path) -> Iterator[Path]:
    """As in dbt, a link to a folder is followed only if it is the path itself."""
    if path.name in TOP_FILES and os.path.lexists(path):
        yield path
    for folder, _, names in os.walk(path):
        yield from (Path(folder, name) for name in names if source_name(name))


def lfs_object(file: Path) -> str | None:
    """The id of the real content, if the file is only Git LFS's pointer to it."""
    if not file.is_file() or file.stat().st_size > _POINTER_BYTES:
        return None
    pointer = _LFS_POINTER.match(file.read_bytes())
    return pointer[1].decode() if pointer else None


def not_pulled(name: str) -> SourceMissing:
    return SourceMissing(name, "whose content Git LFS has not fetched. Run `git lfs pull`.")
