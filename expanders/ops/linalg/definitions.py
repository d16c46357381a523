"""Matrix products, embedding, convolution and pooling."""

import math
from typing import Any

import numpy as np

from expanders.ops.defining import Array, definition


@definition("MatMul", "BatchMatMul")
def matmul(a: Array, b: Array, transpose_a: bool = False, transpose_b: bool = False) -> Array:
    return np.einsum(f"...{'ki' if transpose_a else 'ik'},...{'jk' if transpose_b else 'kj'}->...ij", a, b)


@definition("Dense")
def dense(x: Array, weight: Array, bias: Array = 0) -> Array:
    return np.einsum("...i,oi->...o", np.atleast_1d(x), weight) + bias


@definition(
    "Embedding", domain=lambda indices, weight: (indices.astype(np.int64) % min(len(weight), 128), weight)
)
def embedding(indices: Array, weight: Array) -> Array:
    return weight[indices]


def _channels_first(x: Array, channels_last: bool) -> Array:
    return np.moveaxis(x, -1, 1) if channels_last else x


def _image(pixels: "list[list[Array]]", channels_last: bool) -> Array:
    """From rows of pixels, each [batch, channels]."""
    return np.array(pixels).transpose((2, 0, 1, 3) if channels_last else (2, 3, 0, 1))


@definition("Conv2D")
def conv2d(
    x: Array,
    weight: Array,
    pad_list: Any = (0, 0, 0, 0),
    stride: Any = (1, 1, 1, 1),
    dilation: Any = (1, 1, 1, 1),
    channels_last: bool = False,
) -> Array:
    x = np.pad(_channels_first(x, channels_last), [(0, 0), (0, 0), pad_list[:2], pad_list[2:]])
    weight = _channels_first(weight, channels_last)
    groups = x.shape[1] // weight.shape[1]
    x = x.reshape(len(x), groups, -1, *x.shape[2:])
    weight = weight.reshape(groups, -1, *weight.shape[1:])
    rows, columns = (
        [slice(start, start + (taps - 1) * gap + 1, gap) for start in range(0, size - (taps - 1) * gap, step)]
        for size, taps, step, gap in zip(x.shape[3:], weight.shape[3:], stride[2:], (1, 1, *dilation)[-2:])
    )
    pixels = [
        [np.einsum("ngchw,gochw->ngo", x[..., i, j], weight).reshape(len(x), -1) for j in columns]
        for i in rows
    ]
    return _image(pixels, channels_last)


def _spans(size: int, taps: int, step: int, pad: int, ceil_mode: bool) -> "list[range]":
    """The positions in each window, as far as the padding goes."""
    count = (math.ceil if ceil_mode else math.floor)((size + 2 * pad - taps) / step) + 1
    starts = [start for start in range(-pad, count * step - pad, step) if start < size]
    return [range(start, min(start + taps, size + pad)) for start in starts]


def _pooled(
    reduce: Any, x: Array, kernel_size: Any, stride: Any, padding: Any, ceil_mode: bool, channels_last: bool
) -> Array:
    """`reduce` gets a window without its padding, and its area with it."""
    x = _channels_first(x, channels_last)
    attrs = np.broadcast_arrays(x.shape[2:], kernel_size, stride or kernel_size, padding or 0)
    rows, columns = (_spans(size, taps, step, pad, ceil_mode) for size, taps, step, pad in zip(*attrs))
    pixels = [
        [reduce(x[..., max(i.start, 0) : i.stop, max(j.start, 0) : j.stop], len(i) * len(j)) for j in columns]
        for i in rows
    ]
    return _image(pixels, channels_last)


@definition("MaxPool2D")
def max_pool(
    x: Array,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = (0, 0),
    ceil_mode: bool = False,
    channels_last: bool = False,
) -> Array:
    def largest(window: Array, area: int) -> Array:
        return window.max((2, 3))

    return _pooled(largest, x, kernel_size, stride, padding, ceil_mode, channels_last)


@definition("AvgPool2D")
def avg_pool(
    x: Array,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = (0, 0),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    channels_last: bool = False,
) -> Array:
    def mean(window: Array, area: int) -> Array:
        return window.sum((2, 3)) / area if count_include_pad else window.mean((2, 3))

    return _pooled(mean, x, kernel_size, stride, padding, ceil_mode, channels_last)
