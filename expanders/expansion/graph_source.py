"""A composite graph as a source: its nodes checked, its fused ops bound, and its writes put in order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from expanders.expansion import catalogue, fused, tracing
from expanders.expansion.backward import backward_of_graph, require_no_writes
from expanders.expansion.call import forced_precision
from expanders.expansion.driver import Source, run_passes
from expanders.expansion.fused import FusedOp
from expanders.expansion.op import Op
from expanders.expansion.options import Options
from expanders.expansion.request_source import graph_of_request, name_in_request
from expanders.ir.builder import current
from expanders.ir.graph import Graph, reachable
from expanders.ir.primitive import Undeclared
from expanders.ir.registry import vm_impl_registry
from expanders.ir.rewrite import inline, rewrite
from expanders.ir.tensor import Tensor
from expanders.passes.conform import as_declared, checked, in_primitives
from expanders.passes.finalize import defer_writes, drop_scalar_reshapes
from expanders.passes.precision import narrow_products
from expanders.primitives.writes import WRITES
from expanders.support.errors import Declined, ExpanderError
from expanders.targets.target import Target
from expanders.wire.graph import CompositeGraph


class GraphSource(Source):
    def __init__(self, graph: CompositeGraph) -> None:
        self.graph = graph
        self.output_names = [output.name for output in graph.outputs]
        # The origins of the nodes that write an input, and must not stay whole.
        self.expanded_writers: set[object] = set()

    def fused(self, options: Options) -> Graph:
        """A fused node that the target lacks gives way at once, since later nodes see what it writes."""
        source, target = self.graph, options.target
        graph: Graph = source
        formats = [each.format for each in source.outputs]
        if options.backward:
            forward = _Expander(source, source.process, options.precision, target, keeps_all=True).run()
            require_no_writes(forward, "the graph")
            taken = {result.name for node in (*source.inputs, *source.nodes) for result in node.results}
            forward.output_formats = formats
            graph, self.output_names = backward_of_graph(
                forward, [y.name for y in source.outputs], options, taken
            )
            formats = list(graph.output_formats or ())
        graph = _Expander(graph, source.process, options.precision, target, self.expanded_writers).run()
        if options.backward:
            graph = narrow_products(graph)
        graph.output_formats = formats
        return drop_scalar_reshapes(defer_writes(graph, target))


def expand_graph(graph: CompositeGraph, options: Options) -> tuple[CompositeGraph, list[str]]:
    """The result, and the names of its outputs."""
    source, options = GraphSource(graph), options.on(graph.process)
    reply = run_passes(source, options)
    while late := _read_afterwards(reply) - source.expanded_writers:
        source.expanded_writers |= late
        reply = run_passes(source, options)
    for output, name in zip(reply.outputs, source.output_names):
        output.name = name
    return CompositeGraph(reply, graph.op, graph.process, graph.header), source.output_names


def _read_afterwards(graph: Graph) -> set[object]:
    """The whole ops whose written input a later node reads, as where a copy of the old value is dropped."""
    writers: dict[Tensor, object] = {}
    late: set[object] = set()
    for node in graph.nodes:
        if writers:
            late.update(writers[each] for each in node.operands if each in writers)
        if isinstance(node.primitive, FusedOp) and node.primitive.writes_inputs:
            body = node.primitive.body
            writers.update(
                (x, node.origin) for x, formal in zip(node.operands, body.inputs) if formal in body.writes
            )
    return late


class _Expander:
    """The rule for a composite graph's nodes.

    Later nodes see what a fused node has written. As in a reply, they do not see what a primitive has,
    unless they write the same input again.
    """

    def __init__(
        self,
        graph: Graph,
        process: str,
        precision: str | None,
        target: Target,
        expanded_writers: Collection[object] = (),
        keeps_all: bool = False,
    ) -> None:
        self._expanded_writers = expanded_writers
        self._graph, self._process, self._precision, self._target = graph, process, precision, target
        self._keeps_all = keeps_all
        self._visible: dict[Tensor, Tensor] = {}
        self._latest: dict[Tensor, Tensor] = {}
        self._uses_left = Counter([*graph.outputs, *[x for node in graph.nodes for x in node.operands]])
        self._live = reachable(graph.nodes, graph.outputs)

    def run(self) -> Graph:
        graph = rewrite(self._graph, self)
        # An output that is a written input has that input's last value.
        graph.outputs = list(map(self._visible.get, self._graph.outputs, graph.outputs))
        return graph

    def __call__(self, node: Tensor, operands: tuple[Tensor, ...]) -> Tensor | Sequence[Tensor]:
        self._uses_left.subtract(node.operands)
        if isinstance(node.primitive, FusedOp):
            is_kept = node.op == node.primitive.call.cell.name and fused.stays_whole(
                node.primitive.call, self._target.listed
            )
            return self._apply(node, node.primitive, operands, node.attrs if is_kept else None)
        if cell := fused.op_of(node) or self._users_op(node):
            return self._fused(node, cell, operands)
        if isinstance(node.primitive, Undeclared) and not vm_impl_registry.get_override(node.op):
            catalogue.require(node.op)
        read = self._read(node, operands)
        if node.primitive not in WRITES:
            return checked(node, read, forced_precision(self._precision, self._target, [node]))
        write = checked(node, [operands[0], *read[1:]])
        self._latest[operands[0]] = in_primitives(read[1]).broadcast_to(operands[0].shape)
        current().writes.pop(operands[0], None)
        return write

    def _users_op(self, node: Tensor) -> Op | None:
        """A plugin's op stands over a built-in primitive of its name that the target lacks."""
        if not (node.primitive.is_builtin and node.origin) or self._target.has(node.primitive):
            return None
        return catalogue.from_user(node.op.lower())

    def _read(self, node: Tensor, operands: Sequence[Tensor]) -> list[Tensor]:
        # An operand that has merely come out equal to an input is a value, not the variable.
        return [self._visible.get(old, new) for old, new in zip(node.operands, operands)]

    def _fused(self, node: Tensor, cell: Op, operands: Sequence[Tensor]) -> Sequence[Tensor]:
        request = fused.request_of(node, cell, [each.shape for each in operands], self._process)
        try:
            call, body = graph_of_request(cell, request, self._precision, self._target, tracing.expand_call)
        except ExpanderError as error:
            name_in_request(error, cell, request)
            raise
        is_kept = self._keeps_all or fused.stays_whole(call, self._target.listed)
        attrs = fused.attrs_on_wire(call, request) if is_kept else None
        tensors = [in_primitives(each) for each in operands[: len(call.inputs)]]
        results = self._apply(node, FusedOp(call, body), tensors, attrs)
        return list(map(as_declared, results, node.results))

    def _apply(
        self, node: Tensor, op: FusedOp, operands: Sequence[Tensor], attrs_if_kept: dict[str, Any] | None
    ) -> Sequence[Tensor]:
        body = op.body
        if any(each.primitive in WRITES for each in body.nodes):
            body = defer_writes(body)
        written = [node.operands[at] for at, each in enumerate(body.inputs) if each in body.writes]
        if not all(each.is_input for each in written) or len(set(written)) < len(written):
            raise Declined("each tensor that it writes must be an input of the graph, and another one")
        variables = set(written)
        read = [
            self._latest.get(old, new) if old in variables else self._visible.get(old, new)
            for old, new in zip(node.operands, operands)
        ]
        # A back end is told nothing of the order of writes, so a writer stays whole only where none matters.
        is_last_word = (
            node in self._live
            and node.origin not in self._expanded_writers
            and not any(self._uses_left[x] or x in self._latest for x in written)
        )
        if attrs_if_kept is not None and (self._keeps_all or not written or is_last_word):
            return op.node(read, attrs_if_kept).results
        results, writes = inline(body, read)
        for position, value in writes.items():
            variable = node.operands[position]
            current().writes[variable] = self._visible[variable] = self._latest[variable] = value
        return results
