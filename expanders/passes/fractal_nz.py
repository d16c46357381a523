"""FRACTAL_NZ: a graph over logical [..., M, N] rewritten to work on [..., N/16, M/16, 16, 16].

Elementwise steps, reductions and slices of one row or column move onto the blocks, and a vector that they
broadcast is reshaped to match. Any other step gets its operands transposed back.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from expanders import primitives as p
from expanders.ir import shapes, sizes, slices
from expanders.ir.builder import Builder
from expanders.ir.formats import BLOCK, FRACTAL_NZ
from expanders.ir.graph import Graph, built, postponed
from expanders.ir.node import TensorType
from expanders.ir.rewrite import inline
from expanders.ir.shapes import UNKNOWN, Shape
from expanders.ir.tensor import Tensor

_SEPARABLE_REDUCTIONS = (p.ReduceSum, p.ReduceProd, p.ReduceMax, p.ReduceMin)


def is_blocked(tensor: TensorType) -> bool:
    """Whether the logical tensor can be told from the stored one."""
    whole_blocks = len(tensor.shape) >= 4 and tensor.shape[-2:] == (BLOCK, BLOCK) and not tensor.padded
    return tensor.format == FRACTAL_NZ and whole_blocks


def _joined(blocks: int, size: int) -> int:
    return UNKNOWN if blocks == UNKNOWN and type(blocks) is int else blocks * size


def logical_shape(stored: Shape) -> Shape:
    *batch, column_blocks, row_blocks, rows, columns = stored
    return (*batch, _joined(row_blocks, rows), _joined(column_blocks, columns))


def fits_blocks(shape: Shape) -> bool:
    return all(size in (1, UNKNOWN) or size % BLOCK == 0 for size in shape[-2:])


def _surely_fits_blocks(shape: Shape) -> bool:
    """An unknown size may be a 1 that is broadcast, unless it comes from a tensor that is in blocks."""
    return all(size == 1 or sizes.same(sizes.settled(size) % BLOCK, 0) for size in shape[-2:])


def _split(size: int) -> tuple[int, int]:
    # A size of 1 stays 1, so that it still broadcasts. An unknown size stays -1 under floor division.
    return (1, 1) if size == 1 else (size // BLOCK, BLOCK)


def blocked_shape(logical: Shape) -> Shape:
    *batch, height, width = shapes.at_rank(logical, 2)
    (row_blocks, rows), (column_blocks, columns) = _split(height), _split(width)
    return (*batch, column_blocks, row_blocks, rows, columns)


def _block(tensor: Tensor) -> Tensor:
    *batch, height, width = shapes.at_rank(tensor.shape, 2)
    at = len(batch)
    return tensor.reshape((*batch, *_split(height), *_split(width))).transpose(
        (*range(at), at + 2, at, at + 1, at + 3)
    )


def _unblock(tensor: Tensor, shape: Shape) -> Tensor:
    at = len(tensor.shape) - 4
    return tensor.transpose((*range(at), at + 1, at + 2, at, at + 3)).reshape(shape)


def _blocked_axes(axes: Iterable[int], rank: int) -> tuple[int, ...]:
    at = rank - 2
    stored = {at: (at + 1, at + 2), at + 1: (at, at + 3)}
    return tuple(sorted(each for axis in axes for each in stored.get(axis, (axis,))))


def onto_blocks(graph: Graph, inputs: Sequence[Tensor], output_in_blocks: Sequence[bool]) -> Graph:
    """The graph on `inputs`, which are its own or their blocks."""
    blocked = {logical for logical, stored in zip(graph.inputs, inputs) if logical is not stored}
    ordered, reached = postponed(graph, blocked)
    rule = _OntoBlocks(blocked, reached)
    with Builder() as builder:
        results, writes = inline(ordered, inputs, rule)
        outputs = [
            (rule.blocked if in_blocks else rule.plain)(old, new)
            for old, new, in_blocks in zip(graph.outputs, results, output_in_blocks)
        ]
        for position, value in writes.items():
            target = graph.inputs[position]
            place = rule.blocked if target in rule.in_blocks else rule.plain
            builder.writes[inputs[position]] = place(graph.writes[target], value)
    return built(builder, inputs, outputs)


class _OntoBlocks:
    """Its methods take a node of the logical graph, and what that has become."""

    def __init__(self, in_blocks: set[Tensor], reached: set[Tensor]) -> None:
        self.in_blocks = in_blocks
        self._reached = reached

    def __call__(self, node: Tensor, operands: tuple[Tensor, ...]) -> Tensor | None:
        if node not in self._reached:
            return None
        if (
            not self.in_blocks.isdisjoint(node.operands)
            and (blocks := self._on_blocks(node, operands)) is not None
        ):
            return blocks
        plain: Tensor = node.primitive(*map(self.plain, node.operands, operands), **node.attrs)
        return plain

    def _on_blocks(self, node: Tensor, operands: tuple[Tensor, ...]) -> Tensor | None:
        primitive = node.primitive
        result: Tensor
        broadcasts = primitive.elementwise or primitive is p.BroadcastTo
        if broadcasts and all(_surely_fits_blocks(each.shape) for each in (node, *node.operands)):
            attrs = {"shape": blocked_shape(node.shape)} if primitive is p.BroadcastTo else node.attrs
            result = primitive(*map(self._operand, node.operands, operands), **attrs)
        elif primitive in _SEPARABLE_REDUCTIONS:
            rank = len(node.operands[0].shape)
            axes = _blocked_axes(shapes.normalise_axes(node.attrs["axis"], rank) or range(rank), rank)
            total = primitive(*operands, axis=axes, keep_dims=True)
            if not (node.attrs["keep_dims"] or axes[-1] < rank - 2):
                return _unblock(total, node.shape)
            result = total.reshape(blocked_shape(node.shape))
        elif primitive is p.StridedSlice and (key := _blocked_slice(node)):
            result = operands[0][key]
        else:
            return None
        self.in_blocks.add(node)
        return result

    def _operand(self, old: Tensor, new: Tensor) -> Tensor:
        return new if old in self.in_blocks else _as_operand(new)

    def blocked(self, old: Tensor, new: Tensor) -> Tensor:
        return new if old in self.in_blocks else _in_blocks(new)

    def plain(self, old: Tensor, new: Tensor) -> Tensor:
        return _unblock(new, old.shape) if old in self.in_blocks else new


def _as_operand(plain: Tensor) -> Tensor:
    return plain if plain.shape in ((), (1,)) else _in_blocks(plain)


def _in_blocks(plain: Tensor) -> Tensor:
    if plain.primitive is p.BroadcastTo:
        return _as_operand(plain.operands[0]).broadcast_to(blocked_shape(plain.shape))
    return _block(plain)


def _blocked_slice(node: Tensor) -> tuple[slice, ...] | None:
    """The same slice of the blocks, if it takes all rows or one, and all columns or one."""
    shape = node.operands[0].shape
    spans = [*zip(node.attrs["begin"], node.attrs["end"], node.attrs["strides"])]
    spans += [(0, slices.END, 1)] * (len(shape) - len(spans))
    if len(shape) < 2 or any(step != 1 for _, _, step in spans):
        return None
    cuts = [
        None if shapes.same((size,), (taken,)) else (begin, end)
        for size, taken, (begin, end, _) in zip(shape, node.shape, spans)
    ]
    parts = []
    for cut, taken in zip(cuts[-2:], node.shape[-2:]):
        if cut and taken != 1:
            return None
        places = (cut[0] // BLOCK, cut[0] % BLOCK) if cut else ()
        parts.append([slice(at, at + 1 or None) for at in places] or [slice(None)] * 2)
    (row_block, row), (column_block, column) = parts
    return (*[slice(*cut or [None]) for cut in cuts[:-2]], column_block, row_block, row, column)
