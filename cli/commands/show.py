import os
import sys
from typing import Optional

import click

from expanders.render import text

from .. import options, streams
from ..graph_files import read_graph

_FORMATS = ("text", "dot", "svg", "png")


@click.command()
@click.argument("path", required=False, type=options.FILE, metavar="GRAPH|REQUEST")
@click.option(
    "--format",
    type=click.Choice(_FORMATS, case_sensitive=False),
    help="Text, unless the name after -o ends in one of the others. svg and png need Graphviz.",
)
@options.output
def show(path: Optional[str], format: Optional[str], output: str) -> None:
    """Print a graph, one line a node, or draw it.

    \b
    Examples:
      gkernel show norm.json
      gkernel show graph.json --format svg -o graph.svg
    """
    suffix = os.path.splitext(output)[1][1:].lower()
    if suffix == "onnx":
        raise click.UsageError(f"show writes text and pictures; for ONNX, use `gkernel export -o {output}`.")
    format = format or (suffix if suffix in _FORMATS else "text")
    if format == "png" and output == streams.STDIO and sys.stdout and sys.stdout.isatty():
        raise click.UsageError("A PNG does not belong on a terminal; add -o FILE.png.")
    path = streams.path_or_stdin(path)
    streams.refuse_overwriting(output, path)
    graph = read_graph(path).graph
    if format == "text":
        streams.write(output, "".join(f"{line}\n" for line in text.lines(graph)).encode())
        return
    from expanders.render import picture

    streams.write(output, picture.dot(graph).encode() if format == "dot" else picture.draw(graph, format))
