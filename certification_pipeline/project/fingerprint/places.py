"""Says what a path is to dbt: whose model, seed, macro, test or properties."""

import os
import posixpath
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from certification_pipeline.project.files import (
    PROJECT_FILE,
    TOP_FILES,
    source_folders,
    source_name,
)
from certification_pipeline.project.layout import Layout


class Package(NamedTuple):
    name: str
    folder: str = ""
    """Relative to the dbt project, and empty for the project itself."""
    is_downloaded: bool = False

    @property
    def is_root(self) -> bool:
        return not self.folder

    def path_of(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self.folder, path))


class Place(NamedTuple):
    package: Package
    path: str
    """Relative to the dbt project."""
    kind: str
    """What its source folder holds, or its name if it lies beside `dbt_project.yml`."""
    subfolders: tuple[str, ...] = ()
    """Those below the source folder."""
    stem: str = ""
    suffix: str = ""

    @property
    def node(self) -> str | None:
        """The package and name of the model, seed or function that this file is."""
        suffixes = {"model": (".sql", ".py"), "function": (".sql", ".py"), "seed": (".csv",)}
        is_node = self.suffix in suffixes.get(self.kind, ())
        return f"{self.package.name}.{self.stem}" if is_node else None

    def full_name(self, section: str, *names: str) -> tuple[str, ...]:
        """Under which keys of `dbt_project.yml` something in this file is configured."""
        return (section, self.package.name, *self.subfolders, *names)


def packages_of(root: Path) -> list[Package]:
    """A local package is read where it is edited, which is where its history is."""
    layout = Layout.read(root)
    found = {layout.name: Package(layout.name)}
    pending = layout.local_packages
    while pending:
        folder = pending.pop()
        if (folder / PROJECT_FILE).is_file() and (local := Layout.read(folder)).name not in found:
            found[local.name] = Package(local.name, Path(os.path.relpath(folder, root)).as_posix())
            pending += local.local_packages
    for name, installed in layout.installed_packages().items():
        found.setdefault(name, Package(name, installed, is_downloaded=True))
    return list(found.values())


class Places:
    def __init__(self, settings: Iterable[tuple[Package, dict[Any, Any]]]) -> None:
        """`settings` holds one or more versions of each package's `dbt_project.yml`."""
        self._top_files: dict[str, Place] = {}
        self._folders: dict[str, tuple[Package, str]] = {}
        for package, document in settings:
            for name in TOP_FILES if package.is_root else (PROJECT_FILE,):
                path = package.path_of(name)
                self._top_files[path] = Place(package, path, name)
            for folder, kind in source_folders(document).items():
                self._folders.setdefault(package.path_of(folder), (package, kind))

    @property
    def searched(self) -> list[str]:
        return [*self._top_files, *self._folders]

    def of(self, path: str) -> Place | None:
        """None for a file that dbt does not read."""
        if path in self._top_files or not (name := source_name(path)):
            return self._top_files.get(path)
        folders = path.split("/")[:-1]
        for depth in range(len(folders), -1, -1):
            if found := self._folders.get("/".join(folders[:depth]) or "."):
                package, kind = found
                return Place(package, path, kind, tuple(folders[depth:]), *name)
        return None

    def under(self, root: Path) -> Iterator[Place]:
        paths = set(self._top_files)
        for folder in self._folders:
            for parent, _, names in os.walk(root / folder):
                below = Path(parent).relative_to(root).as_posix()
                paths.update(posixpath.normpath(f"{below}/{name}") for name in names)
        for path in sorted(paths):
            if (place := self.of(path)) and (root / path).is_file():
                yield place
