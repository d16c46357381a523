from typing import Any, Optional

import click

from expanders.expansion import names
from expanders.verify import diff as text_diff
from expanders.verify.diff import interface_differences, json_difference
from expanders.verify.equivalence import difference
from expanders.wire import weights

from .. import options, streams
from ..graph_files import read_graph
from ..loading import about, expand_file, is_model


@click.command()
@click.argument("a", type=options.FILE)
@click.argument("b", type=options.FILE)
@click.option("--request", type=options.FILE, help="Draw the inputs from the domain of this request's op.")
@options.target
@options.fixed_sizes
@options.seed
@options.max_memory
@click.pass_context
def diff(
    context: click.Context,
    /,
    a: str,
    b: str,
    request: Optional[str],
    seed: int,
    max_memory: int,
    **how_to: Any,
) -> None:
    """Say whether two graphs are identical, equivalent or different.

    Equivalent graphs have the same interface and the same values. A request or a model may stand for either.
    The exit status is 1 if they are different.

    \b
    Examples:
      gkernel diff norm.json from_mindspore.json
      gkernel diff model.onnx portable.onnx
    """
    asked = options.Asked.taken_from(how_to)
    if is_model(a) or is_model(b):
        context.exit(_with_weights((a, b), asked, request, seed, max_memory))
    how = asked.for_json()
    first, second = read_graph(a, how), read_graph(b, how)
    with about(a):
        has_weights = weights.path_of(first.graph, a)
    with about(b):
        if has_weights or weights.path_of(second.graph, b):
            context.exit(_with_weights((a, b), asked, request, seed, max_memory))
    in_json = json_difference(first.document, second.document)
    if in_json is None:
        streams.echo(["identical"])
        return
    call = first.call or second.call
    if request:
        call, graph, _ = expand_file(request, how)
        if mismatch := next(interface_differences(graph, first.graph), None):
            raise click.UsageError(f"--request is not for these graphs: {mismatch}.")
    with about(f"{streams.source_name(a)} and {streams.source_name(b)}"):
        in_values = difference(first.graph, second.graph, call, seed, max_memory)
    heading = (
        f"different: {in_values}"
        if in_values
        else f"equivalent: the same values; the JSON parts at {in_json}"
    )
    names.of_call(call, first.graph).apply(first.graph)
    streams.echo([heading, *text_diff.lines(first.graph, second.graph, a, b)])
    context.exit(1 if in_values else 0)


def _with_weights(
    paths: "tuple[str, str]", asked: options.Asked, request: Optional[str], seed: int, max_memory: int
) -> int:
    if request:
        raise click.UsageError("--request goes with graphs that have no weights.")
    from ..model_checks import compared

    is_different, report = compared(paths, asked, seed, max_memory)
    streams.echo(report)
    return int(is_different)
