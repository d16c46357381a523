"""`expand --out-dir`: a graph for each request, under the request's own name."""

import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from typing import Optional

import click

from expanders.expansion.options import Options
from expanders.support import files
from expanders.support.errors import ExpanderError, joint_status
from expanders.support.log import printable
from expanders.wire.document import MAX_GRAPH_BYTES, parse

from . import streams
from .loading import expand_file


def expand_into(paths: Sequence[str], out_dir: str, precision: Optional[str], pretty: bool) -> int:
    jobs = _plan(paths, out_dir)
    if not jobs:
        raise ExpanderError(f"no *.json requests in {', '.join(paths)}")
    statuses = set()
    shows_progress = len(jobs) > 1 and sys.stderr.isatty()
    progress = (
        click.progressbar(jobs, label="Expanding", file=sys.stderr) if shows_progress else nullcontext(jobs)
    )
    with progress as remaining:
        for source, target in remaining:
            try:
                graph = expand_file(source, Options(precision), batch=True).graph
                files.update(target, streams.graph_bytes(graph, pretty))
            except click.exceptions.Exit as failure:
                statuses.add(failure.exit_code)
    return joint_status(statuses)


def _plan(paths: Sequence[str], out_dir: str) -> "list[tuple[str, str]]":
    """Each input with its output. A conflict is refused before anything is written."""
    sources: dict[str, tuple[str, str]] = {}
    real_out_dir = os.path.join(os.path.realpath(out_dir), "")
    for path in paths:
        is_directory = os.path.isdir(path)
        for source in files.requests_in(path):
            if is_directory and os.path.realpath(source).startswith(real_out_dir) and _holds_graph(source):
                continue
            target = os.path.join(
                out_dir, os.path.relpath(source, path) if is_directory else os.path.basename(path)
            )
            other, _ = sources.setdefault(os.path.realpath(target), (source, target))
            if os.path.realpath(other) != os.path.realpath(source):
                raise click.UsageError(printable(f"{other} and {source} would collide: both go to {target}."))
    for source, _ in sources.values():
        if overwriting := sources.get(os.path.realpath(source)):
            raise click.UsageError(
                printable(f"The output for {overwriting[0]} would overwrite the input {source}.")
            )
    return list(sources.values())


def _holds_graph(path: str) -> bool:
    """The output directory may lie within an input one, and what an earlier run left there is no input."""
    with suppress(ExpanderError):
        document = parse(files.read(path, MAX_GRAPH_BYTES), MAX_GRAPH_BYTES)
        return isinstance(document, dict) and "op_desc" in document
    return False
