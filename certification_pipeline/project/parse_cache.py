"""Keeps dbt's partial parse from run to run. dbt trusts that file, so a digest guards it."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_NAME = "partial_parse.msgpack"
_DIGEST_BYTES = hashlib.sha256().digest_size


def restore(state: Path, target_path: Path) -> None:
    with suppress(OSError):
        kept = (state / _NAME).read_bytes()
        parse, digest = kept[:-_DIGEST_BYTES], kept[-_DIGEST_BYTES:]
        if hashlib.sha256(parse).digest() == digest:
            target_path.mkdir(exist_ok=True)
            (target_path / _NAME).write_bytes(parse)


def keep(state: Path, target_path: Path, secrets: Iterable[str]) -> None:
    """dbt writes the values of environment variables into it. With a secret, it is not kept."""
    with suppress(OSError):  # only a cache, and `check` makes no state folder for it
        parse = (target_path / _NAME).read_bytes()
        if any(secret.encode(errors="replace") in parse for secret in secrets):
            (state / _NAME).unlink()
            return
        staged = state / f"{_NAME}.{os.getpid()}"
        staged.write_bytes(parse + hashlib.sha256(parse).digest())
        staged.replace(state / _NAME)
