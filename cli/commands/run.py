from contextlib import nullcontext
from typing import Optional

import click

from expanders.ir.arrays import Array
from expanders.render.text import type_text
from expanders.vm import archive, inspection, memory, sampling, stand_ins
from expanders.vm.interpreter import execute, fit_inputs
from expanders.vm.planning import Plan, plan
from expanders.vm.verification import labelled

from .. import options, streams
from ..graph_files import GraphFile, read_graph
from ..loading import about


@click.command()
@click.argument("path", required=False, type=options.FILE, metavar="GRAPH|REQUEST")
@click.option(
    "--inputs",
    type=click.Path(exists=True, dir_okay=False),
    metavar="IN.npz",
    help="Arrays named arr_0, arr_1... or by tensor name. Without it, inputs are drawn.",
)
@click.option(
    "-o", "--output", type=options.NEW_FILE, metavar="OUT.npz", help="Save the outputs as arr_0, arr_1..."
)
@options.seed
@click.option("--trace", is_flag=True, help="Print each node's range, and mark the first NaN or infinity.")
@options.max_memory
def run(
    path: Optional[str], inputs: Optional[str], output: Optional[str], seed: int, trace: bool, max_memory: int
) -> None:
    """Run a graph in NumPy.

    \b
    Examples:
      gkernel run graph.json --inputs in.npz -o out.npz
      gkernel run norm.json --trace
    """
    if trace and output == streams.STDIO:
        raise click.UsageError("--trace prints to standard output, so -o must name a file.")
    path = streams.path_or_stdin(path)
    streams.refuse_overwriting(output or streams.STDIO, path, inputs)
    loaded = read_graph(path)
    graph = loaded.graph
    arrays = None
    if inputs:
        with about(inputs):
            arrays = fit_inputs(graph, archive.read_inputs(inputs, graph, max_memory))
    with about(path):
        planned, arrays = _prepare(loaded, arrays, seed, max_memory)
        with inspection.tracing(graph, lambda line: streams.echo([line])) if trace else nullcontext():
            outcome = execute(planned, arrays)
    if output:
        streams.write(output, archive.pack(graph, outcome))
    else:
        streams.echo(
            f"{label}: {node.name} {type_text(node)}  {inspection.summary(value)}"
            for label, (node, value) in labelled(loaded.call, graph, outcome).items()
            if value is not None
        )


def _prepare(
    loaded: GraphFile, arrays: Optional["list[Array]"], seed: int, max_memory: int
) -> "tuple[Plan, list[Array]]":
    """The plan and the inputs, which are drawn only once the run is known to fit."""
    _, graph, call = loaded
    if arrays is not None:
        planned = plan(graph, [array.shape for array in arrays])
        memory.require(planned.peak_bytes, max_memory)
        return planned, arrays
    call = call and stand_ins.with_known_sizes(call)
    planned = plan(graph, stand_ins.input_shapes(call or graph))
    memory.require(planned.peak_bytes + sampling.COPIES * memory.as_doubles(planned.input_shapes), max_memory)
    if call:
        return planned, sampling.as_stored(call, sampling.for_call(call, "ordinary", seed))
    return planned, sampling.for_graph(graph, "positive", seed)
