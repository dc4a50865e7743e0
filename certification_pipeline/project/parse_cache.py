"""Keeps dbt's partial parse from run to run. dbt trusts that file, so a digest guards it."""

import hashlib
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_NAME = "partial_parse.msgpack"
_DIGEST_BYTES = hashlib.sha256().digest_size
_MOST_KEPT = 8


class ParseCache:
    """One parse for each `way` of reading the project, since dbt starts afresh for another."""

    def __init__(self, state: Path, target_path: Path, *way: object) -> None:
        key = hashlib.sha256(json.dumps(way, default=str).encode()).hexdigest()[:16]
        self._entry = state / "parses" / key
        self._in_use = target_path / _NAME

    def restore(self) -> None:
        """Its own, or else the newest of the others. dbt checks what of it still holds."""
        with suppress(OSError, IndexError):
            kept = (self._entry if self._entry.exists() else self._newest_first()[0]).read_bytes()
            parse, digest = kept[:-_DIGEST_BYTES], kept[-_DIGEST_BYTES:]
            if hashlib.sha256(parse).digest() == digest:
                self._in_use.parent.mkdir(exist_ok=True)
                self._in_use.write_bytes(parse)

    def keep(self, secrets: Iterable[str]) -> None:
        """dbt writes the values of environment variables into it. With a secret, it is not kept."""
        with suppress(OSError):  # only a cache, and `check` makes no state folder for it
            parse = self._in_use.read_bytes()
            if any(secret.encode(errors="replace") in parse for secret in secrets):
                self._entry.unlink()
                return
            self._entry.parent.mkdir(exist_ok=True)
            staged = self._entry.with_suffix(f".{os.getpid()}")
            staged.write_bytes(parse + hashlib.sha256(parse).digest())
            staged.replace(self._entry)
            for old in self._newest_first()[_MOST_KEPT:]:
                old.unlink()

    def _newest_first(self) -> list[Path]:
        return sorted(self._entry.parent.iterdir(), key=lambda path: -path.stat().st_mtime_ns)
