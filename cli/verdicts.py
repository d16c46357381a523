"""Runs a check over many items, in one process or several, and prints the verdicts in order."""

import signal
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Callable, TypeVar

import click

from expanders.checks.verdict import Verdict
from expanders.expansion import plugins

from . import streams

Item = TypeVar("Item")

_LABELS = {0: "ok", 3: "DECLINED"}


def run_checks(check: Callable[[Item], Verdict], items: Sequence[Item], jobs: int) -> "list[Verdict]":
    verdicts = []
    for verdict in _verdicts(check, items, jobs):
        verdicts.append(verdict)
        if verdict.status or verdict.summary:
            heading = f"{_LABELS.get(verdict.status, 'FAIL')} {verdict.name}: {verdict.summary}"
            streams.echo([heading, *(f"  {line}" for line in verdict.details)])
    failed = sum(verdict.status != 0 for verdict in verdicts)
    streams.echo([f"{len(verdicts) - failed} passed, {failed} failed"])
    return verdicts


def _verdicts(check: Callable[[Item], Verdict], items: Sequence[Item], jobs: int) -> Iterator[Verdict]:
    workers = min(jobs, len(items))
    if workers <= 1:
        yield from map(check, items)
        return
    loaded = click.get_current_context().obj
    pool = ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(loaded,))
    try:
        yield from pool.map(check, items, chunksize=min(max(len(items) // (8 * workers), 1), 16))
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(loaded: Sequence[str]) -> None:
    # On Ctrl-C the parent cancels what has not begun, and a worker finishes the file it is writing.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    plugins.load(loaded)
