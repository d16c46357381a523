from typing import Any, Optional

import click

from .. import options
from ..expanding import Job, carry_out


@click.command()
@click.argument("path", required=False, type=options.FILE, metavar="[GRAPH|REQUEST|-]")
@options.output
@options.opset
@options.target
@options.precision
@options.depfile
def export(path: Optional[str], output: str, depfile: Optional[str], **parameters: Any) -> int:
    """Write a graph or a request as an ONNX model, at opset 18 by default.

    Its inputs are the graph's, less its weights. Its outputs are the graph's, then the new value of each
    input that is written.

    \b
    Examples:
      gkernel export norm.json -o norm.onnx
      gkernel export graph.json --target npu.json -o graph.onnx
    """
    job = Job((path,) if path else (), output, False, False, None, depfile)
    return carry_out(job, options.Asked(**parameters), exports=True)
