"""Copies a database without locking it.

DuckDB locks a file even to read it, and `dbt run` dies if it finds the lock, however briefly that
is held. So the sandbox and dbt's compiler open only a private copy.
"""

import fcntl
import glob
import shutil
import struct
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from certification_pipeline.errors import Inconclusive
from certification_pipeline.reasons import Reason

WAIT_SECONDS = 10.0
_POLL_SECONDS = 0.2


def copy_at_rest(database: Path, copy: Path, cancelled: threading.Event) -> None:
    """Waits a little for a writer, and starts again if one came while it copied."""
    patience = WAIT_SECONDS
    try:
        with database.open("rb") as file:
            while patience >= 0 and not cancelled.is_set():
                started = time.monotonic()
                if not _has_writer(file) and _copied_unchanged(database, copy, file):
                    return
                cancelled.wait(_POLL_SECONDS)
                patience -= min(time.monotonic() - started, WAIT_SECONDS / 2)
    except OSError as error:
        reason = f"{database} cannot be copied for the sandbox: {error.strerror}."
        raise Inconclusive(Reason.DATABASE_UNREADABLE, reason) from error
    if cancelled.is_set():
        raise Inconclusive(Reason.CANCELLED, "The run was cancelled.")
    raise Inconclusive(
        Reason.DATABASE_LOCKED,
        f"Another program has {database} open for writing. Let it finish or close it, and run"
        " again.",
    )


def _copied_unchanged(database: Path, copy: Path, file: BinaryIO) -> bool:
    shutil.rmtree(copy.parent, ignore_errors=True)
    copy.parent.mkdir()
    with suppress(FileNotFoundError):  # a writer came, and removed its log
        before = _versions(database)
        _require_room(database, copy, sum(size for _, size, _ in before.values()))
        for suffix in before:
            shutil.copyfile(f"{database}{suffix}", f"{copy}{suffix}")
        return not _has_writer(file) and _versions(database) == before
    return False


def _versions(database: Path) -> dict[str, tuple[int, int, int]]:
    """Of the file and of its write-ahead log, by what each adds to the file's name."""
    files = [database, *database.parent.glob(f"{glob.escape(database.name)}.wal*")]
    found = {path.name.removeprefix(database.name): path.stat() for path in files}
    return {suffix: (s.st_ino, s.st_size, s.st_mtime_ns) for suffix, s in found.items()}


def _require_room(database: Path, copy: Path, size: int) -> None:
    """On the database's own disk, enough must be left for a build to write it all again."""
    needed = size * (2 if database.stat().st_dev == copy.parent.stat().st_dev else 1)
    if needed > shutil.disk_usage(copy.parent).free:
        raise Inconclusive(
            Reason.DATABASE_UNREADABLE,
            f"The sandbox reads a copy of {database}, and needs {needed / 2**20:,.0f} MiB free in"
            " the temp folder. Free some space, or set `TMPDIR` to a folder on a larger disk.",
        )


def _has_writer(file: BinaryIO) -> bool:
    """Asks whether a read lock could be had, and takes none."""
    if sys.platform == "linux":  # this form also sees the locks of our own process
        command, layout, at = fcntl.F_OFD_GETLK, "hhqqi4x", 0
    else:
        command, layout, at = fcntl.F_GETLK, "qqihh", 3
    asked = [fcntl.F_RDLCK if position == at else 0 for position in range(5)]
    answer = fcntl.fcntl(file, command, struct.pack(layout, *asked))
    return bool(struct.unpack(layout, answer)[at] != fcntl.F_UNLCK)
