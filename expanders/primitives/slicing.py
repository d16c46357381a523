"""Cutting, padding and joining."""

from __future__ import annotations

import math
from collections.abc import Sequence

from expanders.ir import dtypes, shapes, sizes, slices
from expanders.ir.conversions import integers, number, one_integer
from expanders.ir.node import NO_ATTRS, Attrs
from expanders.ir.primitive import Inferred
from expanders.ir.shapes import UNKNOWN_RANK, Shape
from expanders.ir.signature import Kind, Signature, keyword
from expanders.ir.tensor import Tensor, full
from expanders.primitives.conversion import CImag, Complex, CReal
from expanders.primitives.declaring import BuiltIn, moving, require
from expanders.primitives.logic import Select

_X = Signature("x")


def along(x: Tensor, axis: int, part: slice) -> Tensor:
    return x[(*[slice(None)] * axis, part)]


def pad_axis(x: Tensor, axis: int, head: int, tail: int, value: float = 0) -> Tensor:
    none = (0,) * len(x.shape)
    return x.pad(shapes.with_size(none, axis, [head]), shapes.with_size(none, axis, [tail]), value)


def unslice(
    dy: Tensor, shape: Shape, begin: Sequence[int], end: Sequence[int], strides: Sequence[int]
) -> Tensor:
    """Zeros of this shape, with dy where the slice took its elements."""
    for axis, (size, start, stop, step) in enumerate(zip(shape, begin, end, strides)):
        if step == 1 and sizes.same(dy.shape[axis], size):
            continue
        taken = range(size)[start:stop:step]
        if step < 0:
            taken, dy = taken[::-1], along(dy, axis, slice(None, None, -1))
        span = taken[-1] - taken[0] + 1
        if span > len(taken):
            column = dy.reshape(shapes.with_size(dy.shape, axis, (len(taken), 1)))
            spaced = pad_axis(column, axis + 1, 0, taken.step - 1)
            joined = spaced.reshape(shapes.with_size(dy.shape, axis, [len(taken) * taken.step]))
            dy = along(joined, axis, slice(span))
        dy = pad_axis(dy, axis, taken[0], size - taken[0] - span)
    return dy


def _sliced(x: Shape, begin: Shape, end: Shape, strides: Shape) -> Shape:
    fits = len(begin) == len(end) == len(strides) <= len(x) and 0 not in strides and x != UNKNOWN_RANK
    require(fits, "StridedSlice", x, begin=begin, end=end, strides=strides)
    return (*map(slices.length, x, begin, end, strides), *x[len(begin) :])


class _WholeSlicing(BuiltIn):
    def emit(
        self, operands: tuple[Tensor, ...], attrs: Attrs = NO_ATTRS, inferred: Inferred | None = None
    ) -> Tensor:
        """Every node gets an entry for each axis, since a back end may not expect fewer."""
        if rest := operands[0].shape[len(attrs["begin"]) :]:
            inferred = inferred or self.infer(operands, attrs)
            ends = [size if sizes.is_known(size) else slices.END for size in rest]
            more = {"begin": [0] * len(rest), "end": ends, "strides": [1] * len(rest)}
            attrs = {**attrs, **{name: (*attrs[name], *entries) for name, entries in more.items()}}
        return super().emit(operands, attrs, inferred)


StridedSlice = moving(
    "StridedSlice",
    (_X, keyword("begin", integers), keyword("end", integers), keyword("strides", integers)),
    meaning=(
        "Python's `x[begin[i]:end[i]:strides[i]]` on each axis i; no axis is dropped. `end` is exclusive. A "
        "negative `begin` or `end` counts from the end, and both are then clamped to the axis, so with a "
        "negative stride an `end` of -n - 1 runs through element 0. A graph that we write has an entry for "
        "every axis. In one that we read, axes past the last entry are taken whole."
    ),
    shape=_sliced,
    kind=_WholeSlicing,
    keeps_format=True,
    kernel=lambda np, x, begin, end, strides: x[tuple(map(slice, begin, end, strides))],
    gradient=lambda x, y, dy, **span: unslice(dy, x.shape, **span),
)
StridedSlice.example((5, 6), begin=(1, 0), end=(4, 6), strides=(1, 1))
StridedSlice.example((2, 5, 4), begin=(0, 4, 1), end=(2, 5, 3), strides=(1, 1, 1))
StridedSlice.example((7, 8), begin=(0, 1), end=(7, 8), strides=(2, 3))
StridedSlice.example((5, 6), begin=(-3, 0), end=(5, -1), strides=(1, 1))
StridedSlice.example((5, 6), begin=(4, 5), end=(-6, 0), strides=(-1, -2))


def _padded(x: Shape, head: Shape, tail: Shape, pad_val: float) -> Shape:
    fits = len(head) == len(tail) == len(x) and not any(sizes.surely_less(each, 0) for each in head + tail)
    require(fits and x != UNKNOWN_RANK, "PadAkg", x, head=head, tail=tail)
    return tuple([size + before + after for size, before, after in zip(x, head, tail)])


def _pad_gradient(x: Tensor, y: Tensor, dy: Tensor, head: Shape, tail: Shape, pad_val: float) -> Tensor:
    end = [
        start + size if sizes.is_known(size) else -after or slices.END
        for start, size, after in zip(head, x.shape, tail)
    ]
    return StridedSlice(dy, begin=head, end=end, strides=[1] * len(head))


PadAkg = moving(
    "PadAkg",
    (
        _X,
        keyword("head", integers),
        keyword("tail", integers),
        keyword("pad_val", lambda value: value if isinstance(value, float) else number(value), 0),
    ),
    meaning=(
        "x with `head[i]` elements before and `tail[i]` after it on each axis i, all equal to `pad_val`. "
        "Each list has an entry for every axis, and none is negative. x may be a constant."
    ),
    shape=_padded,
    keeps_format=True,
    kernel=lambda np, x, head, tail, pad_val: np.pad(x, list(zip(head, tail)), constant_values=pad_val),
    gradient=_pad_gradient,
)
PadAkg.example((2, 3), head=(1, 0), tail=(0, 2))
PadAkg.example((2, 3, 2), head=(0, 2, 1), tail=(1, 3, 0), pad_val=1)
PadAkg.simplification(lambda x, head, tail, pad_val: None if any(head + tail) else x)


@PadAkg.lowering(exact=True)
def from_concat(x: Tensor, head: Shape, tail: Shape, pad_val: float) -> Tensor:
    for axis, widths in enumerate(zip(head, tail)):
        before, after = (
            [full(shapes.with_size(x.shape, axis, [width]), pad_val, x.dtype)] if width else []
            for width in widths
        )
        x = Concat(*before, x, *after, axis=axis)
    return x


@PadAkg.lowering(exact=True)
def with_a_finite_value(x: Tensor, head: Shape, tail: Shape, pad_val: float) -> Tensor | None:
    return None if math.isfinite(pad_val) else with_a_border(x, head, tail, pad_val)


def with_a_border(x: Tensor, head: Shape, tail: Shape, pad_val: Tensor | float) -> Tensor:
    """Pads with zeros, and chooses the value in their place."""
    # Only the padded axes matter to where the border is.
    inside = full(
        [size if before or after else 1 for size, before, after in zip(x.shape, head, tail)], 1, "int32"
    )
    return Select(inside.pad(head, tail) == 1, x.pad(head, tail), pad_val)


def _unpadded(x: Shape, tail: Shape) -> Shape:
    too_much = (sizes.surely_less(cut, 0) or sizes.surely_less(size, cut + 1) for size, cut in zip(x, tail))
    require(len(tail) == len(x) and not any(too_much), "UnPadAkg", x, tail=tail)
    return tuple([size - cut for size, cut in zip(x, tail)])


UnPadAkg = moving(
    "UnPadAkg",
    (_X, keyword("tail", integers)),
    meaning="x without its last `tail[i]` elements on each axis i.",
    shape=_unpadded,
    keeps_format=True,
    kernel=lambda np, x, tail: x[tuple(slice(size - cut) for size, cut in zip(x.shape, tail))],
    gradient=lambda x, y, dy, tail: dy.pad([0] * len(tail), tail),
)
UnPadAkg.example((4, 5), tail=(1, 2))
UnPadAkg.example((2, 3, 4), tail=(0, 2, 0))
UnPadAkg.lowering(lambda x, tail: x[tuple(slice(-cut or None) for cut in tail)], exact=True)


def _concatenated(x: Shape, *others: Shape, axis: int) -> Shape:
    axis = shapes.normalise_axis(axis, len(x))
    require(bool(x) and UNKNOWN_RANK not in (x, *others), "Concat", x, axis=axis)
    joint = shapes.with_size(x, axis, ())
    for other in others:
        rest = shapes.with_size(other, axis, ())
        require(len(other) == len(x) and shapes.unify(rest, joint), "Concat", x, operand=other)
        joint = tuple([size if sizes.is_known(size) else old for old, size in zip(joint, rest)])
    return (*joint[:axis], sum(part[axis] for part in (x, *others)), *joint[axis:])


def _concat_gradient(*tensors: Tensor, axis: int) -> list[Tensor]:
    *parts, _, dy = tensors
    return dy.split([part.shape[axis] for part in parts], axis)


Concat = moving(
    "Concat",
    (_X, Signature("others", kind=Kind.VARIADIC), keyword("axis", one_integer, 0)),
    meaning="The operands, in order, joined along `axis`. They agree in every other size.",
    shape=_concatenated,
    keeps_format=True,
    kernel=lambda np, *parts, axis: np.concatenate(parts, axis),
    gradient=_concat_gradient,
)
Concat.example((2, 3), (1, 3), axis=0)
Concat.example((2, 3, 1), (2, 3, 4), (2, 3, 2), axis=2)
Concat.simplification(lambda x, *others, axis: None if others else x)


@Concat.lowering(exact=True)
def padded_and_added(*parts: Tensor, axis: int) -> Tensor:
    """By halves, so that each element is padded a logarithmic number of times."""
    if parts[0].dtype == "bool":
        return Concat(*[part.astype("int32") for part in parts], axis=axis).astype("bool")
    if parts[0].dtype in dtypes.COMPLEXES:
        return Complex(Concat(*map(CReal, parts), axis=axis), Concat(*map(CImag, parts), axis=axis))
    if len(parts) == 1:
        return parts[0]
    axis, half = parts[0].axis(axis), len(parts) // 2
    left, right = padded_and_added(*parts[:half], axis=axis), padded_and_added(*parts[half:], axis=axis)
    return pad_axis(left, axis, 0, right.shape[axis]) + pad_axis(right, axis, left.shape[axis], 0)
