"""The `gkernel` command: parse, call the library, print."""

import gc
import sys


def main() -> None:
    # Start-up and graphs make many objects and almost no cycles, so looking for cycles often, or once more
    # at exit, only costs time.
    gc.set_threshold(50_000)
    from .app import run

    status = run()
    gc.freeze()
    sys.exit(status)
