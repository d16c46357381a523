from typing import Any, Optional

import click

from expanders.expansion.options import Options

from .. import options
from ..expanding import Job, carry_out, job_parameters


@click.command()
@job_parameters
@options.precision
def grad(precision: Optional[str], **job: Any) -> int:
    """Write the backward graph for a request.

    Its inputs are the op's, then one gradient for each float output. Its outputs are one gradient for each
    float input. An op that writes its inputs is declined.

    \b
    Example:
      gkernel grad norm.json | gkernel show
    """
    return carry_out(Job(**job), Options(precision, backward=True))
