"""Keeps dbt's partial parse from run to run. dbt trusts that file, so a digest guards it."""

import hashlib
import json
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from certification_pipeline.errors import InputError
from certification_pipeline.settings import Settings

_NAME = "partial_parse.msgpack"
_DIGEST_BYTES = hashlib.sha256().digest_size
_MOST_KEPT = 12


class ParseCache:
    """One parse for each source, such as a commit, and each way of reading it."""

    def __init__(self, settings: Settings, source: str) -> None:
        self._settings = settings
        self._folder = settings.state_path / "parses"
        self._source = source
        self._to_keep: dict[Path, Path] = {}

    def restore(self, target_path: Path, *way: object) -> None:
        """The source's own, or else the newest of another source that was read in the same way."""
        key = hashlib.sha256(json.dumps(way, default=str).encode()).hexdigest()[:16]
        entry = self._to_keep[target_path / _NAME] = self._folder / f"{key}-{self._source}"
        with suppress(OSError, IndexError):
            kept = (entry if entry.exists() else self._newest_first(f"{key}-*")[0]).read_bytes()
            parse, digest = kept[:-_DIGEST_BYTES], kept[-_DIGEST_BYTES:]
            if hashlib.sha256(parse).digest() == digest:
                (target_path / _NAME).write_bytes(parse)

    def keep(self, secrets: Collection[str]) -> None:
        """dbt writes the values of environment variables into it. With a secret, it is not kept."""
        for in_use in list(self._to_keep):
            with suppress(OSError, InputError, KeyError):  # it is only a cache
                entry, parse = self._to_keep.pop(in_use), in_use.read_bytes()
                if any(secret.encode(errors="replace") in parse for secret in secrets):
                    entry.unlink()
                    continue
                self._settings.make_state_dir()
                self._folder.mkdir(exist_ok=True)
                staged = self._folder / uuid4().hex
                staged.write_bytes(parse + hashlib.sha256(parse).digest())
                staged.replace(entry)
                for old in self._newest_first("*")[_MOST_KEPT:]:
                    old.unlink()

    def _newest_first(self, pattern: str) -> list[Path]:
        return sorted(self._folder.glob(pattern), key=lambda path: -path.stat().st_mtime_ns)
