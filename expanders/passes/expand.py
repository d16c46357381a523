"""Each fused node that a target does not take gives way to its body, at any depth of nesting."""

from __future__ import annotations

from collections.abc import Sequence

from expanders.ir.graph import Graph
from expanders.ir.rewrite import inline, rewrite
from expanders.ir.tensor import Tensor
from expanders.ir.whole import WholeOp
from expanders.passes.legality import OnRefusal, TargetLike
from expanders.support.errors import Declined


def expand(
    graph: Graph, target: TargetLike, precision: str | None, on_refusal: OnRefusal | None = None
) -> Graph:
    """A node with no body raises, unless `on_refusal` is given: that is told of it, and the node is kept."""

    def must_go(node: Tensor) -> bool:
        # Whoever made a node that writes its inputs has seen to the order of the writes, and keeps it.
        op = node.primitive
        return isinstance(op, WholeOp) and not op.writes_inputs and not op.is_taken(node, target)

    def nested(node: Tensor, operands: tuple[Tensor, ...]) -> Sequence[Tensor] | None:
        return (
            inline(node.primitive.body_for(target, precision), operands, nested)[0] if must_go(node) else None
        )

    def rule(node: Tensor, operands: tuple[Tensor, ...]) -> Sequence[Tensor] | None:
        try:
            return nested(node, operands)
        except Declined as error:
            if on_refusal is None:
                raise
            on_refusal(node, error)
            results: Sequence[Tensor] = node.primitive.left_in().copy(node, operands).results
            return results

    return rewrite(graph, rule) if any(map(must_go, graph.nodes)) else graph
