from importlib import import_module
from typing import Any, Optional

import click

from .. import options
from ..expanding import Job, carry_out, job_parameters


@click.command()
@job_parameters
@options.target
@options.precision
@click.option("--partial", is_flag=True, help="Write a model with the nodes that cannot be expanded left in.")
def expand(
    target: Optional[str], without: "tuple[str, ...]", precision: Optional[str], partial: bool, **fields: Any
) -> int:
    """Expand a request, a whole graph or an ONNX model.

    \b
    Examples:
      gkernel expand norm.json -o graph.json
      gkernel expand --lines < requests.jsonl > graphs.jsonl
      gkernel expand kernels/ --out-dir build/graphs
      gkernel expand block.json --target my-chip.json
      gkernel expand model.onnx -o portable.onnx
    """
    job = Job(**fields)
    if not any(path.lower().endswith(".onnx") for path in job.paths):
        if partial:
            raise click.UsageError("--partial goes with an ONNX model.")
        return carry_out(job, options.expanding(precision, target, without))
    if len(job.paths) > 1 or job.lines or job.out_dir is not None or job.pretty or precision:
        raise click.UsageError("A model goes alone, without --lines, --out-dir, --pretty or --precision.")
    expand_model_file = import_module("expanders.cli.models").expand_model_file
    return int(expand_model_file(job.paths[0], job.output, target, without, partial, job.depfile))
