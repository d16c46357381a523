"""The `gkernel` command: parse, call the library, print."""

import gc
import sys

_INTERRUPTED = 130


def main() -> None:
    # Start-up and graphs make many objects and almost no cycles, so looking for cycles often, or once more
    # at exit, only costs time.
    gc.set_threshold(50_000)
    try:
        from .app import run

        status = run()
    except KeyboardInterrupt:
        status = _INTERRUPTED
    gc.freeze()
    sys.exit(status)
