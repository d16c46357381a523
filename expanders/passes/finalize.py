"""What makes a graph a reply: writes become nodes that reach an output, and outputs are distinct."""

from __future__ import annotations

from expanders import primitives as p
from expanders.ir.builder import Builder, current
from expanders.ir.graph import Graph, reachable
from expanders.ir.node import Attrs
from expanders.ir.primitive import Primitive
from expanders.ir.rewrite import rewrite
from expanders.ir.shapes import UNKNOWN, UNKNOWN_RANK
from expanders.ir.tensor import Tensor
from expanders.passes.legality import Blocked, TargetLike
from expanders.primitives.writes import WRITES


def finalize(graph: Graph, target: TargetLike, chains_writes: bool = False) -> Graph:
    """It takes the graph over, and may change the formats of its output nodes."""
    formats, outputs = graph.output_formats, graph.outputs
    # A back end never writes an output that is an input, or that is listed a second time.
    if graph.writes or len({each for each in outputs if each.primitive}) < len(outputs):
        with Builder() as builder:
            outputs, taken = _with_writes(graph, target, chains_writes), set()
            for position, output in enumerate(outputs):
                if output.primitive is None or output in taken:
                    outputs[position] = _copy(output, target)
                taken.add(output)
        for node in builder.nodes:
            if node.primitive in WRITES and (objection := target.objection(node)) and objection.error:
                raise objection.error
        graph = Graph(graph.inputs, [*graph.nodes, *builder.nodes], outputs)
    for output, format in zip(outputs, formats or ()):
        output.format = format
    return graph


def _with_writes(graph: Graph, target: TargetLike, chain_all: bool) -> list[Tensor]:
    outputs = list(graph.outputs)
    if not target.writes_inputs:
        return outputs + [graph.writes[each] for each in graph.inputs if each in graph.writes]
    can_assign = target.has(p.Assign) and not (chain_all and target.has(p.InplaceAssign))
    assigned: dict[int, Tensor] = {}
    for variable, value in graph.writes.items():
        free = [at for at, result in enumerate(graph.outputs) if result is value and at not in assigned]
        if free and can_assign:
            assigned[free[0]] = variable
        elif target.has(p.InplaceAssign):
            outputs[0] = p.InplaceAssign.emit((variable, value, outputs[0]), {"fake_output": True})
        else:
            reason = f"target {target.name} cannot write an input whose new value is not an output"
            raise Blocked(reason, p.InplaceAssign.name, [[p.InplaceAssign.name]])
    for position, variable in assigned.items():
        outputs[position] = p.Assign.emit((variable, outputs[position]))
    return outputs


def _copy(tensor: Tensor, target: TargetLike) -> Tensor:
    shape = {"shape": tensor.shape}
    ways: list[tuple[Primitive, Attrs]] = [
        (p.Reshape, shape),
        (p.BroadcastTo, shape),
        (p.Cast, {"dst_type": tensor.dtype}),
    ]
    if tensor.shape == UNKNOWN_RANK or tensor.shape.count(UNKNOWN) > 1:
        del ways[:2]
    elif UNKNOWN in tensor.shape:
        del ways[1]
    elif tensor.is_constant:
        ways[:2] = ways[1::-1]
    for primitive, attrs in ways:
        copy = Tensor(*primitive.infer((tensor,), attrs), primitive, (tensor,), attrs)
        if not target.objection(copy):
            current().nodes.append(copy)
            return copy
    remedies = [[primitive.name] for primitive, _ in ways if not target.has(primitive)]
    raise Blocked(f"target {target.name} cannot copy an output", ways[0][0].name, remedies)


def defer_writes(graph: Graph, target: TargetLike | None = None) -> Graph:
    """Hands to `finalize` each write node that would be lost as it stands, and drops those undone."""
    while writers := [node for node in graph.nodes if node.primitive in WRITES]:
        last = {node.operands[0]: node for node in writers if node.operands[0] not in graph.writes}
        live = reachable(graph.nodes, [*graph.outputs, *graph.writes.values()])
        final = set(last.values())
        staying = {node for node in final if node in live and target and target.has(node.primitive)}
        if len(staying) == len(writers):
            break

        def rule(
            node: Tensor,
            operands: tuple[Tensor, ...],
            final: set[Tensor] = final,
            staying: set[Tensor] = staying,
        ) -> Tensor | None:
            if node.primitive not in WRITES or node in staying:
                return None
            variable, value = operands[0], operands[1].broadcast_to(operands[0].shape)
            if node in final:
                current().writes[variable] = value
            return value if node.primitive is p.Assign else operands[2]

        graph = rewrite(graph, rule)
    return graph


def drop_scalar_reshapes(graph: Graph) -> Graph:
    """A scalar is [1] on the wire, so a Reshape between the two does nothing there."""
    idle = {node for node in graph.nodes if node.primitive is p.Reshape and node.shape in ((), (1,))}
    idle = {node for node in idle if node.operands[0].shape in ((), (1,))}
    return rewrite(graph, lambda node, operands: operands[0] if node in idle else None) if idle else graph
