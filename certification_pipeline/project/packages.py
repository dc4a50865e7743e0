"""Installs a scratch copy's dbt packages, from a cache keyed by the package files."""

import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from certification_pipeline.project import seal
from certification_pipeline.project.files import LOCK_FILE, PACKAGE_FILES
from certification_pipeline.project.layout import Layout, render


def needs_packages(layout: Layout) -> bool:
    return bool(layout.packages) and not layout.installed_packages()


def install_packages(layout: Layout, cache: Path, run_dbt_deps: Callable[[], None]) -> None:
    """Of several runs that start together, one installs and the others wait for it."""
    installed, entry = layout.root / layout.install_path, cache / _cache_key(layout)
    with FileLock(entry.with_suffix(".lock")):
        if seal.holds(entry, seal.of_contents):
            shutil.copytree(entry / "packages", installed, symlinks=True, dirs_exist_ok=True)
            shutil.copyfile(entry / LOCK_FILE, layout.root / LOCK_FILE)
            return
        run_dbt_deps()
        # dbt links a local package by its full path, which would tie the cache to this copy.
        for link in filter(Path.is_symlink, list(installed.iterdir())):
            relative = os.path.relpath(link.resolve(), installed.resolve())
            link.unlink()
            link.symlink_to(relative)
        shutil.rmtree(entry, ignore_errors=True)
        shutil.copytree(installed, entry / "packages", symlinks=True)
        shutil.copyfile(layout.root / LOCK_FILE, entry / LOCK_FILE)
        seal.put(entry, seal.of_contents)


def _cache_key(layout: Layout) -> str:
    links = [os.path.relpath(folder, layout.root) for folder in layout.local_packages]
    digest = hashlib.sha256(repr([layout.install_path, links]).encode())
    for folder in (layout.root, *layout.local_packages):
        for path in (folder / name for name in PACKAGE_FILES):
            digest.update(b"\0" + (path.read_bytes() if path.is_file() else b""))
    for package in layout.packages:  # a version may come from the environment
        digest.update(render(f"{package.get('version')} {package.get('revision')}").encode())
    return digest.hexdigest()[:32]
