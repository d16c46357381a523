from collections.abc import Sequence
from typing import Any, Optional

import click

from expanders.expansion.dispatch import expansion_of, report
from expanders.expansion.op import Op
from expanders.render.ops import describe
from expanders.support import log
from expanders.support.errors import Declined, InvalidRequest, brief, status_of
from expanders.wire import shorthand

from .. import options, streams
from ..op_names import find_op


@click.command()
@click.argument("op")
@click.argument("arguments", nargs=-1, metavar="TENSOR... [ATTR=VALUE]...")
@click.option(
    "--process",
    default="cuda",
    show_default=True,
    help="The kind of processor; usual are cuda, aicore and cpu.",
)
@click.option("--flat", is_flag=True, help="Write the form of MindSpore 1.2 and later, not the envelope.")
@click.option(
    "--result", "results", multiple=True, metavar="TENSOR", help="An entry of output_desc. Repeatable."
)
@options.target
@options.output
@options.pretty
@click.pass_context
def request(
    context: click.Context,
    op: str,
    arguments: Sequence[str],
    process: str,
    flat: bool,
    results: Sequence[str],
    target: Optional[str],
    without: "tuple[str, ...]",
    output: str,
    pretty: bool,
) -> None:
    """Write a request, having checked that it is valid.

    \b
    Examples:
      gkernel request LayerNorm 'f16[32,768]' 'f16[768]' 'f16[768]' epsilon=1e-5
      gkernel request BiasAddGrad 'f32[8,7,7,64]@NHWC' --flat --process cpu
      gkernel request AddExt 'f32[n,8]' 'f32[n,8]'    (n is unknown, but one size)
      gkernel request ReduceMean 'f16[8,128]' axis=0,1 --result 'f32[]'
    """
    streams.refuse_overwriting(output)
    cell, how = find_op(op), options.expanding(None, target, without)
    try:
        inputs = [shorthand.tensor(each) for each in arguments if "=" not in each]
        outputs = [shorthand.tensor(each) for each in results]
    except InvalidRequest as error:
        raise click.UsageError(str(error)) from None
    attrs = _attrs(cell, [each for each in arguments if "=" in each])
    document = shorthand.request(cell.name, process, inputs, attrs, outputs, flat)
    try:
        expansion_of(document, how)
    except Declined as error:
        log.write(log.WARNING, f"the request is valid, but will be declined: {error}")
    except Exception as error:
        report(error, document)
        context.exit(status_of(error))
    streams.write(output, streams.json_bytes(document, pretty))


def _attrs(cell: Op, assignments: Sequence[str]) -> "dict[str, Any]":
    names = {attr["name"].lower(): attr["name"] for attr in describe(cell)["attrs"]}
    aliases = {key: key for attr in cell.signature.attrs.values() for key in attr.keys}
    attrs = {}
    for assignment in assignments:
        given, _, value = assignment.partition("=")
        name = {**aliases, **names}.get(given.strip().lower())
        if name is None:
            raise click.UsageError(
                f"{cell.name} has no attr {brief(given)}; it has {', '.join(names.values()) or 'none'}."
            )
        if name in attrs:
            raise click.UsageError(f"Attr {name} is given twice.")
        attrs[name] = shorthand.attr_value(value)
    return attrs
