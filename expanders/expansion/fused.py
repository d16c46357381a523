"""A fused op as one node of a graph, with any number of results."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from expanders.expansion import catalogue
from expanders.expansion.backward import differentiate
from expanders.expansion.call import Call, with_constants_as_attrs
from expanders.expansion.op import Op
from expanders.ir import dtypes, shapes
from expanders.ir.builder import Builder
from expanders.ir.graph import Graph, built
from expanders.ir.node import Attrs, Node, TensorType
from expanders.ir.primitive import Primitive, Undeclared
from expanders.ir.registry import vm_impl_registry
from expanders.ir.tensor import Tensor
from expanders.ir.whole import WholeOp
from expanders.support.errors import InvalidRequest, brief
from expanders.wire.request import Request, trailing_constants


class FusedOp(WholeOp):
    """A whole op that knows its call, from which its gradient is traced."""

    def __init__(self, call: Call, body: Graph, name: str = "") -> None:
        super().__init__(name or call.cell.name, body)
        self.call = call
        self.key += f" {call.attrs} {[(each.dtype, each.format) for each in call.inputs]}"

    def bprop(self, *arguments: Any) -> list[Tensor | None]:
        *operands, _, gradients = arguments
        gradients = gradients if isinstance(gradients, tuple) else (gradients,)
        of = [at for at, gradient in enumerate(gradients) if gradient is not None]
        wrt = [at for at, operand in enumerate(operands) if operand.dtype in dtypes.FLOATS]
        name = f"the gradient of {self.name} {of}"
        backward = FusedOp(self.call, differentiate(self.call, self.body, of, wrt), name)
        found = dict(zip(wrt, backward.node([*operands, *[gradients[at] for at in of]], {}).results))
        return [found.get(at) for at in range(len(operands))]


def stays_whole(call: Call, listed: frozenset[str]) -> bool:
    """A target that lists Tanh or Conv2D means the primitive, and a node cannot switch an output off."""
    name, attrs = call.cell.name, call.cell.signature.attrs.values()
    if name not in listed or not isinstance(Primitive.named(name), Undeclared):
        return False
    return all(call.attrs[attr.name] == attr.default for attr in attrs if attr.annotation.envelope_only)


def attrs_on_wire(call: Call, request: Request) -> Attrs:
    """Each attr that has a value, so that a back end need not know the defaults."""
    signature = call.cell.signature
    given = with_constants_as_attrs(signature, request).attrs
    attrs = {}
    for name, attr in signature.attrs.items():
        # The op's None for every axis is an empty list on the wire.
        is_all_axes = call.attrs[name] is None and bool(attr.values_in(given))
        attrs[name] = () if is_all_axes and attr.annotation.holds_axes else call.attrs[name]
    attrs.update({name: given.get(name) for derived in signature.derived.values() for name in derived.attrs})
    return {name: value for name, value in attrs.items() if value is not None}


def whole(call: Call, body: Graph, request: Request) -> Graph:
    """The graph whose one node is the call."""
    with Builder() as builder:
        node = FusedOp(call, body).node(body.inputs, attrs_on_wire(call, request))
    return built(builder, body.inputs, node.results, body.output_formats)


def op_of(node: Node) -> Op | None:
    """The fused op that a loaded node names, if it is one."""
    if not isinstance(node.primitive, Undeclared):
        return None
    cell = catalogue.find(node.op.lower())
    # A user may have registered a function for a primitive of their own, before we had an op of that name.
    is_users_primitive = vm_impl_registry.get_override(node.op) is not None
    return None if cell and is_users_primitive and catalogue.is_builtin(cell) else cell


def request_of(node: Node, cell: Op, input_shapes: Sequence[shapes.Shape], process: str) -> Request:
    """A loaded node as the request that it amounts to, its operands having these shapes."""
    attrs: Attrs = {}
    for name, value in node.notes.items():
        if attrs.setdefault(name.lower(), value) != value:
            raise InvalidRequest(
                f"{name} must have one value, got {brief(attrs[name.lower()])} and {brief(value)}"
            )
    return Request(
        node.op,
        process,
        len(node.results) == len(cell.signature.outputs),
        [TensorType(shape, each.dtype, each.format) for shape, each in zip(input_shapes, node.operands)],
        [result.type for result in node.results],
        attrs,
        trailing_constants([each.value if each.is_constant else None for each in node.operands]),
    )
