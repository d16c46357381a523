"""Runs a check over many items, in one process or several, and prints the verdicts in order."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import closing
from itertools import islice
from typing import Callable, TypeVar

import click

from expanders.expansion import plugins
from expanders.support import files, log
from expanders.support.log import one_line
from expanders.verify.verdicts import Verdict

from . import WAKE_SECONDS, sources, streams, unwind

Item = TypeVar("Item")

_LABELS = {0: "ok", 3: "DECLINED"}
# In a worker: the files that the command had used when it started, and then the worker's own.
_worker_uses: files.Uses = {}


def run_checks(
    check: Callable[[Item], Verdict], items: Sequence[Item], jobs: int, shows_progress: bool = False
) -> "list[Verdict]":
    with closing(_verdicts(check, items, jobs)) as coming:
        return report(_with_progress(coming, len(items)) if shows_progress else coming)


def report(coming: Iterable[Verdict]) -> "list[Verdict]":
    verdicts = []
    for verdict in coming:
        verdicts.append(verdict)
        if verdict.status or verdict.summary:
            heading = f"{_LABELS.get(verdict.status, 'FAIL')} {verdict.name}: {verdict.summary}"
            streams.echo(map(one_line, [heading, *(f"  {line}" for line in verdict.details)]))
    passed = sum(verdict.status == 0 for verdict in verdicts)
    declined = sum(verdict.is_declined for verdict in verdicts)
    total = f"{passed} passed, {len(verdicts) - passed - declined} failed"
    streams.echo([f"{total}, {declined} declined" if declined else total])
    return verdicts


def _with_progress(verdicts: Iterable[Verdict], count: int) -> Iterator[Verdict]:
    """A bar on a terminal, and a line for each tenth in a log."""
    if sys.stderr.isatty():
        with click.progressbar(verdicts, count, show_pos=True, file=sys.stderr) as bar:
            for verdict in bar:
                if verdict.status or verdict.summary:
                    click.echo(err=True)
                yield verdict
        return
    for done, verdict in enumerate(verdicts, 1):
        yield verdict
        if 10 * done // count > 10 * (done - 1) // count:
            click.echo(f"{done}/{count} done", err=True)


def _verdicts(
    check: Callable[[Item], Verdict], items: Sequence[Item], jobs: int
) -> Generator[Verdict, None, None]:
    workers = min(jobs, len(items))
    if workers <= 1:
        yield from map(check, items)
        return
    pool = ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(sources.plugins, files.used()))
    try:
        step = min(max(len(items) // (8 * workers), 1), 16)
        # Not `pool.map`: it cancels from this thread, which races with the pool's own when a worker ends.
        chunks = [pool.submit(_in_worker, check, items[at : at + step]) for at in range(0, len(items), step)]
        for chunk in chunks:
            while not wait([chunk], WAKE_SECONDS).done:
                pass
            verdicts, uses = chunk.result()
            files.protect_all(uses)
            yield from verdicts
    except BaseException:
        for worker in multiprocessing.active_children():
            worker.terminate()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(loaded: Sequence[str], uses: files.Uses) -> None:
    _worker_uses.update(uses)
    # What the terminal sends reaches the parent too, which ends the workers.
    for number in (each for each in signal.Signals if each.name in ("SIGINT", "SIGHUP")):
        signal.signal(number, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    log.plain_on_terminal = True
    plugins.load(loaded)


def _end_with_parent() -> None:
    """A parent that is killed outright cannot end its workers, and they would hold its output open."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)


def _in_worker(check: Callable[[Item], Verdict], items: Sequence[Item]) -> "tuple[list[Verdict], files.Uses]":
    """Only a check may unwind. The pool's own code would catch the exit and go on, perhaps holding a lock."""
    try:
        try:
            signal.signal(signal.SIGTERM, unwind)
            known = len(_worker_uses)
            with files.guarding(_worker_uses):
                verdicts = [check(item) for item in items]
            return verdicts, dict(islice(_worker_uses.items(), known, None))
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
    except SystemExit:
        os._exit(1)
