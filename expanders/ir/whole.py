"""WholeOp: a fused op as one node."""

from __future__ import annotations

from collections.abc import Sequence

from expanders.ir.graph import Graph
from expanders.ir.node import Attrs
from expanders.ir.primitive import Primitive, add_results
from expanders.ir.tensor import Tensor


class WholeOp(Primitive):
    """Its `body` is the graph that it expands to, to which it gives way where a target will not take it."""

    def __init__(self, name: str, body: Graph) -> None:
        super().__init__(name)
        self.body = body
        self.has_effect = bool(body.writes)
        self.is_repeatable = not body.writes and all(node.primitive.is_repeatable for node in body.nodes)
        self.key = f"fused {name} {[(each.dtype, each.format) for each in body.output_types]}"

    def node(self, operands: Sequence[Tensor], attrs: Attrs) -> Tensor:
        first, *others = self.body.output_types
        node = self.emit(tuple(operands), attrs, (first.shape, first.dtype, first.format))
        if not node.further_results:
            add_results(node, others)
        return node
