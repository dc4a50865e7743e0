"""Makes the scratch copy of a project that dbt reads, from a commit or from the working tree."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from certification_pipeline.project.files import LOCK_FILE, PACKAGE_FILES, TOP_FILES, source_name
from certification_pipeline.project.git import Repository
from certification_pipeline.project.layout import BrokenProject, Layout

_GENERATED = {"target", "logs", "dbt_packages", "node_modules"}


def export_commit(repository: Repository, commit: str, into: Path) -> Layout:
    def export(folder: Path) -> None:
        if folder.is_relative_to(into):
            repository.export(commit, [folder.relative_to(into).as_posix()], into)

    into.mkdir()
    return _with_outside_folders(into / repository.prefix, export)


def copy_working_tree(project_dir: Path, into: Path) -> Layout:
    # The copy keeps its whole path, so that `../` means the same in it.
    def copy(folder: Path) -> None:
        if folder.is_relative_to(into):
            original = project_dir.anchor / folder.relative_to(into)
            if original.is_dir():
                _copy_what_dbt_reads(original, folder)

    layout = _with_outside_folders(into / project_dir.relative_to(project_dir.anchor), copy)
    installed, link = project_dir / layout.install_path, layout.root / layout.install_path
    if _is_up_to_date(installed, project_dir) and not link.exists():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(installed)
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


def _with_outside_folders(root: Path, fetch: Callable[[Path], None]) -> Layout:
    fetch(root)
    layout = Layout.read(root)
    pending, fetched = layout.outside_folders, {root}
    while pending:
        if (folder := pending.pop()) not in fetched:
            fetched.add(folder)
            fetch(folder)
            if (folder / "dbt_project.yml").is_file():
                pending += Layout.read(folder).outside_folders
    return layout


def _copy_what_dbt_reads(source: Path, destination: Path) -> None:
    def is_left_out(path: Path) -> bool:
        if not path.is_dir():
            return not path.is_file() or not (path.name in TOP_FILES or source_name(path.name))
        generated = path.name in _GENERATED and (path.parent / "dbt_project.yml").exists()
        ours = destination.is_relative_to(path)
        return generated or ours or path.name.startswith(".") or (path / "pyvenv.cfg").exists()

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
    declarations = [project_dir / name for name in PACKAGE_FILES[:2]]
    edited = max((path.stat().st_mtime for path in declarations if path.exists()), default=0)
    return any(installed.glob("*/dbt_project.yml")) and installed.stat().st_mtime >= edited
