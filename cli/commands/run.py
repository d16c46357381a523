from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Optional

import click
import numpy as np

from expanders.expansion import names
from expanders.expansion.backward import backward_of_call
from expanders.expansion.call import Call
from expanders.ir.arrays import Array, Outcome
from expanders.ir.graph import Graph
from expanders.ir.shapes import stored
from expanders.ir.text import type_text
from expanders.render import values
from expanders.support.errors import InvalidGraph
from expanders.verify import archive, samples, stand_ins
from expanders.vm import memory
from expanders.vm.interpreter import execute, fit_inputs
from expanders.vm.planning import Plan, plan
from expanders.wire import weights
from expanders.wire.loading import load

from .. import options, streams
from ..graph_files import GraphFile, asked_to_view, read_to_view, view_options
from ..loading import about, is_model


@click.command()
@click.argument("path", required=False, type=options.FILE, metavar="GRAPH|REQUEST|MODEL")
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
@view_options
@options.max_memory
def run(
    path: Optional[str],
    inputs: Optional[str],
    output: Optional[str],
    seed: int,
    trace: bool,
    max_memory: int,
    **view: Any,
) -> None:
    """Run a graph in NumPy.

    \b
    Examples:
      gkernel run graph.json --inputs in.npz -o out.npz
      gkernel run norm.json --trace
      gkernel run model.onnx --inputs in.npz -o out.npz
    """
    if trace and output == streams.STDIO:
        raise click.UsageError("--trace prints to standard output, so -o must name a file.")
    path = streams.path_or_stdin(path)
    streams.refuse_overwriting(output or streams.STDIO, path, inputs)
    asked = asked_to_view(view)
    if is_model(path):
        from ..model_checks import to_run

        loaded, known = to_run(path, asked, inputs, seed, max_memory)
    else:
        loaded = read_to_view(path, asked)
        with about(path):
            known = weights.read(loaded.graph, path)
    graph = loaded.graph
    loaded.own_names().apply(graph)
    arrays = None
    if inputs:
        with about(inputs):
            arrays = fit_inputs(graph, _read_inputs(inputs, loaded, known, max_memory))
    with about(path):
        planned, arrays = _prepare(loaded, arrays, seed, max_memory)
        if known and not inputs:
            arrays = fit_inputs(graph, [known.get(x.name, drawn) for x, drawn in zip(graph.inputs, arrays)])
        tracer = values.tracer(graph, lambda line: streams.echo([line])) if trace else None
        outcome = execute(planned, arrays, observe=tracer)
    if output:
        # An archive is for programs, which know the names in the reply.
        streams.write(output, archive.pack(load(loaded.document) if loaded.call else graph, outcome))
    else:
        streams.echo(_summaries(None if asked.backward else loaded.call, graph, outcome))


def _summaries(call: Optional[Call], graph: Graph, outcome: Outcome) -> Iterator[str]:
    rows = [
        (names.output_label(call, at, len(graph.outputs)), graph.outputs[at], value)
        for at, value in enumerate(outcome.outputs)
    ]
    rows += [
        (f"written {names.input_label(call, at)}", graph.inputs[at], value)
        for at, value in outcome.writes.items()
    ]
    return (f"{label}: {node.name} {type_text(node)}  {values.summary(value)}" for label, node, value in rows)


def _read_inputs(path: str, loaded: GraphFile, known: "dict[str, Array]", max_memory: int) -> "list[Array]":
    """By the reply's names, or else by the op's own. `known` has the weights, which the file may replace."""
    arrays = archive.read(path, max_memory)
    for position, node in enumerate(loaded.graph.inputs):
        if node.name in known and f"arr_{position}" not in arrays:
            arrays.setdefault(node.name, known[node.name])
    if loaded.call:
        with suppress(InvalidGraph):
            return archive.inputs_in(arrays, [x.name for x in load(loaded.document).inputs])
    return archive.inputs_in(arrays, [x.name for x in loaded.graph.inputs])


def _prepare(
    loaded: GraphFile, arrays: Optional["list[Array]"], seed: int, max_memory: int
) -> "tuple[Plan, list[Array]]":
    """The plan and the inputs, which are drawn only once the run is known to fit."""
    graph, call, how = loaded.graph, loaded.call, loaded.how
    if arrays is not None:
        planned = plan(graph, [array.shape for array in arrays])
        memory.require(planned.peak_bytes, max_memory)
        return planned, arrays
    call = call and stand_ins.with_known_sizes(call)
    shapes = stand_ins.input_shapes(call or graph)
    if call and how.backward:
        shapes += [dy.shape for dy in backward_of_call(call, how.of, how.wrt).inputs[len(call.inputs) :]]
    planned = plan(graph, [stored(shape) for shape in shapes])
    memory.require(planned.peak_bytes + samples.COPIES * memory.as_doubles(planned.input_shapes), max_memory)
    if not call:
        return planned, samples.for_graph(graph, "positive", seed)
    arrays = samples.as_stored(call, samples.for_call(call, "ordinary", seed))
    random = np.random.default_rng(seed)
    return planned, arrays + [random.standard_normal(shape) for shape in planned.input_shapes[len(arrays) :]]
