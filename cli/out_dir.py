"""`--out-dir`: a graph for each input, under the input's own name."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, suppress
from typing import Callable, Optional

import click

from expanders.expansion.options import Options
from expanders.support import files, log
from expanders.support.errors import ExpanderError, joint_status
from expanders.wire.document import MAX_GRAPH_BYTES

from . import depfile, streams
from .loading import expand_file


def expand_into(
    paths: Sequence[str], out_dir: str, how: Options, pretty: bool, depfile_path: Optional[str]
) -> int:
    statuses = set()

    def fail(error: ExpanderError) -> None:
        log.write(log.ERROR, str(error))
        statuses.add(error.exit_status)

    sources = _plan(paths, out_dir, fail)
    if not sources:
        raise ExpanderError(f"no *.json requests in {', '.join(paths)}")
    streams.refuse_overwriting_any(sources, sources.values(), depfile_path)
    shows_progress = len(sources) > 1 and sys.stderr.isatty()
    with (
        click.progressbar(sources, label="Expanding", file=sys.stderr)
        if shows_progress
        else nullcontext(sources)
    ) as outputs:
        for output in outputs:
            try:
                graph = expand_file(sources[output], how, batch=True).graph
                files.update(output, streams.graph_bytes(graph, pretty))
                continue
            except click.exceptions.Exit as failure:
                statuses.add(failure.exit_code)
            except ExpanderError as error:
                fail(error)
            if os.path.isfile(output):
                log.write(log.ERROR, f"{output} is stale: it is not the graph of today's {sources[output]}")
    if any(map(os.path.isdir, paths)):
        for orphan in _orphans(out_dir, sources):
            log.write(log.WARNING, f"{orphan} is stale: no input of this run has that name")
    if depfile_path is not None:
        depfile.write(depfile_path, {output: [source] for output, source in sources.items()})
    return joint_status(statuses)


def _plan(paths: Sequence[str], out_dir: str, on_error: Callable[[ExpanderError], None]) -> "dict[str, str]":
    """The input for each output. A collision is refused before anything is written."""
    jobs: dict[str, tuple[str, str]] = {}
    for path in paths:
        is_directory = os.path.isdir(path)
        # What an earlier run left in an output directory within this one is no input.
        may_hold_outputs = is_directory and not _is_within(path, out_dir)
        for source in files.requests_in(path, on_error):
            if may_hold_outputs and _is_within(source, out_dir) and _holds_graph(source):
                continue
            output = os.path.join(
                out_dir, os.path.relpath(source, path) if is_directory else os.path.basename(path)
            )
            _, other = jobs.setdefault(os.path.realpath(output), (output, source))
            if os.path.realpath(other) != os.path.realpath(source):
                raise click.UsageError(f"{other} and {source} would collide: both go to {output}.")
    return dict(jobs.values())


def _orphans(out_dir: str, sources: "dict[str, str]") -> Iterator[str]:
    """The graphs that this run neither read nor wrote. They may be somebody else's, so they stay."""
    known = set(map(files.identity, [*sources, *sources.values()]))
    for folder, folders, names in os.walk(out_dir):
        folders[:] = files.visible(folders)
        for path in (os.path.join(folder, name) for name in files.visible(names)):
            is_candidate = path.lower().endswith(".json") and not files.is_expected(path)
            if (
                is_candidate
                and os.path.isfile(path)
                and files.identity(path) not in known
                and _holds_graph(path)
            ):
                yield path


def _is_within(path: str, folder: str) -> bool:
    return os.path.join(os.path.realpath(path), "").startswith(os.path.join(os.path.realpath(folder), ""))


def _holds_graph(path: str) -> bool:
    with suppress(ExpanderError):
        return b'"op_desc"' in files.peek(path, MAX_GRAPH_BYTES)
    return False
