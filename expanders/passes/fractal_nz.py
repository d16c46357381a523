"""FRACTAL_NZ: a graph over logical [..., M, N] rewritten to work on [..., N/16, M/16, 16, 16].

Elementwise steps and reductions move onto the blocks, and a vector that they broadcast is reshaped to
match. Any other step gets its operands transposed back.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from expanders.ir import primitives as p
from expanders.ir import shapes
from expanders.ir.formats import FRACTAL_NZ
from expanders.ir.graph import reachable
from expanders.ir.node import TensorType
from expanders.ir.shapes import UNKNOWN, Shape
from expanders.ir.tensor import Tensor

BLOCK = 16
_SEPARABLE_REDUCTIONS = (p.ReduceSum, p.ReduceProd, p.ReduceMax, p.ReduceMin)


def is_blocked(tensor: TensorType) -> bool:
    """Whether the logical tensor can be told from the stored one."""
    whole_blocks = len(tensor.shape) >= 4 and tensor.shape[-2:] == (BLOCK, BLOCK) and not tensor.padded
    return tensor.format == FRACTAL_NZ and whole_blocks


def logical_shape(stored: Shape) -> Shape:
    *batch, column_blocks, row_blocks, rows, columns = stored
    return (*batch, max(row_blocks * rows, UNKNOWN), max(column_blocks * columns, UNKNOWN))


def fits_blocks(shape: Shape) -> bool:
    return all(size in (1, UNKNOWN) or size % BLOCK == 0 for size in shape[-2:])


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


class Rewrite:
    def __init__(self, inputs: dict[Tensor, Tensor], roots: Sequence[Tensor]) -> None:
        """`inputs` maps each logical input to its blocks."""
        self._blocked = dict(inputs)
        self._plain: dict[Tensor, Tensor] = {}
        nodes = tuple(roots[0].trace.nodes)
        live = reachable(nodes, roots)
        for node in nodes:
            if node in live:
                self._rewrite(node)

    def _rewrite(self, node: Tensor) -> None:
        primitive = node.primitive
        assert primitive is not None
        if any(operand in self._blocked for operand in node.operands):
            if (primitive.elementwise or primitive is p.BroadcastTo) and fits_blocks(node.shape):
                attrs = {"shape": blocked_shape(node.shape)} if primitive is p.BroadcastTo else node.attrs
                self._blocked[node] = primitive.apply(tuple(map(self._operand, node.operands)), attrs)
                return
            if primitive in _SEPARABLE_REDUCTIONS:
                (x,) = node.operands
                rank = len(x.shape)
                axes = _blocked_axes(shapes.normalise_axes(node.attrs["axis"], rank) or range(rank), rank)
                total = primitive.apply((self._blocked[x],), {"axis": axes, "keep_dims": True})
                if node.attrs["keep_dims"] or axes[-1] < rank - 2:
                    self._blocked[node] = total.reshape(blocked_shape(node.shape))
                else:
                    self._plain[node] = _unblock(total, node.shape)
                return
        if any(operand in self._blocked or operand in self._plain for operand in node.operands):
            self._plain[node] = primitive.apply(tuple(map(self.plain, node.operands)), node.attrs)

    def _operand(self, tensor: Tensor) -> Tensor:
        if tensor not in self._blocked and tensor.shape in ((), (1,)):
            return self.plain(tensor)
        return self.blocked(tensor)

    def blocked(self, tensor: Tensor) -> Tensor:
        if tensor in self._blocked:
            return self._blocked[tensor]
        if tensor.primitive is p.BroadcastTo:
            return self._operand(tensor.operands[0]).broadcast_to(blocked_shape(tensor.shape))
        return _block(self.plain(tensor))

    def plain(self, tensor: Tensor) -> Tensor:
        if tensor in self._blocked:
            return _unblock(self._blocked[tensor], tensor.shape)
        return self._plain.get(tensor, tensor)
