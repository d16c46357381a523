from typing import Any

import click

from .. import options
from ..expanding import Job, carry_out, job_parameters


@click.command()
@job_parameters
@options.target
@options.precision
@options.opset
@options.fixed_sizes
@click.option("--partial", is_flag=True, help="Write a model with the nodes that cannot be expanded left in.")
def expand(partial: bool, **parameters: Any) -> int:
    """Expand a request, a whole graph or an ONNX model.

    The target decides what is written: a composite graph for a list of primitives, and a model for a
    list of ONNX ops. It is akg by default, and onnx for a model.

    \b
    Examples:
      gkernel expand norm.json -o graph.json
      gkernel expand --lines < requests.jsonl > graphs.jsonl
      gkernel expand kernels/ --out-dir build/graphs
      gkernel expand model.onnx -o portable.onnx --opset 13
      gkernel expand model.onnx -o graph.json --target my-chip.json --dim batch=1
    """
    asked = options.Asked.taken_from(parameters)
    return carry_out(Job(**parameters), asked, partial)
