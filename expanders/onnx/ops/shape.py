"""Shapes as values, and ops that only move elements."""

from itertools import accumulate
from math import ceil, prod
from typing import Any, Optional

from expanders import primitives as p
from expanders.ir import dtypes, shapes, sizes
from expanders.ir.arrays import Data
from expanders.ir.shapes import UNKNOWN_RANK
from expanders.ir.slices import END
from expanders.onnx.adapting import AS_COMPUTED, Outputs, adapter
from expanders.onnx.steps import PartlyKnown, Switch, array, known, part, shaped, standard, trailing
from expanders.ops import Declined, Ints, Positive, Tensor, concat, full, iota

# Exporters write these for "to the end".
_LARGEST_INTEGERS = (2**31 - 1, END)


@adapter("Shape")
def shape_of(x: Tensor, *, start: int = 0, end: Optional[int] = None) -> Tensor:
    return array(x.shape[: x.rank][start:end], "int64")


@adapter("Shape", needs=("Shape", "Slice"))
def part_of_shape(x: Tensor, *, start: int = 0, end: int = END) -> Tensor:
    """Before opset 15, Shape gives every size. This needs no rank."""
    return standard("Slice", standard("Shape", x.source), starts=(start,), ends=(end,))


@adapter("Size")
def size_of(x: Tensor) -> Tensor:
    return array(prod(x.shape[: x.rank]), "int64")


def _may_be_negative(size: Any) -> bool:
    return size is None or sizes.bounds(size)[0] < 0


def _as_sizes(shape: PartlyKnown) -> tuple[int, ...]:
    """A size that only the running model knows has a name that nothing can read."""
    return tuple(sizes.fresh() if size is None else size for size in shape)


@adapter("Reshape")
def reshape(x: Tensor, *, shape: PartlyKnown, allowzero: Switch = 0) -> Tensor:
    is_ranked = x.shape != UNKNOWN_RANK
    stated: list[Any] = []
    for at, size in enumerate(shape):
        if type(size) is int and size == 0 and not allowzero:
            size = x.shape[at] if is_ranked else None
        stated.append(size if type(size) is int or not _may_be_negative(size) else None)
    unknown = [at for at, size in enumerate(stated) if size is None or sizes.same(size, -1)]
    if is_ranked and len(unknown) == 1:
        # Whatever it is, the count of elements settles it.
        stated[unknown[0]] = -1
        if any(sizes.same(size, 0) for size in stated):
            stated[unknown[0]] = sizes.fresh()
    else:
        for at in unknown:
            stated[at] = sizes.fresh()
    return x.reshape(stated)


@adapter("Flatten")
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    if not -x.rank <= axis <= x.rank:
        raise Declined(f"axis={axis} is not an axis of rank {x.rank}")
    return x.reshape((prod(x.shape[:axis]), prod(x.shape[axis:])))


@adapter("Squeeze")
def squeeze(x: Tensor, *, axes: Optional[Ints] = None) -> Tensor:
    if not axes:
        for size in x.shape[: x.rank]:
            if isinstance(size, sizes.Size) and sizes.may_be_one(size):
                raise sizes.UnknownSize(size, "a Squeeze with no axes")
        return x.reshape(shapes.without_units(x.shape))
    gone = x.axes(axes)
    x = shaped(x, *[1 if at in gone else None for at in range(x.rank)])
    return x.reshape([size for at, size in enumerate(x.shape) if at not in gone])


@adapter("Unsqueeze")
def unsqueeze(x: Tensor, *, axes: Ints) -> Tensor:
    x = (
        trailing(x, *[min(axis + 1, -1) if axis < 0 else axis for axis in axes])
        if min(axes, default=-1) != -1
        else trailing(x)
    )
    rank, old = x.rank + len(axes), iter(x.shape)
    new = shapes.normalise_axes(axes, rank)
    return x.reshape([1 if at in new else next(old) for at in range(rank)])


@adapter("Transpose")
def transpose(x: Tensor, *, perm: Optional[Ints] = None) -> Tensor:
    if perm:
        return shaped(x, *[None] * len(perm)).transpose(perm)
    return x.transpose(range(x.rank)[::-1]) if x.rank else x


@adapter("Concat")
def concatenate(*parts: Tensor, axis: int) -> Tensor:
    rank = next((each.rank for each in parts if each.shape != UNKNOWN_RANK), None)
    return concat(parts if rank is None else [shaped(each, *[None] * rank) for each in parts], axis)


@adapter("Split")
def split_into(
    x: Tensor,
    *,
    axis: int = 0,
    split: Optional[Ints] = None,
    num_outputs: Optional[Positive] = None,
    outputs: Outputs,
) -> list[Tensor]:
    """Without sizes, the parts are equal but for the last, which may be smaller."""
    x = trailing(x, axis)
    size = x.shape[x.axis(axis)]
    if not split:
        each = (size + outputs - 1) // outputs if num_outputs else size // outputs
        split = (*[each] * (outputs - 1), size - each * (outputs - 1) if num_outputs else each)
    if (
        len(split) != outputs
        or not sizes.agree(sum(split), size)
        or any(sizes.surely_less(n, 0) for n in split)
    ):
        raise Declined(f"a size of {size} does not split into {list(split)}")
    return [part(x, axis, end - length, end) for length, end in zip(split, accumulate(split))]


def _position(index: Any, size: Any, lowest: int, highest: Any) -> Any:
    """Counted from the front, and clamped."""
    if type(index) is int and abs(index) >= _LARGEST_INTEGERS[0] and type(size) is not int:
        return highest if index > 0 else lowest
    if sizes.surely_less(index, 0):
        return sizes.minimum(sizes.maximum(index + size, lowest), highest)
    if _may_be_negative(index):
        raise sizes.UnknownSize(index, "a Slice")
    return sizes.minimum(index, highest)


@adapter("Slice")
def slice_of(
    x: Tensor,
    *,
    starts: PartlyKnown,
    ends: PartlyKnown,
    axes: Optional[Ints] = None,
    steps: Optional[Ints] = None,
) -> Tensor:
    axes = axes or tuple(range(len(starts)))
    x = trailing(x, *axes)
    if not len(starts) == len(ends) == len(axes) == len(steps or axes) or 0 in (steps or ()):
        raise Declined("starts, ends, axes and steps must be of one length, and no step 0")
    spans: list[Any] = [(0, END, 1)] * x.rank
    shape: list[Any] = list(x.shape)
    for axis, start, end, step in zip(map(x.axis, axes), starts, ends, steps or [1] * len(axes)):
        spans[axis], shape[axis] = _span(x.shape[axis], start, end, step)
    if shapes.same(tuple(shape), x.shape) and all(step == 1 for _, _, step in spans):
        return x
    if any(sizes.same(size, 0) for size in shape):
        return full(shape, 0, x.dtype)
    begin, stop, strides = zip(*spans)
    return p.StridedSlice.emit(
        (x,), {"begin": begin, "end": stop, "strides": strides}, (tuple(shape), x.dtype, x.format)
    )


def _span(size: Any, start: Any, end: Any, step: int) -> tuple[tuple[Any, Any, int], Any]:
    """A StridedSlice's begin, end and stride, and how many elements it takes."""
    is_ambiguous = step < 0 and type(end) is int and end in _LARGEST_INTEGERS
    if is_ambiguous or any(
        each is None or (type(each) is not int and _may_be_negative(each)) for each in (start, end)
    ):
        # Only the running model can tell. Backward to the largest integer, runtimes disagree.
        return (sizes.fresh(), sizes.fresh(), step), sizes.fresh()
    if step > 0:
        first, last = (_position(each, size, 0, size) for each in (start, end))
        length = last if sizes.same(first, 0) else sizes.maximum(last - first, 0)
    else:
        first, last = _position(start, size, 0, size - 1), _position(end, size, -1, size - 1)
        length = sizes.maximum(first - last, 0)
    count = (length + abs(step) - 1) // abs(step)
    if type(size) is int and type(first) is type(last) is int:
        return (first, last if last >= 0 else -size - 1, step), count
    return (start if step > 0 or sizes.same(start, -1) else first, end, step), count


@adapter("Expand")
def expand(x: Tensor, *, shape: PartlyKnown) -> Tensor:
    joint = shapes.broadcast(x.shape[: x.rank], _as_sizes(shape))
    if joint is None:
        raise Declined(f"an input of shape {list(x.shape)} does not broadcast with {list(shape)}")
    return x.broadcast_to(joint)


@adapter("Tile")
def tile(x: Tensor, *, repeats: PartlyKnown) -> Tensor:
    x, multiples = shaped(x, *[None] * len(repeats)), _as_sizes(repeats)
    if any(sizes.same(times, 0) for times in multiples):
        return full([times * size for times, size in zip(multiples, x.shape)], 0, x.dtype)
    return p.Tile(x, multiples=multiples) if multiples else x


@adapter("Gather", dtypes=("data",))
def gather(data: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    """Before it is widened: the table may be most of the model."""
    data = trailing(data.source, axis)
    axis = data.axis(axis)
    if indices.shape == UNKNOWN_RANK:
        indices = trailing(indices)
    shape = shapes.with_size(data.shape, axis, indices.shape)
    if indices.shape:
        return p.Gather(data, indices, axis=axis)
    if indices.value is None:
        # A composite graph cannot tell a scalar from a vector of one element.
        return p.Gather(data, indices.reshape((1,)), axis=axis).reshape(shape)
    at = indices.value + data.shape[axis] if indices.value < 0 else indices.value
    if sizes.surely_less(at, 0):
        raise Declined(f"the index {indices.value} is not within a size of {data.shape[axis]}")
    return part(data, axis, at, at + 1).reshape(shape)


@adapter("ConstantOfShape", dtypes=(AS_COMPUTED,))
def constant_of_shape(*, input: PartlyKnown, value: Optional[Data] = None) -> Tensor:
    if value is not None and not (value.size == 1 and value.is_cheap and value.dtype in dtypes.ALL):
        raise Declined(f"a value of {value.size} elements of {value.dtype} is not supported")
    return full(_as_sizes(input), value.read().item() if value else 0, value.dtype if value else "float32")


@adapter("Range", dtypes=("start",))
def counting(start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: int = 1) -> Tensor:
    values = [known(each) for each in (start, limit, delta)]
    if any(each is None for each in values):
        raise Declined("its start, limit and delta must be constants or sizes")
    first, last, step = (each.item() for each in values if each is not None)
    if start.dtype in dtypes.FLOATS:
        count = max(ceil((last - first) / step), 0)
    else:
        distance = sizes.maximum(last - first if step > 0 else first - last, 0)
        count = (distance + abs(step) - 1) // abs(step)
    return iota(count, start.dtype) * delta.reshape(()) + start.reshape(())
