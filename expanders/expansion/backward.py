"""Backward graphs. That of an op is an op like any other, so it gets the same precision and layout."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from expanders.expansion.call import Call, forced_precision
from expanders.expansion.listed import traced
from expanders.expansion.names import input_names, output_names
from expanders.expansion.op import Op, formula_of
from expanders.expansion.options import Options
from expanders.expansion.tracing import as_results, expand_call
from expanders.ir import dtypes
from expanders.ir.builder import Builder
from expanders.ir.graph import Graph, built
from expanders.ir.node import Node
from expanders.ir.rewrite import inline
from expanders.ir.tensor import Tensor
from expanders.passes.gradient import backpropagate
from expanders.support.errors import Declined, ExpanderError, InvalidSetting, cut


class _Backward(Op):
    def __init__(self, forward: Call, of: Sequence[int], wrt: Sequence[int]) -> None:
        super().__init__(f"the gradient of {forward.cell.name}")
        self.forward, self.of, self.wrt = forward, of, wrt

    def construct(self, *tensors: Tensor, **attrs: Any) -> list[Tensor]:
        cell, count = self.forward.cell, len(self.forward.inputs)
        inputs, seeds = tensors[:count], tensors[count:]
        results = as_results(cell, traced(cell.signature, formula_of(cell), inputs, attrs))
        return backpropagate([results[at] for at in self.of], seeds, [inputs[at].source for at in self.wrt])


def backward_of_call(call: Call, of: Sequence[str] | None, wrt: Sequence[str] | None) -> Graph:
    """Inputs: the op's, then a gradient for each output in `of`. Outputs: one for each input in `wrt`."""
    forward, name = expand_call(call), call.cell.name
    require_no_writes(forward, name)
    inputs = chosen(name, "input", input_names(call), forward.inputs, wrt)
    outputs = chosen(name, "output", output_names(call, len(forward.outputs)), forward.outputs, of)
    return differentiate(call, forward, outputs, inputs)


def differentiate(call: Call, forward: Graph, of: Sequence[int], wrt: Sequence[int]) -> Graph:
    """`forward` is the call's own graph; `of` and `wrt` are positions among its outputs and its inputs."""
    # With the forward graph's shapes, in which the unknown sizes have their names.
    inputs = [given._replace(shape=node.shape) for given, node in zip(call.inputs, forward.inputs)]
    results = forward.output_types
    seeds, gradients = [results[at] for at in of], [inputs[at] for at in wrt]
    try:
        return expand_call(
            call._replace(cell=_Backward(call, of, wrt), inputs=inputs + seeds, outputs=gradients)
        )
    except ExpanderError as error:
        # The request has no entry for what this graph adds to the inputs, nor for its outputs.
        if isinstance(error.subject, tuple) and error.subject[0] != "attr":
            is_own = error.subject[0] == "input_desc" and error.subject[1:2] < (len(inputs),)
            error.subject = error.subject if is_own else None
        raise


def backward_of_graph(
    forward: Graph, output_names: Sequence[str], options: Options, names: Collection[str]
) -> tuple[Graph, list[str]]:
    """The backward graph, its fused nodes still whole, and its outputs' names, none among `names`."""
    wrt = chosen("the graph", "input", [x.name for x in forward.inputs], forward.inputs, options.wrt)
    of = chosen("the graph", "output", output_names, forward.outputs, options.of)
    taken = set(names)

    def gradient_name(name: str) -> str:
        name = f"grad_{name}"
        while name in taken:
            name += "_"
        taken.add(name)
        return name

    types = forward.output_types
    seeds = [Tensor(*types[at][:3]) for at in of]
    for seed, at in zip(seeds, of):
        seed.name = gradient_name(output_names[at])
    inputs = [forward.inputs[at] for at in wrt]
    is_half = forced_precision(options.precision, options.target, forward.inputs) == "float16"
    with Builder("float16" if is_half else "float32") as builder:
        results, _ = inline(forward, forward.inputs)
        gradients = backpropagate([results[at] for at in of], seeds, inputs)
    graph = built(builder, [*forward.inputs, *seeds], gradients, [x.format for x in inputs])
    return graph, [gradient_name(x.name) for x in inputs]


def require_no_writes(graph: Graph, owner: str) -> None:
    if graph.writes or any(node.primitive.has_effect for node in graph.nodes):
        raise Declined(f"{owner} writes its inputs, so it has no gradient")


def chosen(
    owner: str, side: str, names: Sequence[str], tensors: Sequence[Node], wanted: Sequence[str] | None
) -> list[int]:
    """The positions of the tensors that are wanted by name, or else of all that are floats."""
    floats = [at for at, tensor in enumerate(tensors) if tensor.dtype in dtypes.FLOATS]
    if not floats:
        raise Declined(f"{owner} has no float {side} here, so it has no gradient")
    if not wanted:
        return floats
    positions = {names[at]: at for at in reversed(floats)}
    for name in wanted:
        if name not in positions:
            listed = cut(", ".join(names[at] for at in floats))
            raise InvalidSetting(f"{owner} has no float {side} {cut(name)!r}; it has {listed}")
    return [positions[name] for name in dict.fromkeys(wanted)]
