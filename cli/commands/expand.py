from typing import Any, Optional

import click

from expanders.expansion.options import Options

from .. import options
from ..expanding import Job, carry_out, job_parameters


@click.command()
@job_parameters
@options.precision
def expand(precision: Optional[str], **job: Any) -> int:
    """Write the graph for a request.

    \b
    Examples:
      gkernel expand norm.json -o graph.json
      gkernel expand --lines < requests.jsonl > graphs.jsonl
      gkernel expand kernels/ --out-dir build/graphs
    """
    return carry_out(Job(**job), Options(precision))
