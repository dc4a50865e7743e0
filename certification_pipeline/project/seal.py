"""Tells whether a cached folder is still as it was left."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

_NAME = "seal"

Measure = Callable[[Path], bytes]


def of_contents(file: Path) -> bytes:
    return file.read_bytes()


def of_listing(file: Path) -> bytes:
    """For a folder that is too large to read each time."""
    status = file.stat()
    return f"{status.st_size} {status.st_ctime_ns}".encode()


def put(folder: Path, measure: Measure) -> None:
    (folder / _NAME).write_bytes(_digest(folder, measure))


def holds(folder: Path, measure: Measure) -> bool:
    try:
        return (folder / _NAME).read_bytes() == _digest(folder, measure)
    except OSError:
        return False


def _digest(folder: Path, measure: Measure) -> bytes:
    digest = hashlib.sha256()
    for parent, folders, files in sorted(os.walk(folder)):
        for path in (Path(parent, name) for name in sorted([*folders, *files])):
            if path.is_symlink() or (path.is_file() and path != folder / _NAME):
                seen = bytes(path.readlink()) if path.is_symlink() else measure(path)
                digest.update(bytes(path.relative_to(folder)) + hashlib.sha256(seen).digest())
    return digest.hexdigest().encode()
