from typing import Any, Optional

import click

from .. import options
from ..expanding import Job, carry_out, job_parameters


@click.command()
@job_parameters
@options.gradient
@options.target
@options.precision
def grad(
    of: "tuple[str, ...]",
    wrt: "tuple[str, ...]",
    target: Optional[str],
    without: "tuple[str, ...]",
    precision: Optional[str],
    **job: Any,
) -> int:
    """Write the backward graph for a request or a whole graph.

    Its inputs are the forward ones, then one gradient for each float output. Its outputs are one
    gradient for each float input. An op that writes its inputs is declined.

    \b
    Examples:
      gkernel grad norm.json -o backward.json
      gkernel grad norm.json --of y --wrt x,gamma
    """
    return carry_out(Job(**job), options.expanding(precision, target, without, True, of, wrt))
