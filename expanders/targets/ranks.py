"""A node on fewer axes. Neighbours that it treats alike are merged; if too many are left it goes in steps.

Each function gives the node's elements in their order, in any shape, or None.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from itertools import groupby
from math import prod
from typing import Any, Callable

from expanders import primitives as p
from expanders.ir import shapes, sizes, slices
from expanders.ir.node import Attrs, Node
from expanders.ir.shapes import Shape
from expanders.ir.tensor import Tensor
from expanders.primitives.reduction import Reduction

Runs = list[list[int]]

# The primitives that work along their one `axis`.
ALONG_AN_AXIS = frozenset({p.Concat, p.CumSum, p.Gather, p.ScatterAdd})
# The primitives with an entry for each axis in these attrs, and the entries that leave an axis alone.
_PER_AXIS: dict[Any, dict[str, int]] = {
    p.StridedSlice: {"begin": 0, "end": slices.END, "strides": 1},
    p.PadAkg: {"head": 0, "tail": 0},
    p.UnPadAkg: {"tail": 0},
    p.Tile: {"multiples": 1},
}


def within_rank(node: Node, most: int, operands: Sequence[Tensor], attrs: Attrs) -> Tensor | None:
    primitive = node.primitive
    if primitive.elementwise:
        return _elementwise(node, most, operands, attrs)
    if primitive in (p.MatMul, p.BatchMatMul):
        return _product(node, most, operands[0], operands[1], attrs)
    if primitive in _PER_AXIS:
        return _per_axis(node, most, operands[0], attrs)
    if primitive in ALONG_AN_AXIS:
        return along_an_axis(node, operands, attrs, _without_unit_sides, lambda y: y)
    if isinstance(primitive, Reduction):
        return merged_reduction(node, operands[0], attrs)
    if primitive is p.BroadcastTo:
        return _broadcast(operands[0], node.shape, most)
    if primitive is p.Transpose:
        return _transposed(operands[0], [axis % len(node.shape) for axis in attrs["perm"]], most)
    if primitive is p.StandardNormal:
        noise: Tensor = p.StandardNormal(**{**attrs, "shape": (prod(node.shape),)})
        return noise
    return None


def _runs(keys: Sequence[Hashable]) -> Runs:
    """The axes, in runs of one key. An axis whose key is None is left out."""
    kept = [axis for axis, key in enumerate(keys) if key is not None]
    return [list(run) for _, run in groupby(kept, keys.__getitem__)]


def _merged(shape: Shape, runs: Runs) -> Shape:
    return tuple(prod(shape[axis] for axis in run) for run in runs) or (1,)


def _broadcast_runs(aligned: Sequence[Shape], joint: Shape) -> Runs:
    """An axis on which an operand may or may not be repeated stays by itself."""
    patterns = [
        tuple(sizes.is_stretched(shape[axis], size) for shape in aligned) for axis, size in enumerate(joint)
    ]
    return _runs(
        [None if joint[axis] == 1 else axis if None in each else each for axis, each in enumerate(patterns)]
    )


def _elementwise(node: Node, most: int, operands: Sequence[Tensor], attrs: Attrs) -> Tensor | None:
    joint = node.shape
    aligned = [shapes.at_rank(x.shape, len(joint)) for x in operands]
    runs = _broadcast_runs(aligned, joint)
    if len(runs) <= most:
        views = [
            x if x.is_constant else x.reshape(_merged(shape, runs)) for x, shape in zip(operands, aligned)
        ]
    else:
        views = [x if x.is_constant else x.broadcast_to(joint).reshape((prod(joint),)) for x in operands]
    result: Tensor = node.primitive.emit(tuple(views), attrs)
    return result


def _broadcast(x: Tensor, joint: Shape, most: int) -> Tensor:
    aligned = shapes.at_rank(x.shape, len(joint))
    runs = _broadcast_runs([aligned], joint)
    shape, joint = _merged(aligned, runs), _merged(joint, runs)
    if len(runs) <= most:
        return (x if x.is_constant else x.reshape(shape)).broadcast_to(joint)
    for axis, size in enumerate(joint):
        if sizes.is_stretched(shape[axis], size) is not False:
            before, after = prod(joint[:axis]), prod(shape[axis + 1 :])
            if most < 3 and shape[axis] == 1:
                x = p.Tile(x.reshape((before, after)), multiples=(1, size))
            else:
                x = x.reshape((before, shape[axis], after)).broadcast_to((before, size, after))
    return x


def _product(node: Node, most: int, a: Tensor, b: Tensor, attrs: Attrs) -> Tensor:
    batch = node.shape[:-2]
    if shapes.is_scalar(b.shape[:-2]) and (shapes.is_scalar(batch) or not attrs["transpose_a"]):
        views = [a.reshape((prod(a.shape[:-1]), a.shape[-1])), b.reshape(b.shape[-2:])]
    else:
        aligned = [shapes.at_rank(x.shape[:-2], len(batch)) for x in (a, b)]
        runs = _broadcast_runs(aligned, batch)
        if len(runs) + 2 <= most:
            views = [x.reshape(_merged(shape, runs) + x.shape[-2:]) for x, shape in zip((a, b), aligned)]
        else:
            views = [
                x.broadcast_to(batch + x.shape[-2:]).reshape((prod(batch), *x.shape[-2:])) for x in (a, b)
            ]
    result: Tensor = node.primitive(*views, **attrs)
    return result


def _per_axis(node: Node, most: int, x: Tensor, attrs: Attrs) -> Tensor:
    neutral, rank = _PER_AXIS[node.primitive], len(node.shape)
    shape = shapes.at_rank(x.shape, rank)
    entries = {name: shapes.at_rank(attrs[name], rank) for name in neutral}
    if node.primitive is p.StridedSlice:
        entries = {name: (*attrs[name], *[each] * rank)[:rank] for name, each in neutral.items()}
    touched = [
        axis
        for axis in range(rank)
        if not sizes.same(shape[axis], node.shape[axis]) or entries.get("strides", [1] * rank)[axis] != 1
    ]

    def runs_for(axes: Sequence[int]) -> Runs:
        return _runs([at if at in axes else None if size == 1 else "rest" for at, size in enumerate(shape)])

    for axes in [touched] if len(runs_for(touched)) <= most else [[axis] for axis in touched]:
        runs = runs_for(axes) or [[0]]
        view = _merged(shape, runs)
        given = {
            name: [
                entries[name][run[0]]
                if run[0] in axes
                else size
                if name == "end" and sizes.is_known(size)
                else each
                for run, size in zip(runs, view)
            ]
            for name, each in neutral.items()
        }
        x = node.primitive(x.reshape(view), **{**attrs, **given})
        shape = tuple(node.shape[at] if at in axes else size for at, size in enumerate(shape))
    return x


def _transposed(x: Tensor, perm: Sequence[int], most: int) -> Tensor:
    sized = [axis for axis, size in enumerate(x.shape) if size != 1]
    order = [sized.index(axis) for axis in perm if axis in sized]
    # Axes that stay neighbours, in the result's order.
    runs = [
        [sized[at] for _, at in run] for _, run in groupby(enumerate(order), lambda pair: pair[1] - pair[0])
    ]
    present = sorted(runs)
    if len(runs) <= most:
        return x.reshape(_merged(x.shape, present)).transpose([present.index(run) for run in runs] or [0])
    # The runs that lead the result in their present order stay. Each other is moved to the end in turn.
    shape, staying = x.shape, next((at for at in range(1, len(runs)) if runs[at] < runs[at - 1]), len(runs))
    for run in runs[staying:]:
        at, lengths = present.index(run), _merged(shape, present)
        x = x.reshape((prod(lengths[:at]), lengths[at], prod(lengths[at + 1 :]))).transpose((0, 2, 1))
        present.append(present.pop(at))
    return x


def reduced_axes(node: Node) -> Shape:
    shape = shapes.stored(node.operands[0].shape)
    return shapes.normalise_axes(node.attrs["axis"], len(shape)) or tuple(range(len(shape)))


def merged_reduction(node: Node, x: Tensor, attrs: Attrs) -> Tensor:
    axes, shape = reduced_axes(node), shapes.stored(x.shape)
    runs = _runs([True if at in axes else None if size == 1 else False for at, size in enumerate(shape)])
    over = [at for at, run in enumerate(runs) if run[0] in axes]
    result: Tensor = node.primitive(x.reshape(_merged(shape, runs)), **{**attrs, "axis": over})
    return result


def along_an_axis(
    node: Node,
    operands: Sequence[Tensor],
    attrs: Attrs,
    arrange: Callable[[Tensor], tuple[Tensor, int]],
    restore: Callable[[Tensor], Tensor],
) -> Tensor:
    """Each operand but the indices is seen as [before, along, after], and `arrange` gives it and its axis."""
    shape = shapes.stored(operands[0].shape)
    at = shapes.normalise_axis(attrs["axis"], len(shape))
    before, after = prod(shape[:at]), prod(shape[at + 1 :])
    has_indices = node.primitive in (p.Gather, p.ScatterAdd)
    views, axis = [], 0
    for position, x in enumerate(operands):
        length = operands[1].count() if has_indices and position else shapes.stored(x.shape)[at]
        if has_indices and position == 1:
            view = x.reshape((length,))
        else:
            view, axis = arrange(x.reshape((before, length, after)))
        views.append(view)
    return restore(node.primitive(*views, **{**attrs, "axis": axis}))


def _without_unit_sides(x: Tensor) -> tuple[Tensor, int]:
    before, along, after = x.shape
    return x.reshape([*[before] * (before != 1), along, *[after] * (after != 1)]), int(before != 1)
