"""Reverse-mode differentiation of the graph being built."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from expanders import primitives as p
from expanders.ir import dtypes, shapes, sizes
from expanders.ir.builder import current
from expanders.ir.tensor import Tensor
from expanders.primitives.slicing import pad_axis
from expanders.support.errors import ExpanderError, InvalidDefinition

# These give one operand a gradient of exactly 0 wherever the other was chosen.
_CHOOSERS = (p.Select, p.Maximum, p.Minimum)
# The rules of these cannot turn a gradient of 0 into NaN.
_HARMLESS = (*_CHOOSERS, p.Add, p.Sub, p.Neg, p.Cast)


def backpropagate(
    results: Sequence[Tensor], seeds: Sequence[Tensor], inputs: Sequence[Tensor]
) -> list[Tensor]:
    """The gradient of sum(result seed) with respect to each input.

    The bprop of a node with several results gets them, and their gradients or None, as two tuples.
    """
    builder = current()
    forward, stated = tuple(builder.nodes), builder.derivatives
    varying = set(inputs)
    for node in forward:
        if not varying.isdisjoint(stated[node][0] if node in stated else node.operands):
            varying.update(result for result in node.results if result.dtype in dtypes.INEXACT)
    gradients: dict[Tensor, Tensor] = {}
    masked: set[Tensor] = set()
    parts = _parts_among([node for node in forward if node not in stated])
    # A tensor -> the gradients of its parts, which wait to be joined.
    waiting: dict[Tensor, list[tuple[_Part, Tensor]]] = {}

    def accumulate(tensor: Tensor, gradient: Tensor) -> None:
        if not shapes.same(gradient.shape, tensor.shape):
            gradient = _widened(gradient).sum_to(tensor.shape)
        gradient = gradient.astype(tensor.dtype)
        if shapes.is_static(tensor.shape):
            gradient = gradient.reshape(tensor.shape)
        gradients[tensor] = gradients[tensor] + gradient if tensor in gradients else gradient

    def step_back(node: Tensor) -> None:
        dresults: list[Any] = [gradients.pop(result, None) for result in node.results]
        if node in parts:
            waiting.setdefault(node.operands[0], []).append((parts[node], dresults[0]))
            if node in masked:
                masked.add(node.operands[0])
            return
        for operand, gradient in _contributions(node, dresults):
            if gradient is None or operand not in varying:
                continue
            # A branch that was not chosen may hold NaN or infinity, which 0 times it would let through.
            if node in masked and _can_spoil(node):
                gradient = p.Select(p.Equal(dresults[0], 0), 0, gradient)
            if node in masked or (node.primitive in _CHOOSERS and node not in stated):
                masked.add(operand)
            accumulate(operand, gradient)

    def join(tensors: Sequence[Tensor]) -> None:
        for tensor in tensors:
            if tensor in waiting:
                accumulate(tensor, _joined(waiting.pop(tensor), tensor))

    for result, seed in zip(results, seeds):
        accumulate(result, seed)
    for node in reversed(forward):
        if any((result in gradients or result in waiting) and result in varying for result in node.results):
            first_new = len(builder.nodes)
            try:
                join(node.results)
                step_back(node)
            except ExpanderError as error:
                error.origin = error.origin or node.origin
                raise
            for new in builder.nodes[first_new:] if node.origin else ():
                new.origin = node.origin
    join(inputs)
    return [gradients[x] if x in gradients else x.full_like(0) for x in inputs]


class _Part(NamedTuple):
    """What a slice takes of the one axis that it cuts."""

    axis: int
    start: int
    stop: int


def _parts_among(nodes: Sequence[Tensor]) -> dict[Tensor, _Part]:
    """The slices that cut a tensor into three or more separate parts.

    To pad each one's gradient to the whole, and add them up, would be quadratic in their number.
    """
    by_tensor: dict[Tensor, dict[Tensor, _Part]] = {}
    for node in nodes:
        if node.primitive is p.StridedSlice and set(node.attrs["strides"]) == {1}:
            whole = node.operands[0].shape
            cut = [axis for axis, size in enumerate(whole) if not sizes.same(size, node.shape[axis])]
            numbers = (
                (whole[cut[0]], node.attrs["begin"][cut[0]], node.shape[cut[0]]) if len(cut) == 1 else ()
            )
            if numbers and all(map(sizes.is_known, numbers)):
                size, start, length = numbers
                start = max(start + size, 0) if start < 0 else start
                by_tensor.setdefault(node.operands[0], {})[node] = _Part(cut[0], start, start + length)
    found: dict[Tensor, _Part] = {}
    for parts in (each for each in by_tensor.values() if len(each) > 2):
        ordered = sorted(parts.values())
        if all(a.axis == b.axis and a.stop <= b.start for a, b in zip(ordered, ordered[1:])):
            found.update(parts)
    return found


def _joined(gradients: Sequence[tuple[_Part, Tensor]], whole: Tensor) -> Tensor:
    """The parts' gradients side by side, with zeros where no part has one."""
    ordered = sorted(gradients, key=lambda pair: pair[0].start)
    axis = ordered[0][0].axis
    starts = [0, *[part.start for part, _ in ordered[1:]]]
    stops = [*starts[1:], whole.shape[axis]]
    padded = [
        pad_axis(gradient, axis, part.start - start, stop - part.stop)
        for (part, gradient), start, stop in zip(ordered, starts, stops)
    ]
    return p.Concat(*padded, axis=axis)


def _widened(tensor: Tensor) -> Tensor:
    return tensor.floating() if tensor.dtype in dtypes.HALVES else tensor


def _contributions(node: Tensor, dresults: list[Any]) -> list[tuple[Tensor, Tensor | None]]:
    primitive, stated = node.primitive, current().derivatives.get(node)
    arguments, rule = stated[:2] if stated else (node.operands, primitive.with_attrs(node.attrs).bprop)
    if node.further_results:
        gradients = rule(*arguments, node.results, tuple(dresults))
    elif primitive.is_builtin and primitive.rounds and primitive is not p.Cast and not stated:
        # A rule of several steps would round at each of them.
        gradients = rule(*map(_widened, (*arguments, node, *dresults)))
    else:
        gradients = rule(*arguments, node, *dresults)
    if gradients is None or isinstance(gradients, Tensor):
        gradients = (gradients,)
    if len(gradients) != len(arguments):
        raise InvalidDefinition(f"the bprop of {node.op} must give {len(arguments)} gradient(s)")
    return list(zip(arguments, gradients))


def _can_spoil(node: Tensor) -> bool:
    if stated := current().derivatives.get(node):
        return stated[2]
    scales = node.primitive is p.Mul and any(each.is_constant for each in node.operands)
    return (
        node.primitive.elementwise
        and node.primitive not in _HARMLESS
        and not scales
        and node.dtype in dtypes.FLOATS
    )
