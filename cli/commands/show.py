import os
import sys
from typing import Any, Optional

import click

from expanders.render import text

from .. import options, streams
from ..expanding import is_for_onnx
from ..graph_files import asked_to_view, read_to_view, view_options
from ..loading import is_model

_FORMATS = ("text", "dot", "svg", "png")


@click.command()
@click.argument("path", required=False, type=options.FILE, metavar="GRAPH|REQUEST|MODEL")
@click.option(
    "--format",
    type=click.Choice(_FORMATS, case_sensitive=False),
    help="Text, unless the name after -o ends in one of the others. svg and png need Graphviz.",
)
@options.output
@view_options
@options.opset
def show(path: Optional[str], format: Optional[str], output: str, **view: Any) -> None:
    """Print a graph, one line a node, or draw it.

    \b
    Examples:
      gkernel show norm.json
      gkernel show norm.json --grad --of y
      gkernel show graph.json --format svg -o graph.svg
      gkernel show model.onnx --target my-chip.json --dim batch=1
    """
    suffix = os.path.splitext(output)[1][1:].lower()
    if suffix == "onnx":
        raise click.UsageError(f"show writes text and pictures; for ONNX, use `gkernel export -o {output}`.")
    format = format or (suffix if suffix in _FORMATS else "text")
    if format == "png" and output == streams.STDIO and sys.stdout and sys.stdout.isatty():
        raise click.UsageError("A PNG does not belong on a terminal; add -o FILE.png.")
    path = streams.path_or_stdin(path)
    streams.refuse_overwriting(output, path)
    asked = asked_to_view(view)
    if is_model(path) or is_for_onnx(asked.target):
        from ..model_checks import to_show

        loaded = to_show(path, asked)
    else:
        loaded = read_to_view(path, asked)
    graph = loaded.graph
    loaded.own_names().apply(graph)
    if format == "text":
        streams.write(output, "".join(f"{line}\n" for line in text.lines(graph)).encode())
        return
    from expanders.render import picture

    if format == "dot":
        streams.write(output, picture.dot(graph, loaded.origins).encode())
    else:
        streams.write(output, picture.draw(graph, format, loaded.origins))
