"""The `certify` command."""

import atexit
import gc
import signal
import sys

from certification_pipeline.errors import Inconclusive, InputError


def main() -> None:
    # Imports and parse trees allocate much and free little, and at exit nothing needs freeing.
    gc.set_threshold(200_000, 20, 20)
    atexit.register(gc.freeze)
    from certification_pipeline.cli.app import app

    # Unwind as for Ctrl-C, so that a warehouse job is cancelled and scratch copies go.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="certify")
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except Inconclusive as error:
        print(f"inconclusive ({error.code}): {error.reason}", file=sys.stderr)
        sys.exit(3)
