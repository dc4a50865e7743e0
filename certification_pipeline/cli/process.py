"""What can happen to a process: a signal, a closed pipe, a full disk, and a crash."""

import errno
import io
import os
import re
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from traceback import walk_tb
from typing import Any, TextIO

from certification_pipeline.errors import Inconclusive, InputError
from certification_pipeline.reasons import Reason
from certification_pipeline.settings import Settings

_NO_ROOM = [*map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)), "No usable temporary"]
_HANDLES_ROWS = re.compile(rf"{__name__.partition('.')[0]}\..*(warehouses|sandbox|compare|diff)")


class Stopped(KeyboardInterrupt):
    """SIGTERM unwinds as Ctrl-C does, so that a warehouse job is cancelled and scratch files go."""


@contextmanager
def stopped_by_signals() -> Iterator[None]:
    """Exits with 130 or 143, whatever a library has made of the exception on its way up."""
    received: list[int] = []

    def stop(number: int, _frame: object) -> None:
        received.append(number)
        raise Stopped

    signal.signal(signal.SIGINT, stop)
    signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        if received:
            sys.exit(128 + received[0])


def outlive_readers() -> None:
    """After `certify run | head -1`, the run finishes and exits with its verdict's code."""
    sys.stdout = _reopened(sys.stdout, is_the_answer=True)
    sys.stderr = _reopened(sys.stderr, is_the_answer=False)


def _reopened(stream: TextIO | None, is_the_answer: bool) -> TextIO:
    raw = _Stream(stream.fileno() if stream else os.open(os.devnull, os.O_WRONLY), is_the_answer)
    buffered = io.BufferedWriter(raw)
    return io.TextIOWrapper(buffered, "utf-8", "backslashreplace", line_buffering=True)


class _Stream(io.FileIO):
    """Drops what nobody can read. Only an answer that is lost to a full disk is an error."""

    def __init__(self, descriptor: int, is_the_answer: bool) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._must_arrive = is_the_answer

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if self._must_arrive and not isinstance(error, BrokenPipeError):
                self._must_arrive = False  # Python flushes once more as it exits
                raise InputError(f"Cannot write to standard output: {error.strerror}.") from error
            return len(data)


def require_utf8(arguments: Sequence[str]) -> None:
    """An argument can end up in the ledger or a report. It can also be a URL with a password."""
    for before, argument in zip(["", *arguments], arguments, strict=False):
        if re.search("[\udc80-\udcff]", argument):  # how Python keeps the bytes that it cannot read
            option = re.match(r"--[a-z-]+(?==)", argument) or re.fullmatch(r"--[a-z-]+", before)
            which = f"What follows {option[0]}" if option else "An argument"
            raise InputError(f"{which} is not text in UTF-8. Check the terminal's encoding.")


def explained(crash: Exception, settings: Settings) -> InputError | Inconclusive:
    """What the user is told of an error that nothing expected."""
    from certification_pipeline import logs

    chain = list(logs.causes(crash))
    for error in chain:
        if isinstance(error, OSError) and any(words in str(error) for words in _NO_ROOM):
            return InputError(
                f"The disk is full. Free some space for {error.filename or 'the state folder'} "
                "and for temporary files, which TMPDIR can move, and try again."
            )
    modules = (f.f_globals.get("__name__", "") for e in chain for f, _ in walk_tb(e.__traceback__))
    reads_rows = any(map(_HANDLES_ROWS.match, modules))
    return Inconclusive(Reason.CRASHED, logs.keep_crash(crash, settings, reads_rows=reads_rows))
