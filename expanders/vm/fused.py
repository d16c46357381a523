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
from expanders.targets.target import Target
from expanders.vm import reference, storage

_REFUSES_NOTHING = Target("the interpreter", ())


class FusedStep:
    """The node bound to operands of these shapes. Its op's expansion knows the results' shapes."""

    def __init__(self, node: Node, cell: Op, operand_shapes: Sequence[Shape], process: str) -> None:
        request = fused.request_of(node, cell, operand_shapes, process)
        self.call: Call
        self.call, body = graph_of_request(cell, request, None, _REFUSES_NOTHING, pipeline.expand_call)
        self.shapes = [stored(output.shape) for output in body.outputs]
        self.written = [position for position, each in enumerate(body.inputs) if each in body.writes]
        self.only_moves_data = all(each.primitive.only_moves_data for each in body.nodes)

    def __call__(self, *operands: Array) -> Outcome:
        """A result without a meaning is NaN, so that whatever uses it shows."""
        outputs, writes = reference.evaluate(self.call, storage.logical_inputs(self.call, operands))
        return Outcome(
            [
                np.full(shape, np.nan) if value is None else storage.stored(value, shape, "a result")
                for value, shape in zip(outputs, self.shapes)
            ],
            {position: storage.stored(value, operands[position].shape) for position, value in writes.items()},
        )
