"""Temp folders that do not outlive a run for long, even one that was killed."""

import fcntl
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from glob import glob
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

_PREFIX, _LOCK, _CONTENTS = "certify-", "in-use.lock", "scratch"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """The contents exist only while the lock is held, so unlocked contents are a killed run's."""
    _sweep()
    with TemporaryDirectory(prefix=_PREFIX) as folder, Path(folder, _LOCK).open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with TemporaryDirectory(prefix=_CONTENTS, dir=folder) as scratch:
            yield Path(scratch).resolve()


def _sweep() -> None:
    # Unlike `Path.glob`, this passes over a folder that goes while it is being listed.
    for found in glob(f"{_PREFIX}*/{_CONTENTS}*", root_dir=gettempdir()):  # noqa: PTH207
        scratch = Path(gettempdir(), found)
        # It may be in use, gone or another user's. Opening its lock must not create one.
        with suppress(OSError), scratch.with_name(_LOCK).open("r+") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if scratch.exists():
                shutil.rmtree(scratch.parent)
