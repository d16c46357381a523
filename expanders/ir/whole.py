"""WholeOp: a fused op as one node."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

from expanders.ir.graph import Graph
from expanders.ir.node import Attrs
from expanders.ir.primitive import Primitive, add_results
from expanders.ir.tensor import Tensor


class WholeOp(Primitive):
    """Its `body` is the graph that it expands to, to which it gives way where a target will not take it."""

    writes_inputs = False

    def __init__(self, name: str, body: Graph) -> None:
        super().__init__(name)
        self.body = body
        self.has_effect = self.writes_inputs = bool(body.writes)
        self.is_repeatable = not body.writes and all(node.primitive.is_repeatable for node in body.nodes)
        self.key = f"fused {name} {[(each.dtype, each.format) for each in body.output_types]}"

    def node(self, operands: Sequence[Tensor], attrs: Attrs) -> Tensor:
        first, *others = self.body.output_types
        node = self.emit(tuple(operands), attrs, (first.shape, first.dtype, first.format))
        if not node.further_results:
            add_results(node, others)
        return node

    def is_taken(self, node: Tensor, target: Any) -> bool:
        return self.name in target.listed and target.objection(node) is None

    def body_for(self, target: Any, precision: str | None) -> Graph:
        """The graph that is to stand for it on a target that does not take it."""
        return self.body

    def body_to_fold(self) -> Graph | None:
        return self.body

    def left_in(self) -> WholeOp:
        """The op of a node that stays although the target does not take it."""
        twin = copy.copy(self)
        twin.is_opaque = True
        return twin
