"""Reverse-mode differentiation of a trace."""

from __future__ import annotations

from collections.abc import Sequence

from expanders.ir import dtypes, shapes
from expanders.ir import primitives as p
from expanders.ir.tensor import Tensor
from expanders.ops.functions import equal, where
from expanders.support.errors import InvalidDefinition

# These give one operand a gradient of exactly 0 wherever the other was chosen.
_CHOOSERS = (p.Select, p.Maximum, p.Minimum)
# The rules of these cannot turn a gradient of 0 into NaN.
_HARMLESS = (*_CHOOSERS, p.Add, p.Sub, p.Neg, p.Cast)


def backpropagate(
    results: Sequence[Tensor], seeds: Sequence[Tensor], inputs: Sequence[Tensor]
) -> list[Tensor]:
    """The gradient of sum(result seed) with respect to each input."""
    forward = tuple(inputs[0].trace.nodes)
    varying = set(inputs)
    for node in forward:
        if node.dtype in dtypes.INEXACT and not varying.isdisjoint(node.operands):
            varying.add(node)
    gradients: dict[Tensor, Tensor] = {}
    masked: set[Tensor] = set()

    def accumulate(tensor: Tensor, gradient: Tensor) -> None:
        gradient = gradient.sum_to(tensor.shape).astype(tensor.dtype)
        if shapes.is_static(tensor.shape):
            gradient = gradient.reshape(tensor.shape)
        gradients[tensor] = gradients[tensor] + gradient if tensor in gradients else gradient

    for result, seed in zip(results, seeds):
        accumulate(result, seed)
    for node in reversed(forward):
        if node not in gradients or node not in varying:
            continue
        dnode = gradients.pop(node)
        for operand, gradient in _contributions(node, dnode):
            if gradient is None or operand not in varying:
                continue
            # A branch that was not chosen may hold NaN or infinity, which 0 times it would let through.
            if node in masked and _can_spoil(node):
                gradient = where(equal(dnode, 0), 0, gradient)
            if node in masked or (node.primitive in _CHOOSERS and node not in node.trace.derivatives):
                masked.add(operand)
            accumulate(operand, gradient)
    return [gradients[x] if x in gradients else x.full_like(0) for x in inputs]


def _contributions(node: Tensor, dnode: Tensor) -> list[tuple[Tensor, Tensor | None]]:
    if node in node.trace.derivatives:
        argument, derivative, _ = node.trace.derivatives[node]
        return [(argument, derivative(argument, node, dnode))]
    assert node.primitive is not None
    gradients = node.primitive.with_attrs(node.attrs).bprop(*node.operands, node, dnode)
    if isinstance(gradients, Tensor):
        gradients = (gradients,)
    if len(gradients) != len(node.operands):
        raise InvalidDefinition(f"the bprop of {node.op} must give {len(node.operands)} gradient(s)")
    return list(zip(node.operands, gradients))


def _can_spoil(node: Tensor) -> bool:
    assert node.primitive is not None
    if node in node.trace.derivatives:
        return node.trace.derivatives[node].elementwise
    scales = node.primitive is p.Mul and any(each.is_constant for each in node.operands)
    return (
        node.primitive.elementwise
        and node.primitive not in _HARMLESS
        and not scales
        and node.dtype in dtypes.FLOATS
    )
