"""A step repeated along an axis: unrolled where its length is fixed, and else as a Loop or a Scan."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count
from typing import Any, Callable

from expanders import primitives as p
from expanders.ir import sizes
from expanders.ir.builder import Builder, current
from expanders.ir.graph import MAX_NODES, Graph, built, too_many_nodes
from expanders.ir.node import TensorType
from expanders.ir.primitive import Primitive, add_results
from expanders.ir.rewrite import inline, keep, rewrite
from expanders.ir.tensor import Tensor
from expanders.ir.whole import WholeOp
from expanders.onnx.nodes import Frame, OnnxOp, onnx_op
from expanders.onnx.steps import array, shaped, standard
from expanders.ops import concat
from expanders.support.errors import Declined

# From the states and an element of each sequence, to the new states and an element of each result.
Step = Callable[[list[Tensor], list[Tensor]], tuple[Sequence[Tensor], Sequence[Tensor]]]

# A fixed length past this is unrolled only for a target that has no loop.
_LONGEST_UNROLLED = 1024
_serial = count()


def scan(
    step: Step, states: Sequence[Tensor], sequences: Sequence[Tensor]
) -> tuple[list[Tensor], list[Tensor]]:
    """The last states, and the step's other results stacked. Sequences run along their first axis.

    The step may read any tensor from outside, and must keep the types of the states.
    """
    length = sequences[0].shape[0]
    sequences = [shaped(each, length, *each.shape[1:]) for each in sequences]
    if type(length) is int and 0 < length <= _LONGEST_UNROLLED:
        return _unrolled(step, states, sequences)
    body, captured = _traced(step, states, sequences)
    results = list(_Repeated(body, len(states), sequences).node([*states, *sequences, *captured], {}).results)
    return results[: len(states)], results[len(states) :]


def _unrolled(
    step: Step, states: Sequence[Tensor], sequences: Sequence[Tensor]
) -> tuple[list[Tensor], list[Tensor]]:
    length, rows, first = sequences[0].shape[0], [], len(current().nodes)
    for at in range(length):
        states, row = step(list(states), [each[at] for each in sequences])
        rows.append([each[None] for each in row])
        if at == 1 and (len(current().nodes) - first) * length > 2 * MAX_NODES:
            raise too_many_nodes()
    return list(states), [concat(column) for column in zip(*rows)]


def _alike(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [Tensor(each.shape, each.dtype) for each in tensors]


def _traced(step: Step, states: Sequence[Tensor], sequences: Sequence[Tensor]) -> tuple[Graph, list[Tensor]]:
    """The step as a graph, and the tensors from outside that are its last inputs."""
    outer, before = current(), _alike(states)
    elements = [Tensor(each.shape[1:], each.dtype) for each in sequences]
    with Builder(outer.float_dtype, outer.process, outer.sees_storage) as builder:
        builder.variables = outer.variables
        after, row = step(before, elements)
        outputs = [*[shaped(new, *old.shape) for new, old in zip(after, states)], *row]
    own = {*before, *elements, *[result for node in builder.nodes for result in node.results]}
    used = [*[each for node in builder.nodes for each in node.operands], *outputs]
    captured = list(dict.fromkeys(each for each in used if each not in own and not each.is_constant))
    graph = built(builder, [*before, *elements, *captured], outputs)
    return rewrite(graph, keep, _alike(graph.inputs)), captured


class _Repeated(WholeOp):
    """Its operands are the states, the sequences, and what the step reads from outside."""

    def __init__(self, step: Graph, states: int, sequences: Sequence[Tensor]) -> None:
        Primitive.__init__(self, "Scan")
        self.key = f"scan {next(_serial)}"
        self.step, self.states, self.length = step, states, sequences[0].shape[0]
        self.captures = len(step.inputs) - states - len(sequences)
        self.results = [
            TensorType(y.shape if at < states else (self.length, *y.shape), y.dtype)
            for at, y in enumerate(step.outputs)
        ]

    def node(self, operands: Sequence[Tensor], attrs: Any) -> Tensor:
        first, *others = self.results
        node = self.emit(tuple(operands), attrs, (first.shape, first.dtype, first.format))
        add_results(node, others)
        return node

    def is_taken(self, node: Tensor, target: Any) -> bool:
        return False

    def body_to_fold(self) -> None:
        return None

    def bprop(self, *arguments: Any) -> Any:
        if isinstance(self.length, sizes.Size):
            raise sizes.UnknownSize(self.length, "the gradient of a recurrence")
        raise Declined(f"a recurrence has a gradient only for 1 to {_LONGEST_UNROLLED} steps")

    def body_for(self, target: Any, precision: str | None) -> Graph:
        inner, last = self.step.inputs, len(self.step.inputs) - self.captures
        states, captured = _alike(inner[: self.states]), _alike(inner[last:])
        sequences = [Tensor((self.length, *each.shape), each.dtype) for each in inner[self.states : last]]
        has = target.primitives if target.opset is not None and target.opset >= 9 else ()
        with Builder() as builder:
            if sizes.same(self.length, 0):
                empty = [
                    p.Fill(shape=y.shape, value=0, dst_type=y.dtype) for y in self.results[self.states :]
                ]
                results = [*states, *empty]
            elif "Loop" in has and (type(self.length) is int or "Shape" in has or "Scan" not in has):
                # Unlike Scan, it can run no step at all.
                # Its condition may be left out only where a state follows.
                goes_on = None if states else array(True, "bool")
                op, inputs = "Loop", [array(self.length, "int64"), goes_on, *states]
                results = self._kept(
                    op, inputs, {}, self._indexed(sequences), [*sequences, *captured], target
                )
                if isinstance(self.length, sizes.Size):
                    # With no step, a runtime has nothing to learn the stacked results' other sizes from.
                    stacked = results[self.states :]
                    results[self.states :] = [
                        standard("Reshape", y, shape=y.shape, allowzero=1) for y in stacked
                    ]
            elif "Scan" in has:
                attrs = {"num_scan_inputs": len(sequences)}
                results = self._kept("Scan", [*states, *sequences], attrs, self.step, captured, target)
            elif isinstance(self.length, sizes.Size):
                raise sizes.UnknownSize(self.length, "with no Loop or Scan, unrolling it")
            else:
                ends, stacked = _unrolled(lambda *given: self._apply(*given, captured), states, sequences)
                results = [*ends, *stacked]
        return built(builder, [*states, *sequences, *captured], results)

    def _apply(self, *operands: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        results = inline(self.step, [each for group in operands for each in group])[0]
        return results[: self.states], results[self.states :]

    def _indexed(self, sequences: Sequence[Tensor]) -> Graph:
        """The body of a Loop, which takes the elements of the sequences by the count of its turns."""
        turn, goes_on, whole = Tensor((), "int64"), Tensor((), "bool"), _alike(sequences)
        inner = _alike(self.step.inputs)
        states, captured = inner[: self.states], inner[len(inner) - self.captures :]
        with Builder() as builder:
            elements = [p.Gather(each, turn.reshape((1,)), axis=0).reshape(each.shape[1:]) for each in whole]
            after, row = self._apply(states, elements, captured)
        return built(builder, [turn, goes_on, *states, *whole, *captured], [goes_on, *after, *row])

    def _kept(
        self,
        op_type: str,
        inputs: Sequence[Tensor | None],
        attrs: dict[str, int],
        body: Graph,
        captured: Sequence[Tensor],
        target: Any,
    ) -> list[Tensor]:
        given = [each for each in inputs if each is not None]
        use = onnx_op(op_type, inputs, attrs, len(self.results)).use
        use = use._replace(operator=use.operator._replace(opset=target.opset), values=[None] * len(given))
        op = OnnxOp(use, None, [body], [Frame("body")], len(captured))
        op.results = self.results
        return list(op.at_opset(given, target.opset, captured).results)
