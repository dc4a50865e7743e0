"""What `--verbose` shows, and what is kept of a crash. Neither holds a secret."""

import logging
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from tempfile import NamedTemporaryFile
from time import perf_counter
from traceback import format_tb

from certification_pipeline.errors import InputError
from certification_pipeline.redaction import MASK, mask_error
from certification_pipeline.settings import Settings

_log = logging.getLogger(__name__)

_SECRET_NAME = re.compile("SECRET|TOKEN|PASSWORD|KEY$|WEBHOOK")
_SHORTEST_SECRET = 4  # masking a shorter value would garble ordinary text
_URL_PASSWORD = re.compile(r"(?<=://)[^\s/]+(?=@)|(?<=password=)[^\s&]+")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

_hidden: set[str] = set()


@contextmanager
def step(name: str) -> Iterator[None]:
    """Logs that a step starts, and then how long it took."""
    _log.debug("%s", name)
    started = perf_counter()
    try:
        yield
    finally:
        _log.debug("%s took %.2f s", name, perf_counter() - started)


def hide(values: Iterable[str]) -> None:
    """From now on, these values are masked in the log and in tracebacks."""
    _hidden.update(filter(None, values))


@contextmanager
def shown() -> Iterator[None]:
    """Meanwhile, this package's log goes to standard error."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Masking("%(asctime)s.%(msecs)03d  %(message)s", "%H:%M:%S"))
    package = logging.getLogger(__package__)
    package.addHandler(handler)
    package.setLevel(logging.DEBUG)
    package.propagate = False  # a library may have given the root a handler, which masks nothing
    try:
        yield
    finally:
        package.removeHandler(handler)
        package.setLevel(logging.NOTSET)
        package.propagate = True


def keep_crash(error: BaseException, settings: Settings, *, reads_rows: bool) -> str:
    """Writes the traceback to the state folder. Returns the error and that file's name, in words.

    `reads_rows` says that the code which crashed handles rows, so its messages may quote one.
    """
    traceback = "\nThat led to:\n".join(
        "".join(format_tb(each.__traceback__)) + _described(each, reads_rows) + "\n"
        for each in reversed(list(causes(error)))
    )
    try:
        folder = settings.make_state_dir() / "crashes"
        folder.mkdir(exist_ok=True)
        now = f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-"
        with NamedTemporaryFile(prefix=now, suffix=".txt", dir=folder, delete=False) as file:
            file.write(traceback.encode(errors="backslashreplace"))
        where = f"The traceback is in {file.name}."
    except (InputError, OSError) as unwritten:
        where = f"The traceback could not be kept: {unwritten}"
    first_line = _described(error, reads_rows).partition("\n")[0]
    return f"{first_line.rstrip('.: ')}. {where}"


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error, then the one that it was raised from, and so on."""
    seen = set()
    while error and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ if error.__suppress_context__ else error.__context__


def _described(error: BaseException, reads_rows: bool) -> str:
    message = _without_secrets(str(error))
    return f"{type(error).__name__}: {mask_error(message) if reads_rows else message}"


class _Masking(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        record.message = _without_secrets(record.message).replace("\n", "\n" + " " * 14)
        return super().formatMessage(record)


def _without_secrets(text: str) -> str:
    named = (value for name, value in os.environ.items() if _SECRET_NAME.search(name.upper()))
    secrets = _hidden | {value for value in named if len(value) >= _SHORTEST_SECRET}
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, MASK)
    return _CONTROL.sub("\N{REPLACEMENT CHARACTER}", _URL_PASSWORD.sub(MASK, text))
