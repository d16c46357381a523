"""Writing on a second thread. Replies are five times the size of requests, and the kernel copies them all."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Callable, Optional


@contextmanager
def writing_to(descriptor: int) -> Iterator[Callable[[bytes], None]]:
    """Gives a `write` that starts at once and waits only for the write before it, whose error it raises."""
    blocks: SimpleQueue[bytes] = SimpleQueue()
    outcomes: SimpleQueue[Optional[OSError]] = SimpleQueue()

    def drain() -> None:
        while True:
            outcomes.put(None)
            rest = memoryview(blocks.get())
            try:
                while rest:
                    rest = rest[os.write(descriptor, rest) :]
            except OSError as error:
                outcomes.put(error)
                return

    def write(block: bytes) -> None:
        if error := outcomes.get():
            raise error
        blocks.put(block)

    # A daemon, so that Ctrl-C ends the command even while nobody reads its output.
    threading.Thread(target=drain, daemon=True).start()
    yield write
    write(b"")
