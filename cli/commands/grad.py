from typing import Any

import click

from .. import options
from ..expanding import Job, carry_out, job_parameters


@click.command()
@job_parameters
@options.gradient
@options.target
@options.precision
@options.opset
@options.fixed_sizes
def grad(**parameters: Any) -> int:
    """Write the backward graph for a request, a whole graph or an ONNX model.

    Its inputs are the forward ones, then one gradient for each float output. Its outputs are one
    gradient for each float input; --wrt may name a model's weights too. An op that writes its inputs
    is declined.

    \b
    Examples:
      gkernel grad norm.json -o backward.json
      gkernel grad norm.json --of y --wrt x,gamma
      gkernel grad model.onnx --dim batch=1 -o backward.onnx
    """
    asked = options.Asked.taken_from(parameters, backward=True)
    return carry_out(Job(**parameters), asked)
