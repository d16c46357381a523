"""Files named on the command line, as expansions or graphs. A failure is logged and ends the command."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Optional

import click

from expanders.expansion.dispatch import Expansion, expansion_of, report
from expanders.expansion.options import DEFAULTS, Options
from expanders.support import log
from expanders.support.errors import ExpanderError, status_of
from expanders.wire.document import MAX_REQUEST_BYTES, parse

from . import streams


@contextmanager
def about(path: str) -> Iterator[None]:
    """Logs an error under the name of the file that it concerns."""
    try:
        yield
    except ExpanderError as error:
        log.write(log.ERROR, f"{streams.source_name(path)}: {error}")
        raise click.exceptions.Exit(error.exit_status) from None


def expand_file(
    path: str,
    options: Options = DEFAULTS,
    batch: bool = False,
    data: Optional[bytes] = None,
) -> Expansion:
    """`data` is the file's content, where that has been read already."""
    source = streams.source_name(path)
    document: Any = None
    try:
        document = parse(streams.read(path, MAX_REQUEST_BYTES) if data is None else data)
        return expansion_of(document, options, source)
    except Exception as error:
        report(error, document, source, batch=batch)
        raise click.exceptions.Exit(status_of(error)) from None
