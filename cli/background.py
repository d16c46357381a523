"""Writing on a second thread. Replies are five times the size of requests, and the kernel copies them all."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from queue import Empty, SimpleQueue
from typing import Callable, Union

from . import WAKE_SECONDS


@contextmanager
def writing_to(descriptor: int) -> Iterator[Callable[[BytesIO], BytesIO]]:
    """Gives a `send` that takes a buffer, filled as far as its position, and gives the next one to fill.

    It waits only for the write before, whose error it raises. Two buffers take turns, because fresh memory
    for each block would cost a page fault for every few replies.
    """
    filled: SimpleQueue[BytesIO] = SimpleQueue()
    outcomes: SimpleQueue[Union[BytesIO, OSError]] = SimpleQueue()

    def drain() -> None:
        buffer = BytesIO()
        while True:
            buffer.seek(0)
            outcomes.put(buffer)
            buffer, done = filled.get(), 0
            try:
                while done < buffer.tell():
                    done += os.write(descriptor, buffer.getbuffer()[done : buffer.tell()])
            except OSError as error:
                outcomes.put(error)
                return

    def send(buffer: BytesIO) -> BytesIO:
        outcome = None
        while outcome is None:
            with suppress(Empty):
                outcome = outcomes.get(timeout=WAKE_SECONDS)
        if isinstance(outcome, OSError):
            raise outcome
        filled.put(buffer)
        return outcome

    # A daemon, so that Ctrl-C ends the command even while nobody reads its output.
    threading.Thread(target=drain, daemon=True).start()
    yield send
    send(BytesIO())
