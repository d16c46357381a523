from typing import Optional

import click

from expanders.expansion.options import Options

from .. import options, streams
from ..loading import about, expand_file


@click.command()
@click.argument("path", required=False, type=options.FILE, metavar="[GRAPH|REQUEST|-]")
@options.output
@click.option("--opset", type=int, metavar="N", help="The version of ONNX's ops, from 11 up.  [default: 18]")
@options.without
@options.precision
@options.depfile
def export(
    path: Optional[str],
    output: str,
    opset: Optional[int],
    without: "tuple[str, ...]",
    precision: Optional[str],
    depfile: Optional[str],
) -> None:
    """Write a graph or a request as an ONNX model.

    Its inputs are the graph's. Its outputs are the graph's, then the new value of each input that is written.

    \b
    Example:
      gkernel export norm.json -o norm.onnx
    """
    from expanders.onnx import exporting, storage

    from ..models import check_output, note_dependencies

    path = streams.path_or_stdin(path)
    target = exporting.target_at(exporting.DEFAULT_OPSET if opset is None else opset, without)
    check_output(output)
    streams.refuse_overwriting(output, path, depfile=depfile)
    expansion = expand_file(path, Options(precision, target=exporting.UNLOWERED))
    with about(path):
        data = storage.serialized(exporting.model_of(expansion, target))
    note_dependencies(depfile, output, [path])
    streams.write(output, data)
