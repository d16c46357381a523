"""The `gkernel` command: parse, call the library, print."""

import gc
import sys

# Python acts on a signal between its own steps, so one that comes just as a wait begins, or to another
# thread, is held until the wait ends. A wait that may never end is therefore taken in turns of this length.
WAKE_SECONDS = 0.1


def unwind(number: int, frame: object) -> None:
    """Ends the process as Ctrl-C does, so that temporary files and workers go with it."""
    sys.exit(128 + number)


def main() -> None:
    # Start-up and graphs make many objects and almost no cycles, so looking for cycles often, or once more
    # at exit, only costs time.
    gc.set_threshold(50_000)
    import signal

    for number in (each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")):
        # `nohup` has asked for one to be ignored.
        if signal.getsignal(number) is signal.SIG_DFL:
            signal.signal(number, unwind)
    try:
        from .app import run

        status = run()
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    gc.freeze()
    sys.exit(status)
