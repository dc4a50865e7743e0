"""The `certify` command."""

import atexit
import gc
import os
import sys

from certification_pipeline.cli import process
from certification_pipeline.errors import Inconclusive, InputError


def main() -> None:
    # Imports and parse trees allocate much and free little, and at exit nothing needs freeing.
    gc.set_threshold(1_000_000, 20, 20)
    atexit.register(gc.freeze)
    # Pydantic would read every installed package's metadata in search of plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    process.outlive_readers()
    with process.stopped_by_signals():
        from certification_pipeline.cli.app import app
        from certification_pipeline.cli.output import progress

        try:
            process.require_utf8(sys.argv[1:])
            app(prog_name="certify")
        except InputError as error:
            progress(f"error: {error}")
            sys.exit(2)
        except Inconclusive as error:
            progress(f"inconclusive ({error.code}): {error.reason}")
            sys.exit(3)
