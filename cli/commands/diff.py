from typing import Optional

import click

from expanders.expansion import names
from expanders.verify import diff as text_diff
from expanders.verify.diff import interface_differences, json_difference
from expanders.verify.equivalence import difference

from .. import options, streams
from ..graph_files import read_graph
from ..loading import about, expand_file


@click.command()
@click.argument("a", type=options.FILE)
@click.argument("b", type=options.FILE)
@click.option("--request", type=options.FILE, help="Draw the inputs from the domain of this request's op.")
@options.target
@options.seed
@options.max_memory
@click.pass_context
def diff(
    context: click.Context,
    a: str,
    b: str,
    request: Optional[str],
    target: Optional[str],
    without: "tuple[str, ...]",
    seed: int,
    max_memory: int,
) -> None:
    """Say whether two graphs are identical, equivalent or different.

    Equivalent graphs have the same interface and the same values. A request may stand for either graph.
    The exit status is 1 if they are different.

    \b
    Example:
      gkernel diff norm.json from_mindspore.json
    """
    how = options.expanding(None, target, without)
    first, second = read_graph(a, how), read_graph(b, how)
    in_json = json_difference(first.document, second.document)
    if in_json is None:
        streams.echo(["identical"])
        return
    call = first.call or second.call
    if request:
        call, graph = expand_file(request, how)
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
