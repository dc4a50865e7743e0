"""Says what a path is to dbt: whose model, macro, test or properties."""

import os
import posixpath
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from certification_pipeline.policy import POLICY_FILE
from certification_pipeline.project.fingerprint.parts import mapping
from certification_pipeline.project.layout import PACKAGE_FILES, Layout

PROJECT_FILE = "dbt_project.yml"
TOP_FILES = (PROJECT_FILE, POLICY_FILE, ".dbtignore", *PACKAGE_FILES)
DEFAULT_FOLDERS = {
    "model": ["models"],
    "macro": ["macros"],
    "test": ["tests"],
    "seed": ["seeds"],
    "snapshot": ["snapshots"],
    "analysis": ["analyses"],
    "docs": [],
}
_SUFFIXES = (".sql", ".py", ".yml", ".yaml", ".md")


class Package(NamedTuple):
    name: str
    folder: str
    """Relative to the dbt project, and empty for the project itself."""
    is_editable: bool
    """The project or a local package, as opposed to a downloaded one."""

    @property
    def is_root(self) -> bool:
        return not self.folder


class Place(NamedTuple):
    package: Package
    role: str
    """A key of `DEFAULT_FOLDERS`, or `top` for a file beside `dbt_project.yml`."""
    path: str
    """Relative to the package."""
    subfolders: tuple[str, ...] = ()
    """Those below the role's folder."""


def packages_of(root: Path) -> list[Package]:
    """A local package is read where it is edited, which is where its history is."""
    layout = Layout.read(root)
    found = {layout.name: Package(layout.name, "", is_editable=True)}
    pending = layout.local_packages
    while pending:
        folder = pending.pop()
        if (folder / PROJECT_FILE).is_file() and (local := Layout.read(folder)).name not in found:
            relative = Path(os.path.relpath(folder, root)).as_posix()
            found[local.name] = Package(local.name, relative, is_editable=True)
            pending += local.local_packages
    for name, installed in layout.installed_packages().items():
        found.setdefault(name, Package(name, installed, is_editable=False))
    return list(found.values())


class Folders:
    def __init__(self) -> None:
        self._top_files: dict[str, Place] = {}
        self._roles: dict[str, tuple[Package, str]] = {}

    def add(self, package: Package, settings: Mapping[Any, Any]) -> None:
        """Take in the folders that a version of a package's `dbt_project.yml` names."""
        for name in TOP_FILES if package.is_root else (PROJECT_FILE,):
            self._top_files[posixpath.join(package.folder, name)] = Place(package, "top", name)
        for role, default in DEFAULT_FOLDERS.items():
            named = mapping(settings).get(f"{role}-paths")
            for folder in named if isinstance(named, list) else default:
                path = posixpath.join(package.folder, str(folder).replace("\\", "/"))
                self._roles.setdefault(posixpath.normpath(path), (package, role))

    def place(self, path: str) -> Place | None:
        """None for a file that holds nothing of any model's."""
        if path in self._top_files or not path.lower().endswith(_SUFFIXES):
            return self._top_files.get(path)
        *folders, name = path.split("/")
        if name.startswith((".", "#", "~")):  # dbt skips editors' files
            return None
        for depth in range(len(folders), -1, -1):
            if found := self._roles.get("/".join(folders[:depth]) or "."):
                package, role = found
                own_path = path.removeprefix(f"{package.folder}/")
                return Place(package, role, own_path, tuple(folders[depth:]))
        return None

    def files(self, root: Path) -> Iterator[tuple[str, Place]]:
        paths = set(self._top_files)
        for folder in self._roles:
            for parent, _, names in os.walk(root / folder):
                below = Path(parent).relative_to(root).as_posix()
                paths.update(posixpath.normpath(f"{below}/{name}") for name in names)
        for path in sorted(paths):
            if (place := self.place(path)) and (root / path).is_file():
                yield path, place
