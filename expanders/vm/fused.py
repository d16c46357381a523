"""A fused node in the interpreter, where it runs as its op's definition."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from expanders.expansion import fused, pipeline
from expanders.expansion.call import Call
from expanders.expansion.op import Op
from expanders.expansion.requests import graph_of_request
from expanders.ir.arrays import Array, Outcome
from expanders.ir.node import Node
from expanders.ir.shapes import Shape, stored
from expanders.passes import fractal_nz
from expanders.targets.target import Target
from expanders.vm import reference, sampling

_REFUSES_NOTHING = Target("the interpreter", ())


class FusedStep:
    """The node bound to operands of these shapes. Its op's expansion knows the results' shapes."""

    def __init__(self, node: Node, cell: Op, operand_shapes: Sequence[Shape], process: str) -> None:
        request = fused.request_of(node, cell, operand_shapes, process)
        self.call: Call
        self.call, body = graph_of_request(cell, request, None, _REFUSES_NOTHING, pipeline.expand_call)
        self.shapes = [stored(output.shape) for output in body.outputs]
        self.written = [position for position, each in enumerate(body.inputs) if each in body.writes]

    def __call__(self, *operands: Array) -> Outcome:
        logical = [
            _from_blocks(array) if fractal_nz.is_blocked(tensor) else array.reshape(tensor.shape)
            for array, tensor in zip(operands, self.call.inputs)
        ]
        outputs, writes = reference.evaluate(self.call, logical)
        return Outcome(
            list(map(_stored, outputs, self.shapes)),
            {position: _stored(value, operands[position].shape) for position, value in writes.items()},
        )


def _from_blocks(array: Array) -> Array:
    return np.moveaxis(array, -4, -2).reshape(fractal_nz.logical_shape(array.shape))


def _stored(value: Array | None, shape: Shape) -> Array:
    """A result without a meaning is NaN, so that whatever uses it shows."""
    if value is None:
        return np.full(shape, np.nan)
    is_blocked = fractal_nz.fits_blocks(value.shape) and fractal_nz.blocked_shape(value.shape) == shape
    return sampling.to_blocks(value) if is_blocked else value
