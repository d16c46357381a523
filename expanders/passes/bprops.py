"""Each primitive's gradient rule: (operands..., result, result's gradient, **attrs) -> one per operand.

A rule may answer in the result's shape and dtype; the driver sums it back and casts it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Callable, Optional

from expanders.ir import primitives as p
from expanders.ir import shapes
from expanders.ir.registry import bprop_registry
from expanders.ir.shapes import Shape
from expanders.ir.tensor import Tensor
from expanders.ops.functions import equal, exp, log, where
from expanders.support.errors import Declined

Gradients = Sequence[Optional[Tensor]]


def _choice(first_wins: Tensor, dz: Tensor) -> Gradients:
    return where(first_wins, dz, 0), where(first_wins, 0, dz)


def _quotient(x: Tensor, y: Tensor, z: Tensor, dz: Tensor) -> Gradients:
    return dz / y, -(dz / y * z)


def _remainder(x: Tensor, y: Tensor, z: Tensor, dz: Tensor) -> Gradients:
    return dz, dz * (z - x) / y


def _power(x: Tensor, y: Tensor, z: Tensor, dz: Tensor) -> Gradients:
    # x^0 and 0^y are constant, where the formulas would give 0 inf.
    return where(equal(y, 0), 0, dz * y * x ** (y - 1)), where(equal(x, 0), 0, dz * z * log(x))


def _flat(*tensors: Tensor, **attrs: Any) -> Gradients:
    return (None,) * (len(tensors) - 2)


def _known(x: Tensor) -> Shape:
    if not shapes.is_static(x.shape):
        raise Declined(f"the gradient needs the sizes that are unknown (-1) in {list(x.shape)}", (x, "shape"))
    return x.shape


def _kept(reduced: Tensor, x: Tensor, axis: Shape, keep_dims: bool) -> Tensor:
    """A reduction's result, or its gradient, with the reduced axes as size 1."""
    if keep_dims or not reduced.shape:
        return reduced
    axes = shapes.normalise_axes(axis, len(x.shape))
    return reduced.reshape([1 if at in axes else size for at, size in enumerate(x.shape)])


def _sum(x: Tensor, y: Tensor, dy: Tensor, **attrs: Any) -> Gradients:
    return (_kept(dy, x, **attrs).broadcast_to(_known(x)),)


def _extremum(x: Tensor, y: Tensor, dy: Tensor, **attrs: Any) -> Gradients:
    """Elements that tie share the gradient evenly."""
    chosen = equal(x, _kept(y, x, **attrs)).astype(x.dtype)
    return (chosen * (_kept(dy, x, **attrs) / p.ReduceSum(chosen, axis=attrs["axis"], keep_dims=True)),)


def _product(x: Tensor, y: Tensor, dy: Tensor, **attrs: Any) -> Gradients:
    """The product of the other elements, found without dividing by a zero."""
    over = {"axis": attrs["axis"], "keep_dims": True}
    is_zero = equal(x, 0)
    nonzero, zero = where(is_zero, 1, x), is_zero.astype(x.dtype)
    others = where(p.ReduceSum(zero, **over) > zero, 0, p.ReduceProd(nonzero, **over) / nonzero)
    return (others * _kept(dy, x, **attrs),)


def _tile(x: Tensor, y: Tensor, dy: Tensor, multiples: Shape) -> Gradients:
    pairs = list(zip(shapes.at_rank(multiples, len(x.shape)), shapes.at_rank(x.shape, len(multiples))))
    copies = dy.reshape([size for pair in pairs for size in pair])
    return (copies.sum(range(0, 2 * len(pairs), 2), keep_dims=False).reshape(x.shape),)


def _transpose(x: Tensor, y: Tensor, dy: Tensor, perm: Shape) -> Gradients:
    return (dy.transpose([perm.index(axis) for axis in range(len(perm))]),)


def _slice(x: Tensor, begin: Sequence[int], end: Sequence[int], strides: Sequence[int] = ()) -> Tensor:
    return p.StridedSlice(x, begin=begin, end=end, strides=strides or [1] * len(begin))


def _pad_axis(x: Tensor, axis: int, head: int, tail: int) -> Tensor:
    none = (0,) * len(x.shape)
    return p.PadAkg(x, head=shapes.with_size(none, axis, [head]), tail=shapes.with_size(none, axis, [tail]))


def _unslice(
    dy: Tensor, shape: Shape, begin: Sequence[int], end: Sequence[int], strides: Sequence[int]
) -> Tensor:
    """Zeros of this shape, with dy where the slice took its elements."""
    for axis, (size, start, stop, step) in enumerate(zip(shape, begin, end, strides)):
        taken, before = range(size)[start:stop:step], dy.shape[:axis]
        if step < 0:
            taken = taken[::-1]
            dy = _slice(dy, [0] * axis + [-1], [*before, -len(taken) - 1], [1] * axis + [-1])
        span = taken[-1] - taken[0] + 1
        if span > len(taken):
            spaced = _pad_axis(
                dy.reshape(shapes.with_size(dy.shape, axis, (len(taken), 1))), axis + 1, 0, taken.step - 1
            )
            joined = spaced.reshape(shapes.with_size(dy.shape, axis, [len(taken) * taken.step]))
            dy = _slice(joined, [0] * (axis + 1), [*before, span])
        dy = _pad_axis(dy, axis, taken[0], size - taken[0] - span)
    return dy


def _pad(x: Tensor, y: Tensor, dy: Tensor, head: Shape, tail: Shape, pad_val: float) -> Gradients:
    return (_slice(dy, head, [start + size for start, size in zip(head, _known(x))]),)


def _iota(like: Tensor, count: int) -> Tensor:
    """0, 1, ..., count - 1. Constants are single numbers, so it is built by doubling."""
    bit = p.PadAkg(like.trace.full((1, 1), 1, like.dtype), head=(1, 0), tail=(0, 0))
    ramp = bit.reshape((2,))
    while ramp.shape[0] < count:
        ramp = (bit * ramp.shape[0] + ramp).reshape((2 * ramp.shape[0],))
    return _slice(ramp, [0], [count])


def _gather(x: Tensor, indices: Tensor, y: Tensor, dy: Tensor, axis: int) -> Gradients:
    """No primitive scatters, so this is a product with a one-hot matrix."""
    axis = shapes.normalise_axis(axis, len(x.shape))
    before, size, after = math.prod(_known(x)[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])
    picks = math.prod(_known(indices))
    picked = indices.reshape((picks,)).astype("int64" if size >= 2**31 else "int32")
    one_hot = equal(_iota(picked, size).reshape((size, 1)), where(picked < 0, picked + size, picked))
    rows = dy.reshape((before, picks, after)).transpose((1, 0, 2)).reshape((picks, before * after))
    total = p.MatMul(one_hot.astype(dy.dtype), rows, dst_type=dy.dtype)
    return total.reshape((size, before, after)).transpose((1, 0, 2)).reshape(x.shape), None


def _matmul(a: Tensor, b: Tensor, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
    product = p.MatMul if len(a.shape) == len(b.shape) == 2 else p.BatchMatMul
    return product(a, b, transpose_a=transpose_a, transpose_b=transpose_b, dst_type=a.dtype)


def _matrix_product(
    a: Tensor, b: Tensor, c: Tensor, dc: Tensor, transpose_a: bool, transpose_b: bool, dst_type: str
) -> Gradients:
    a, b = a.astype(dst_type), b.astype(dst_type)
    da = _matmul(b, dc, transpose_b, True) if transpose_a else _matmul(dc, b, False, not transpose_b)
    db = _matmul(dc, a, True, transpose_a) if transpose_b else _matmul(a, dc, not transpose_a, False)
    return da, db


def _convolution(
    x: Tensor, weight: Tensor, y: Tensor, dy: Tensor, stride: Shape, dilation: Shape, dst_type: str
) -> Gradients:
    """Each tap of the kernel is a matrix product with a strided slice of x."""
    x, weight = x.astype(dst_type), weight.astype(dst_type)
    batch, filters, height, width, channels = _known(x)[0], *_known(weight)
    rows = dy.reshape((math.prod(y.shape[:3]), filters))
    dxs, dweights = [], []
    for i in range(height):
        for j in range(width):
            begin, steps = (0, i * dilation[2], j * dilation[3]), (1, *stride[2:])
            end = [start + step * (size - 1) + 1 for start, step, size in zip(begin, steps, y.shape)]
            tap_begin, tap_end = (0, i, j), (filters, i + 1, j + 1)
            patch = _slice(x, begin, end, steps).reshape((rows.shape[0], channels))
            tap = _slice(weight, tap_begin, tap_end).reshape((filters, channels))
            dpatch = _matmul(rows, tap).reshape((batch, *y.shape[1:3], channels))
            dtap = _matmul(rows, patch, transpose_a=True).reshape((filters, 1, 1, channels))
            dxs.append(_unslice(dpatch, x.shape, begin, end, steps))
            dweights.append(_unslice(dtap, weight.shape, tap_begin, tap_end, (1, 1, 1)))
    return sum(dxs[1:], dxs[0]), sum(dweights[1:], dweights[0])


_STEPS = "FloorDiv Sign Floor Argmax Argmin StandardNormal"
_PREDICATES = (
    "Equal NotEqual Less LessEqual Greater GreaterEqual LogicalAnd LogicalOr LogicalNot IsNan IsInf IsFinite"
)
_RULES: dict[str, Callable[..., Gradients]] = {
    **dict.fromkeys(f"{_STEPS} {_PREDICATES}".split(), _flat),
    "Add": lambda x, y, z, dz: (dz, dz),
    "Sub": lambda x, y, z, dz: (dz, -dz),
    "Mul": lambda x, y, z, dz: (dz * y, dz * x),
    "RealDiv": _quotient,
    "Div": _quotient,
    "Mod": _remainder,
    "FloorMod": _remainder,
    "Pow": _power,
    "Maximum": lambda x, y, z, dz: _choice(x >= y, dz),
    "Minimum": lambda x, y, z, dz: _choice(x <= y, dz),
    "Neg": lambda x, y, dy: (-dy,),
    "Abs": lambda x, y, dy: (dy * p.Sign.of(x),),
    "Exp": lambda x, y, dy: (dy * y,),
    "Log": lambda x, y, dy: (dy / x,),
    "Sqrt": lambda x, y, dy: (0.5 * dy / y,),
    "Rsqrt": lambda x, y, dy: (-0.5 * y * dy / x,),
    "Reciprocal": lambda x, y, dy: (-(dy * y * y),),
    "Tanh": lambda x, y, dy: (dy * (1 - y * y),),
    "Erf": lambda x, y, dy: (dy * (2 / math.sqrt(math.pi) * exp(-(x * x))),),
    "Sin": lambda x, y, dy: (dy * p.Cos.of(x),),
    "Cos": lambda x, y, dy: (-(dy * p.Sin.of(x)),),
    "Atan": lambda x, y, dy: (dy / (1 + x * x),),
    "Select": lambda condition, x, y, z, dz: (None, *_choice(condition, dz)),
    "CReal": lambda z, x, dx: (p.Complex.of(dx, dx.full_like(0)),),
    "CImag": lambda z, y, dy: (p.Complex.of(dy.full_like(0), dy),),
    "Complex": lambda x, y, z, dz: (p.CReal.of(dz), p.CImag.of(dz)),
    "Cast": lambda x, y, dy, dst_type: (dy,),
    "Reshape": lambda x, y, dy, shape: (dy.reshape(x.shape),),
    "BroadcastTo": lambda x, y, dy, shape: (dy,),
    "Tile": _tile,
    "Transpose": _transpose,
    "Gather": _gather,
    "StridedSlice": lambda x, y, dy, **attrs: (_unslice(dy, _known(x), **attrs),),
    "PadAkg": _pad,
    "UnPadAkg": lambda x, y, dy, tail: (p.PadAkg(dy, head=[0] * len(tail), tail=tail),),
    "ReduceSum": _sum,
    "ReduceMax": _extremum,
    "ReduceMin": _extremum,
    "ReduceProd": _product,
    "MatMul": _matrix_product,
    "BatchMatMul": _matrix_product,
    "Conv2D": _convolution,
    "Assign": lambda target, value, y, dy: (None, dy),
    "InplaceAssign": lambda target, value, through, y, dy, fake_output: (None, None, dy),
}

for _name, _rule in _RULES.items():
    bprop_registry.register_builtin(_name)(_rule)
