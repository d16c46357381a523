"""Ops that read an image at positions that are data: grids, regions, and a kernel's offsets."""

from collections.abc import Sequence
from functools import reduce
from math import prod
from typing import Any, Literal, Optional

import numpy as np

from expanders import primitives as p
from expanders.ir import dtypes, shapes, sizes
from expanders.onnx.adapting import Opset, adapter, type_rule
from expanders.onnx.ops.interpolation import clamped, neighbours
from expanders.onnx.ops.windows import as_images, moved_axis, per_axis, sliding
from expanders.onnx.steps import Switch, array, part, shaped
from expanders.onnx.versions import Arguments, changed
from expanders.ops import (
    Count,
    Declined,
    Ints,
    Positive,
    Sizes,
    Steps,
    Tensor,
    concat,
    full,
    iota,
    maximum,
    where,
)
from expanders.primitives.slicing import pad_axis

# On one axis: whole positions, each with its weight if it has one.
Taps = Sequence[tuple[Tensor, Optional[Tensor]]]

_EARLY_MODES = {"bilinear": "linear", "bicubic": "cubic"}


def _corners(x: Tensor, images: Tensor, axes: Sequence[Taps]) -> list[Tensor]:
    """For each choice of a tap on every axis: the pixels there times their weights, with the channels last.

    `images` are places in the batch. They and all the taps broadcast together.
    """
    count = x.shape[0] * prod(x.shape[2:])
    pixels = moved_axis(x, 1, -1).reshape((count, x.shape[1]))
    dtype = "int64" if sizes.surely_less(2**31 - 1, count) else "int32"
    found: Taps = [(images.astype(dtype), None)]
    for size, taps in zip(x.shape[2:], axes):
        found = [
            (
                row * size + place.astype(dtype),
                own if weight is None else weight if own is None else weight * own,
            )
            for row, weight in found
            for place, own in taps
        ]
    return [
        p.Gather(pixels, row, axis=0) * (1 if weight is None else weight.astype(x.dtype)[..., None])
        for row, weight in found
    ]


def _total(terms: Sequence[Tensor]) -> Tensor:
    return sum(terms[1:], terms[0])


def _with_zeros_around(x: Tensor) -> Tensor:
    """To be read in place of what lies outside. A weight of 0 would make a NaN of an infinite pixel."""
    ends = (0, 0, *[1] * (x.rank - 2))
    return x.pad(ends, ends)


def _taps(position: Tensor, size: int, mode: str, padding: str, align_corners: int = 0) -> Taps:
    """With the padding "zeros", the places are those in an image that has its zeros around it."""
    if padding != "reflection":
        position = clamped(position, -3, size + 2)

    def place(at: Tensor) -> Tensor:
        if padding == "zeros":
            return clamped(at + 1, 0, size + 1)
        if padding == "reflection":
            span, edge = (sizes.maximum(size - 1, 1), 0) if align_corners else (size, 0.5)
            at += edge
            at = span - abs(at - p.Floor(at / (2 * span)) * (2 * span) - span) - edge
        return clamped(at, 0, size - 1)

    if mode == "nearest":
        return [(place(p.Round(position)), None)]
    return [(place(at), weight) for at, weight in neighbours(position, mode)]


@adapter("GridSample", dtypes=("x",))
def grid_sample(
    x: Tensor,
    grid: Tensor,
    *,
    align_corners: Switch = 0,
    mode: Literal["linear", "nearest", "cubic", "bilinear", "bicubic"] = "linear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
) -> Tensor:
    """A gather of whole pixels for each neighbour."""
    count = (grid if x.shape == shapes.UNKNOWN_RANK else x).rank - 2
    x = as_images(x, count)
    grid, kind, axes = shaped(grid, x.shape[0], *[None] * count, count), _EARLY_MODES.get(mode, mode), []
    for at, size in enumerate(x.shape[2:]):
        shifted = grid[..., count - 1 - at] + 1
        position = shifted * 0.5 * (size - 1) if align_corners else (shifted * size - 1) * 0.5
        axes.append(_taps(position, size, kind, padding_mode, align_corners))
    values = x if x.dtype in dtypes.FLOATS or kind == "nearest" else x.astype(grid.dtype)
    values = _with_zeros_around(values) if padding_mode == "zeros" else values
    images = iota(x.shape[0]).reshape((x.shape[0], *[1] * count))
    return moved_axis(_total(_corners(values, images, axes)), -1, 1)


@changed(20, "GridSample")
def _any_number_of_axes(a: Arguments, up: bool) -> None:
    names = _EARLY_MODES if up else {new: old for old, new in _EARLY_MODES.items()}
    a.given["mode"] = names.get(a.value("mode"), a.value("mode"))
    a.require(up or a.rank() == 4, "an input of rank 4")


@adapter("AffineGrid")
def affine_grid(theta: Tensor, *, size: Ints, align_corners: Switch = 0) -> Tensor:
    count = len(size) - 2
    if count not in (2, 3):
        raise Declined(f"size must have 4 or 5 numbers, got {len(size)}")
    theta = shaped(theta, size[0], count, count + 1).reshape((size[0], *[1] * count, count, count + 1))
    grid = theta[..., count]
    for at, length in enumerate(size[2:]):
        # Counted from the far end, where onnxruntime puts the one element of an axis with no others.
        steps = (length - 1 - iota(length, theta.dtype)) * 2
        line = steps / sizes.maximum(length - 1, 1) if align_corners else (steps + 1) / length
        grid = grid + theta[..., count - 1 - at] * (1 - line).reshape((length, *[1] * (count - at)))
    return grid


def _within(position: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """RoiAlign takes a sample at most one pixel outside from the edge, and counts any other as 0."""
    return clamped(position, 0, size - 1), (position >= -1) & (position <= size)


def _sampled_bins(
    start: Tensor, length: Tensor, bins: int, samples: int, size: int
) -> list[tuple[Tensor, Tensor]]:
    """Each tap is [regions, bins, samples]."""
    width = (length / bins)[:, None, None]
    offsets = iota(bins, start.dtype)[:, None] * width
    position = start[:, None, None] + offsets + (iota(samples, start.dtype) + 0.5) * width / samples
    position, counts = _within(position, size)
    return [
        (clamped(at, 0, size - 1), where(counts, weight, 0)) for at, weight in neighbours(position, "linear")
    ]


def _shares_of_pixels(start: Tensor, length: Tensor, bins: int, size: int) -> Tensor:
    """[regions, bins, pixels]: the weights in a bin's mean, where a region's size sets its count of samples.

    Samples are more than half a pixel apart, so only the few next to a pixel can touch it.
    """
    start, length = (each.reshape((each.shape[0], 1, 1, 1)) for each in (start, length))
    width = length / bins
    samples = -p.Floor(-width)
    # A target's division may be a bit high where the quotient is whole.
    samples = where((samples - 1) * bins < length, samples, samples - 1)
    divisor, pixels = maximum(samples, 1), iota(size, start.dtype)[:, None]
    first = start + iota(bins, start.dtype)[:, None, None] * width
    nearest = clamped(p.Floor((pixels - first) * divisor / where(width > 0, width, 1)), 0, divisor - 1)
    chosen = nearest + (iota(7, start.dtype) - 3)
    position, counts = _within(first + (chosen + 0.5) * width / divisor, size)
    weights = where(counts & (chosen >= 0) & (chosen < samples), maximum(1 - abs(position - pixels), 0), 0)
    return (weights / divisor).sum(-1, keep_dims=False)


@adapter("RoiAlign")
def roi_align(
    x: Tensor,
    rois: Tensor,
    batch_indices: Tensor,
    *,
    coordinate_transformation_mode: Literal["half_pixel", "output_half_pixel"] = "half_pixel",
    mode: Literal["avg", "max"] = "avg",
    output_height: Positive = 1,
    output_width: Positive = 1,
    sampling_ratio: Count = 0,
    spatial_scale: float = 1.0,
    opset: Opset,
) -> Tensor:
    """`max` is that of the weighted neighbours, as in onnxruntime, and needs a `sampling_ratio`."""
    x, rois = as_images(x, 2), shaped(rois, None, 4)
    (batch, channels, height, width), regions = x.shape, rois.shape[0]
    images = shaped(batch_indices, regions)
    is_shifted = opset >= 16 and coordinate_transformation_mode == "half_pixel"
    edges = rois * spatial_scale - 0.5 * is_shifted
    spans = []
    for at, bins in ((1, output_height), (0, output_width)):
        length = edges[:, at + 2] - edges[:, at]
        spans.append((edges[:, at], length if is_shifted else maximum(length, 1), bins))
    if sampling_ratio:
        rows, columns = (_sampled_bins(*span, sampling_ratio, size) for span, size in zip(spans, x.shape[2:]))
        down = [(at[..., None, None], weight[..., None, None]) for at, weight in rows]
        across = [(at[:, None, None], weight[:, None, None]) for at, weight in columns]
        corners = _corners(x, images.reshape((regions, 1, 1, 1, 1)), [down, across])
        y = (
            _total(corners).mean((2, 4), False)
            if mode == "avg"
            else reduce(maximum, corners).max((2, 4), False)
        )
        return y.transpose((0, 3, 1, 2))
    if mode == "max":
        raise Declined("mode=max needs a sampling_ratio above 0")
    by_row, by_column = (_shares_of_pixels(*span, size) for span, size in zip(spans, x.shape[2:]))
    # The choice of an image is part of the first product, or each region would need a copy of its own.
    is_own = images[:, None, None, None] == iota(batch, images.dtype)[:, None]
    by_row = where(is_own, by_row[:, :, None], 0).reshape((regions * output_height, batch * height))
    y = by_row @ x.transpose((0, 2, 1, 3)).reshape((batch * height, channels * width))
    y = y.reshape((regions, output_height * channels, width)) @ by_column.swap_axes(1, 2)
    return y.reshape((regions, output_height, channels, output_width)).swap_axes(1, 2)


@type_rule("RoiAlign")
def _aligned_type(
    x: Tensor,
    rois: Tensor,
    batch_indices: Tensor,
    *,
    output_height: int = 1,
    output_width: int = 1,
    **attrs: Any,
) -> Tensor:
    return full(
        (shaped(rois, None, 4).shape[0], as_images(x, 2).shape[1], output_height, output_width), 0, x.dtype
    )


@changed(16, "RoiAlign")
def _half_a_pixel(a: Arguments, up: bool) -> None:
    name, early = "coordinate_transformation_mode", "output_half_pixel"
    if up:
        a.given[name] = early
    else:
        a.require(a.value(name) == early, f"{name}={early}")
        del a.given[name]


def _maxima_of_runs(x: Tensor, axis: int) -> Tensor:
    """The axis once for each power of two, with the maxima of that many elements from each place on."""
    size, levels = int(x.shape[axis]), [x]
    for level in range(size.bit_length() - 1):
        later = pad_axis(part(x, axis, 2**level, size), axis, 0, 2**level)
        levels.append(x := maximum(x, later))
    return concat(levels, axis)


def _covering_runs(first: Tensor, last: Tensor, bins: int, size: int) -> tuple[Taps, Tensor]:
    """For [regions, bins]: two places in `_maxima_of_runs` that cover each bin, and whether it is empty."""
    length, at = maximum(last - first + 1, 1)[:, None], iota(bins, first.dtype)
    # An edge hangs on the last bit of this quotient, which a target's own division need not have right.
    known = 4 * size
    exact = array(np.arange(known, dtype="float32") / np.float32(bins), first.dtype)
    width = where(
        length < known, p.Gather(exact, clamped(length, 0, known - 1).astype("int32")), length / bins
    )
    start = clamped(first[:, None] + p.Floor(at * width), 0, size)
    end = clamped(first[:, None] - p.Floor(-((at + 1) * width)), 0, size)
    offset, run = start.full_like(0), start.full_like(1)
    for level in range(1, size.bit_length()):
        fits = end - start >= 2**level
        offset, run = where(fits, level * size, offset), where(fits, 2**level, run)
    return [(offset + clamped(each, 0, size - 1), None) for each in (start, end - run)], end <= start


@adapter("MaxRoiPool")
def max_roi_pool(x: Tensor, rois: Tensor, *, pooled_shape: Steps, spatial_scale: float = 1.0) -> Tensor:
    """Four gathers from a table of maxima, for which the image's size must be fixed."""
    x, rois = as_images(x, 2), shaped(rois, None, 5)
    (height, width), bins = map(int, x.shape[2:]), per_axis("pooled_shape", pooled_shape, 2, 1)
    scaled = rois * spatial_scale
    edges = where(scaled < 0, -p.Floor(0.5 - scaled), p.Floor(scaled + 0.5))
    rows, no_rows = _covering_runs(edges[:, 2], edges[:, 4], bins[0], height)
    columns, no_columns = _covering_runs(edges[:, 1], edges[:, 3], bins[1], width)
    taps = [[(at[:, :, None], None) for at, _ in rows], [(at[:, None], None) for at, _ in columns]]
    y = reduce(maximum, _corners(_maxima_of_runs(_maxima_of_runs(x, 3), 2), rois[:, 0, None, None], taps))
    return where((no_rows[:, :, None] | no_columns[:, None])[:, None], 0, y.transpose((0, 3, 1, 2)))


@type_rule("MaxRoiPool")
def _pooled_type(x: Tensor, rois: Tensor, *, pooled_shape: Steps, spatial_scale: float = 1.0) -> Tensor:
    return full((shaped(rois, None, 5).shape[0], as_images(x, 2).shape[1], *pooled_shape), 0, x.dtype)


@adapter("DeformConv")
def deformable_convolution(
    x: Tensor,
    weight: Tensor,
    offset: Tensor,
    bias: Optional[Tensor] = None,
    mask: Optional[Tensor] = None,
    *,
    dilations: Optional[Steps] = None,
    group: Positive = 1,
    kernel_shape: Optional[Steps] = None,
    offset_group: Positive = 1,
    pads: Optional[Sizes] = None,
    strides: Optional[Steps] = None,
) -> Tensor:
    """Every tap is sampled, and one product takes them all."""
    count = weight.rank - 2
    weight = shaped(weight, None, None, *kernel_shape or [None] * count)
    filters, channels, kernel = weight.shape[0], weight.shape[1] * group, list(map(int, weight.shape[2:]))
    x = shaped(x, None, channels, *[None] * count)
    windows = sliding(x.shape[2:], kernel, "NOTSET", pads, strides, dilations)
    batch, taps, image = x.shape[0], prod(kernel), [each.number for each in windows]
    sets = batch * offset_group
    offset = shaped(offset, batch, offset_group * taps * count, *image).reshape((sets, taps, count, *image))
    axes = []
    for at, (each, tap) in enumerate(zip(windows, np.indices(kernel))):
        starts = iota(each.number, offset.dtype).reshape((each.number, *[1] * (count - 1 - at))) * each.step
        within = array(tap.reshape(taps, *[1] * count) * each.gap - each.padding, offset.dtype)
        axes.append(_taps(offset[:, :, at] + (starts + within), each.size, "linear", "zeros"))
    x = _with_zeros_around(x.reshape((sets, channels // offset_group, *x.shape[2:])))
    samples = _total(_corners(x, iota(sets).reshape((sets, *[1] * (count + 1))), axes))
    if mask is not None:
        samples *= shaped(mask, batch, offset_group * taps, *image).reshape((sets, taps, *image, 1))
    columns = moved_axis(samples, -1, 1).reshape((batch, group, weight.shape[1] * taps, prod(image)))
    y = weight.reshape((group, filters // group, weight.shape[1] * taps)) @ columns
    y = y.reshape((batch, filters, *image))
    return y if bias is None else y + shaped(bias, filters).reshape((filters, *[1] * count))
