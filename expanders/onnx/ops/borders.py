"""Padding and cropping, and moving blocks of an image to and from its channels."""

from collections.abc import Sequence
from typing import Any, Literal, Optional

from expanders import primitives as p
from expanders.ir import dtypes, sizes
from expanders.onnx.adapting import adapter, type_rule
from expanders.onnx.ops.windows import as_images, fitted
from expanders.onnx.steps import Number, PartlyKnown, part, shaped
from expanders.ops import Declined, Ints, Positive, Tensor, concat, full, iota, where
from expanders.primitives.slicing import with_a_border

PadMode = Literal["constant", "reflect", "edge", "wrap"]
BlockOrder = Literal["DCR", "CRD"]


def _widths(x: Tensor, pads: Sequence[Any], axes: Optional[Ints]) -> tuple[Tensor, list[Any], list[Any]]:
    """x with its rank, and the padding before and after each of its axes."""
    count = len(pads) // 2
    x = x if axes else shaped(x, *[None] * count)
    chosen = list(map(x.axis, axes or range(count)))
    if len(pads) != 2 * len(set(chosen)) or count != len(chosen):
        raise Declined(f"pads must have two numbers for each of {len(chosen)} different axes")
    heads, tails = (dict(zip(chosen, each)) for each in (pads[:count], pads[count:]))
    return x, [heads.get(at, 0) for at in range(x.rank)], [tails.get(at, 0) for at in range(x.rank)]


def _cropped(x: Tensor, heads: Sequence[int], tails: Sequence[int]) -> Tensor:
    for axis, size in enumerate(x.shape):
        begin, end = sizes.maximum(-heads[axis], 0), size - sizes.maximum(-tails[axis], 0)
        if sizes.surely_less(end, begin):
            raise Declined("its negative pads take more than there is")
        x = part(x, axis, begin, end)
    return x


def _continued(x: Tensor, axis: int, start: int, count: int, mode: str) -> list[Tensor]:
    """This many elements of x from `start` on, which lie beyond its ends."""
    if sizes.same(count, 0):
        return []
    size, places = x.shape[axis], iota(count, "int64") + start
    if sizes.same(size, 0):
        raise Declined(f"mode={mode} cannot pad an axis with no elements")
    if mode == "edge":
        places = where(places < 0, 0, full((), size - 1, "int64"))
    elif mode == "wrap":
        places %= size
    else:
        places = size - 1 - abs(places % sizes.maximum(2 * (size - 1), 1) - (size - 1))
    return [p.Gather(x, places, axis=axis)]


@adapter("Pad")
def pad(
    x: Tensor,
    filler: Optional[Tensor] = None,
    *,
    pads: Ints,
    axes: Optional[Ints] = None,
    mode: PadMode = "constant",
    value: Number = 0,
) -> Tensor:
    """Negative pads crop, and a mode other than `constant` continues what they leave."""
    x, heads, tails = _widths(x, pads, axes)
    before, after = (tuple(sizes.maximum(width, 0) for width in each) for each in (heads, tails))
    if mode != "constant":
        x = _cropped(x, heads, tails)
        for axis, (size, head, tail) in enumerate(zip(x.shape, before, after)):
            x = concat(
                [*_continued(x, axis, -head, head, mode), x, *_continued(x, axis, size, tail, mode)], axis
            )
        return x
    if filler is not None and filler.value is None:
        return _cropped(with_a_border(x, before, after, filler.reshape(())), heads, tails)
    number = value if filler is None else filler.value
    return _cropped(x.pad(before, after, number if x.dtype in dtypes.FLOATS else int(number)), heads, tails)


@type_rule("Pad")
def _padded_type(
    x: Tensor,
    filler: Optional[Tensor] = None,
    *,
    pads: PartlyKnown,
    axes: Optional[Ints] = None,
    **attrs: Any,
) -> Tensor:
    x, heads, tails = _widths(x, pads, axes)
    shape = [
        sizes.fresh() if head is None or tail is None else size + head + tail
        for size, head, tail in zip(x.shape, heads, tails)
    ]
    return full(shape, 0, x.dtype)


@adapter("CenterCropPad")
def center_crop_pad(x: Tensor, *, shape: Ints, axes: Optional[Ints] = None) -> Tensor:
    x = x if axes else shaped(x, *[None] * len(shape))
    if axes and len(axes) != len(shape):
        raise Declined("shape must have a size for each of the axes")
    for axis, size in zip(map(x.axis, axes or range(x.rank)), shape):
        spare = x.shape[axis] - size
        head, start = sizes.maximum(-spare, 0) // 2, sizes.maximum(spare, 0) // 2
        x = fitted(x, axis, start - head, size)
    return x


def _in_blocks(size: int, block: int) -> int:
    if type(size) is int and size % block:
        raise Declined(f"a size of {size} does not split into blocks of {block}")
    return size // block


@adapter("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: Positive, mode: BlockOrder = "DCR") -> Tensor:
    x = as_images(x, 2)
    batch, depth, height, width = x.shape
    channels, block = _in_blocks(depth, blocksize**2), (blocksize, blocksize)
    x = shaped(x, None, channels * blocksize**2, None, None)
    if mode == "DCR":
        y = x.reshape((batch, *block, channels, height, width)).transpose((0, 3, 4, 1, 5, 2))
    else:
        y = x.reshape((batch, channels, *block, height, width)).transpose((0, 1, 4, 2, 5, 3))
    return y.reshape((batch, channels, height * blocksize, width * blocksize))


@adapter("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: Positive, mode: BlockOrder = "DCR") -> Tensor:
    x = as_images(x, 2)
    (batch, channels), (height, width) = x.shape[:2], (_in_blocks(size, blocksize) for size in x.shape[2:])
    x = shaped(x, None, None, height * blocksize, width * blocksize)
    y = x.reshape((batch, channels, height, blocksize, width, blocksize))
    y = y.transpose((0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4))
    return y.reshape((batch, channels * blocksize**2, height, width))
