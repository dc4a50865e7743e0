"""Makes the scratch copy of a project that dbt reads, from a commit or from the working tree."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path

from certification_pipeline.project.export import (
    Export,
    SourceMissing,
    files_read,
    lfs_object,
    not_pulled,
)
from certification_pipeline.project.files import (
    LOCK_FILE,
    PACKAGE_LISTS,
    PROJECT_FILE,
    TOP_FILES,
    source_name,
)
from certification_pipeline.project.git import Repository
from certification_pipeline.project.history import versions_at
from certification_pipeline.project.layout import BrokenProject, Layout

_GENERATED = {"target", "logs", "dbt_packages", "node_modules"}


def export_commit(repository: Repository, commit: str, into: Path) -> Layout:
    into.mkdir()
    export = Export(repository, commit, into)
    layout = _with_all_that_dbt_reads(into / repository.prefix, export.fetch)
    if (installed := layout.at(layout.install_path)).is_relative_to(into):
        export.fetch(installed)  # some teams commit their packages
    return layout


def copy_working_tree(project_dir: Path, into: Path) -> Layout:
    absent = _absent_submodules(project_dir)

    def copy(path: Path) -> None:
        if path.is_relative_to(into):
            original = project_dir.anchor / path.relative_to(into)
            _require_content(original, absent, project_dir)
            if not path.exists():
                _copy_what_dbt_reads(original, path)

    # The copy keeps its whole path, so that `../` means the same in it.
    root = into / project_dir.relative_to(project_dir.anchor)
    _copy_what_dbt_reads(project_dir, root)
    layout = _with_all_that_dbt_reads(root, copy)
    installed, link = project_dir / layout.install_path, layout.root / layout.install_path
    if _is_up_to_date(installed, project_dir) and not link.exists():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(installed)
        for declaration in filter(Path.exists, map(layout.root.joinpath, PACKAGE_LISTS)):
            os.utime(declaration, (0, 0))  # so that a copy of this copy needs no `dbt deps` either
    return layout


def uncommitted_changes(repository: Repository) -> list[str]:
    """Changed files of the project, and new ones that dbt would read."""
    status = repository.run(
        *("status", "--porcelain", "-z", "--untracked-files=all", "--no-renames"),
        *("--", repository.prefix or "."),
    )
    entries = filter(None, status.decode(errors="replace").split("\0"))
    paths = ((entry[:2], entry[3:].removeprefix(repository.prefix)) for entry in entries)
    root = repository.root / repository.prefix
    folders = []
    with suppress(BrokenProject):  # which the run itself will report
        folders = Layout.read(root).named_folders

    def dbt_reads(path: str) -> bool:
        if path in TOP_FILES:
            return path != LOCK_FILE  # `dbt deps` leaves one behind
        return bool(source_name(path)) and any(map((root / path).is_relative_to, folders))

    return [path for state, path in paths if state != "??" or dbt_reads(path)]


def _with_all_that_dbt_reads(root: Path, fetch: Callable[[Path], None]) -> Layout:
    """In the project and in its local packages. What has a full path is read where it is."""
    packages = [root]
    for folder in packages:
        for name in TOP_FILES:
            fetch(folder / name)
        if (folder / PROJECT_FILE).is_file():
            layout = Layout.read(folder)
            for path in filterfalse(os.path.isabs, layout.source_paths):
                fetch(layout.at(path))
            local = map(layout.at, filterfalse(os.path.isabs, layout.package_paths))
            packages += [each for each in local if each not in packages]
    return Layout.read(root)


def _absent_submodules(project_dir: Path) -> list[Path]:
    has_any = any((top / ".gitmodules").exists() for top in (project_dir, *project_dir.parents))
    repository = Repository.holding(project_dir) if has_any else None
    if not (repository and repository.resolve("HEAD")):
        return []
    versions = versions_at(repository, "HEAD", ["."])
    folders = (repository.root / each.path for each in versions if each.is_submodule)
    return [folder for folder in folders if folder.is_dir() and not any(folder.iterdir())]


def _require_content(path: Path, absent_submodules: list[Path], project_dir: Path) -> None:
    real = Path(os.path.realpath(path))
    for top in absent_submodules:
        if top.is_relative_to(real) or real.is_relative_to(top):
            name = f"the submodule {os.path.relpath(top, project_dir)}"
            raise SourceMissing(name, "which is empty. Run `git submodule update --init`.")
    for file in (path, *files_read(path)):
        if file.is_symlink() and not file.exists():
            raise SourceMissing(os.path.relpath(file, project_dir), "which is a broken link.")
        if lfs_object(file):
            raise not_pulled(os.path.relpath(file, project_dir))


def _copy_what_dbt_reads(source: Path, destination: Path) -> None:
    def is_left_out(path: Path) -> bool:
        if not path.is_dir():
            return not path.is_file() or not (path.name in TOP_FILES or source_name(path.name))
        is_at_the_top = (path.parent / PROJECT_FILE).exists()  # dbt does read `models/.old`
        is_generated = is_at_the_top and (path.name in _GENERATED or path.name.startswith("."))
        is_tooling = path.name == ".git" or (path / "pyvenv.cfg").exists()
        return is_generated or is_tooling or destination.is_relative_to(path) or path.is_symlink()

    if source.is_file():
        destination.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, destination)
    if not source.is_dir():
        return
    shutil.copytree(
        source,
        destination,
        ignore=lambda folder, names: [name for name in names if is_left_out(Path(folder, name))],
        copy_function=shutil.copyfile,
        dirs_exist_ok=True,
    )
    for folder in (destination, *destination.rglob("*/")):
        folder.chmod(0o700)  # the original may be read-only, and `dbt deps` writes here


def _is_up_to_date(installed: Path, project_dir: Path) -> bool:
    declarations = [project_dir / name for name in PACKAGE_LISTS]
    edited = max((path.stat().st_mtime for path in declarations if path.exists()), default=0)
    return any(installed.glob("*/dbt_project.yml")) and installed.stat().st_mtime >= edited
