from typing import Optional

import click

from expanders.expansion import catalogue
from expanders.render import ops as render

from .. import streams
from ..op_names import find_op


@click.command()
@click.argument("name", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def ops(name: Optional[str], as_json: bool) -> None:
    """List the ops, or describe one.

    \b
    Example:
      gkernel ops LayerNorm
    """
    described = [render.describe(cell) for cell in ([find_op(name)] if name else catalogue.cells())]
    if as_json:
        streams.write_stdout(streams.json_bytes(described[0] if name else described))
    elif name:
        streams.echo(render.details(described[0]))
    else:
        width = max(len(op["name"]) for op in described)
        streams.echo(f"{op['name']:<{width}}  {op['family']:<13}  {render.tensors(op)}" for op in described)
