"""Temp folders that do not outlive a run for long, even one that was killed."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_PREFIX, _LOCK, _CONTENTS = "certify-", "in-use.lock", "scratch"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    _sweep()
    with tempfile.TemporaryDirectory(prefix=_PREFIX) as folder, FileLock(Path(folder, _LOCK)):
        scratch = Path(folder, _CONTENTS).resolve()
        scratch.mkdir()  # only now, so that a sweep never finds it unlocked
        yield scratch


def _sweep() -> None:
    for scratch in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/{_CONTENTS}"):
        lock = scratch.with_name(_LOCK)
        with suppress(OSError):  # it is in use, or another user's
            if lock.exists():
                with FileLock(lock, timeout=0):
                    shutil.rmtree(scratch.parent)
