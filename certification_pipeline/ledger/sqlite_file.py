"""A ledger in a SQLite file, which unlike a server can be deleted or cut short by accident."""

import re
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import unquote

from sqlalchemy import URL, Connection

from certification_pipeline.errors import InputError

_URL = re.compile(r"sqlite(?:\+\w+)?://(?:/(?P<path>.*)|.*)", re.DOTALL)
_OWNER_ONLY = 0o600


@dataclass(frozen=True)
class SqliteFile:
    path: Path

    @classmethod
    def named_by(cls, url: str) -> Self | None:
        """None if it is not a SQLite URL. A folder's name may hold `%20`, `#` or `?` as it is."""
        if not (match := _URL.fullmatch(url.strip())):
            return None
        folder, slash, name = (match["path"] or "").rpartition("/")
        name = name.partition("?")[0]
        if name in ("", ":memory:"):
            raise InputError("A SQLite ledger needs a file, as in sqlite:///path/to/ledger.db.")
        as_typed = Path(folder + slash + name).expanduser()
        escaped = Path(unquote(str(as_typed)))
        is_escaped = not as_typed.exists() and (escaped.exists() or not as_typed.parent.exists())
        return cls((escaped if is_escaped else as_typed).resolve())

    def __str__(self) -> str:
        return f"sqlite:///{self.path}"

    @property
    def url(self) -> URL:
        return URL.create("sqlite", database=str(self.path))

    @property
    def has_held_a_ledger(self) -> bool:
        return self._marker.exists()

    def create(self) -> None:
        with self._explained():
            if not self.path.exists():
                self.path.touch(_OWNER_ONLY)

    def mark(self, note: str = "") -> None:
        """Leave a file beside the ledger, by which its loss is told from a first use."""
        with self._explained():
            self._marker.write_text(note, encoding="utf-8", errors="backslashreplace")

    def move_to(self, new: "SqliteFile") -> None:
        with self._explained():
            self.path.chmod(_OWNER_ONLY)
            for suffix in ("-journal", ""):  # a journal is left by a crash, and undoes its write
                if Path(f"{self.path}{suffix}").exists():
                    shutil.move(f"{self.path}{suffix}", f"{new.path}{suffix}")
        new.mark()
        self.mark(f"It was moved to {new}. ")

    def check(self, connection: Connection) -> None:
        """SQLite reads a missing end of the last page as zeros, and writes on."""
        verdict = connection.exec_driver_sql("PRAGMA quick_check(1)").scalar()
        if self.path.stat().st_size % connection.exec_driver_sql("PRAGMA page_size").scalar_one():
            raise self.damaged("the file has been cut short or added to")
        if verdict != "ok":
            raise self.damaged(str(verdict).splitlines()[-1])

    def damaged(self, how: str) -> InputError:
        return InputError(f"The ledger {self} is damaged: {how}. Restore it from a backup.")

    def lost(self) -> InputError:
        note = self._marker.read_text(encoding="utf-8", errors="replace")
        fate = "empty" if self.path.exists() else "missing"
        return InputError(
            f"The ledger {self} existed, and is now {fate}. "
            f"{note or 'Restore it from a backup. '}"
            f"To start again with no holds and no history, delete {self._marker}."
        )

    @property
    def _marker(self) -> Path:
        return Path(f"{self.path}.exists")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"Cannot use the ledger {self}: {error.strerror}.") from error


def connect(path: str, wait_seconds: int) -> sqlite3.Connection:
    connection = sqlite3.connect(path, wait_seconds, isolation_level=None, check_same_thread=False)
    # Text that is not UTF-8 then fails its hash, where the driver would report an outage.
    connection.text_factory = lambda text: text.decode(errors="backslashreplace")
    return connection
