"""The backward graph of an op. It is a cell like any other, so it gets the same precision and layout."""

from __future__ import annotations

from typing import Any

from expanders.expansion.call import Call
from expanders.expansion.cell import Cell
from expanders.expansion.pipeline import as_results, expand_call
from expanders.ir import dtypes
from expanders.ir.graph import Graph
from expanders.ir.node import TensorType
from expanders.ir.primitives import Write
from expanders.ir.tensor import Tensor
from expanders.passes.gradient import backpropagate
from expanders.support.errors import Declined, ExpanderError


class _Backward(Cell):
    def __init__(self, forward: Call, float_outputs: list[int]) -> None:
        super().__init__(f"the gradient of {forward.cell.name}")
        self.forward = forward
        self.float_outputs = float_outputs

    def construct(self, *tensors: Tensor, **attrs: Any) -> list[Tensor]:
        count = len(self.forward.inputs)
        inputs, seeds = tensors[:count], tensors[count:]
        results = as_results(self.forward.cell, self.forward.cell.construct(*inputs, **attrs))
        floats = [tensor.source for tensor in inputs if tensor.dtype in dtypes.FLOATS]
        return backpropagate([results[position] for position in self.float_outputs], seeds, floats)


def lower_backward(call: Call) -> Graph:
    """Inputs: the op's, then a gradient for each float output. Outputs: one for each float input."""
    forward, name = expand_call(call), call.cell.name
    if any(isinstance(node.primitive, Write) for node in forward.nodes):
        raise Declined(f"{name} writes its inputs, so it has no gradient")
    float_inputs = [tensor for tensor in call.inputs if tensor.dtype in dtypes.FLOATS]
    seeds = {
        position: TensorType(node.shape, node.dtype, node.format)
        for position, node in enumerate(forward.outputs)
        if node.dtype in dtypes.FLOATS
    }
    if not (float_inputs and seeds):
        raise Declined(
            f"{name} has no float {'output' if float_inputs else 'input'} here, so it has no gradient"
        )
    inputs = [*call.inputs, *seeds.values()]
    try:
        return expand_call(
            Call(_Backward(call, list(seeds)), inputs, call.attrs, float_inputs, call.precision)
        )
    except ExpanderError as error:
        # The request has no entry for a gradient that this graph adds to the inputs.
        if error.subject and error.subject[0] == "input_desc" and error.subject[1] >= len(call.inputs):
            error.subject = None
        raise
