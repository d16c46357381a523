from typing import Optional

import click

from expanders.expansion.options import Options

from .. import options, streams
from ..loading import expand_file


@click.command()
@click.argument("request", required=False, type=options.FILE)
@options.output
@options.pretty
@options.precision
def grad(request: Optional[str], output: str, pretty: bool, precision: Optional[str]) -> None:
    """Write the backward graph for a request.

    Its inputs are the op's, then one gradient for each float output. Its outputs are one gradient for each
    float input. An op that writes its inputs is declined.

    \b
    Example:
      gkernel grad norm.json | gkernel show
    """
    path = streams.path_or_stdin(request)
    streams.refuse_overwriting(output, path)
    graph = expand_file(path, Options(precision, backward=True)).graph
    streams.write(output, streams.graph_bytes(graph, pretty))
