"""Pools over any number of axes, and LRN, which pools over the channels."""

from collections.abc import Sequence
from functools import reduce
from math import inf, prod
from typing import Callable, Literal, Optional

import numpy as np

from expanders.ir import dtypes, sizes
from expanders.ir.tensor import without_overflow
from expanders.onnx.adapting import Outputs, adapter
from expanders.onnx.ops.windows import (
    AutoPad,
    as_images,
    expect_to_fit,
    from_the_first_window,
    padded,
    per_axis,
    sliding,
    span_of,
)
from expanders.onnx.steps import Switch, array, ours, shaped, standard
from expanders.onnx.versions import Arguments, changed
from expanders.ops import (
    Declined,
    Ints,
    Numeric,
    Positive,
    Sizes,
    Steps,
    Tensor,
    full,
    iota,
    sqrt,
    where,
)
from expanders.ops.linalg.pooling import Windows, winner
from expanders.ops.stable import is_half

Sums = Callable[[Tensor, Sequence[Windows], float], Tensor]


def _rounded_up(windows: Sequence[Windows], ceil_mode: int) -> list[Windows]:
    """Rounding up adds no window that would start beyond the input."""
    found = []
    for each in windows:
        if ceil_mode:
            span = span_of(each.taps, each.gap)
            tail = sizes.minimum(each.tail + each.step - 1, span - 1)
            each = each._replace(tail=tail, number=(each.size + each.padding + tail - span) // each.step + 1)
        if type(each.size) is int:
            reach = (each.number - 1) * each.step + span_of(each.taps, each.gap)
            each = each._replace(tail=max(reach - each.padding - each.size, 0))
        found.append(each)
    expect_to_fit(found)
    return found


def _expect_settled_padding(kernel_shape: Steps, auto_pad: str, dilations: Optional[Steps]) -> None:
    """AveragePool needs no such check: ONNX's node tests settle it for the spec."""
    if auto_pad.startswith("SAME") and any(
        taps > 1 < gap for taps, gap in zip(kernel_shape, dilations or ())
    ):
        raise Declined(
            f"with dilations, onnxruntime and the spec pad {auto_pad} differently; give pads instead"
        )


def _pooling(
    x: Tensor,
    kernel_shape: Steps,
    auto_pad: str,
    pads: Optional[Sizes],
    strides: Optional[Steps],
    dilations: Optional[Steps],
    ceil_mode: int,
) -> tuple[Tensor, list[Windows], list[Windows]]:
    """x with its rank, the windows, and the windows with the padding that the node asks for."""
    x = as_images(x, len(kernel_shape))
    stated = sliding(x.shape[2:], kernel_shape, auto_pad, pads, strides, dilations)
    x, stated = from_the_first_window(x, stated, auto_pad)
    return x, _rounded_up(stated, ceil_mode and not auto_pad.startswith("SAME")), stated


@adapter("MaxPool", dtypes=("x", "int64"))
def max_pool(
    x: Numeric,
    *,
    kernel_shape: Steps,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: Switch = 0,
    dilations: Optional[Steps] = None,
    pads: Optional[Sizes] = None,
    storage_order: Switch = 0,
    strides: Optional[Steps] = None,
    outputs: Outputs,
) -> tuple[Tensor, Optional[Tensor]]:
    """An axis at a time. Of equal elements, the index is the first one's."""
    _expect_settled_padding(kernel_shape, auto_pad, dilations)
    whole = as_images(x, len(kernel_shape))
    x, windows, _ = _pooling(whole, kernel_shape, auto_pad, pads, strides, dilations, ceil_mode)
    if x is not whole:
        raise Declined(
            f"runtimes disagree where auto_pad={auto_pad} skips the first elements; state the pads"
        )
    lowest = -inf if x.dtype in dtypes.FLOATS else dtypes.FINITE_RANGE[x.dtype][0]
    y = x
    # The last axis is the slowest to take elements from, so it waits until there are the fewest.
    for each in windows:
        y = each.reduce(each.padded(y, lowest), winner)
    return y, _places_of_maxima(x, windows, lowest, storage_order) if outputs > 1 else None


def _places_of_maxima(x: Tensor, windows: Sequence[Windows], lowest: float, is_column_major: int) -> Tensor:
    image = x.shape[2:]
    places = iota(prod(image), "int64").reshape((1, 1, *(image[::-1] if is_column_major else image)))
    if is_column_major:
        places = places.transpose((0, 1, *range(x.rank - 1, 1, -1)))
    for each in reversed(windows):
        values, candidates = each.padded(x, lowest), each.padded(places, -1)
        x, places = each.tap(values, 0), each.tap(candidates, 0)
        for at in range(1, each.taps):
            value = each.tap(values, at)
            # Padding ties with the lowest value, and must lose to it.
            wins = (x < value) | (places < 0)
            x, places = where(wins, value, x), where(wins, each.tap(candidates, at), places)
    return places + iota(prod(x.shape[:2]), "int64").reshape((*x.shape[:2], *[1] * len(image))) * prod(image)


@adapter("MaxUnpool")
def max_unpool(
    x: Tensor,
    indices: Tensor,
    *,
    kernel_shape: Steps,
    output_shape: Optional[Ints] = None,
    pads: Optional[Sizes] = None,
    strides: Optional[Steps] = None,
) -> Tensor:
    """A scatter into zeros. Overlapping windows may name one place twice, with the same value."""
    x = as_images(x, len(kernel_shape))
    windows = sliding(x.shape[2:], kernel_shape, "NOTSET", pads, strides)
    image = [(each.size - 1) * each.step + each.taps - each.padding - each.tail for each in windows]
    shape = per_axis("output_shape", output_shape, x.rank, 0) if output_shape else (*x.shape[:2], *image)
    places, values = (each.reshape((x.count(),)) for each in (shaped(indices, *x.shape), x))
    return standard("ScatterElements", full((prod(shape),), 0, x.dtype), places, values).reshape(shape)


def _by_slices(x: Tensor, windows: Sequence[Windows], divisor: float) -> Tensor:
    def sums(x: Tensor) -> Tensor:
        return reduce(lambda x, each: each.sums(x), windows, x) / divisor

    return without_overflow(sums, x, headroom=divisor if is_half(x) else 1)


def _by_convolution(x: Tensor, windows: Sequence[Windows], divisor: float) -> Tensor:
    if x.dtype == "float64":
        raise Declined("runtimes have no Conv of float64")
    ends = [*[each.padding for each in windows], *[each.tail for each in windows]]
    if not all(type(each) is int for each in ends):
        x, ends = padded(x, windows), []
    group = x.shape[1] if type(x.shape[1]) is int else 1
    y = standard(
        "Conv",
        x.reshape((x.shape[0] * x.shape[1] // group, group, *x.shape[2:])),
        array(np.full((group, 1, *[each.taps for each in windows]), 1 / divisor), x.dtype),
        group=group,
        pads=ends or None,
        strides=[each.step for each in windows],
        dilations=[each.gap for each in windows],
    )
    image = [each.number for each in windows]
    return shaped(y, None, None, *image).reshape((*x.shape[:2], *image))


def _norm(x: Tensor, p: int, total: Callable[[Tensor], Tensor]) -> Tensor:
    return total(abs(x)) if p == 1 else sqrt(total(x * x)) if p == 2 else total(abs(x) ** p) ** (1 / p)


def _summing_pools(sums: Sums, *needs: str) -> None:
    @adapter("AveragePool", needs=needs)
    def average_pool(
        x: Tensor,
        *,
        kernel_shape: Steps,
        auto_pad: AutoPad = "NOTSET",
        ceil_mode: Switch = 0,
        count_include_pad: Switch = 0,
        dilations: Optional[Steps] = None,
        pads: Optional[Sizes] = None,
        strides: Optional[Steps] = None,
    ) -> Tensor:
        """What `ceil_mode` adds past the padding counts only with `count_include_pad` and dilations.

        ONNX's node tests count it there. Without dilations, PyTorch and onnxruntime settle it.
        """
        x, windows, stated = _pooling(x, kernel_shape, auto_pad, pads, strides, dilations, ceil_mode)
        factor: Optional[Tensor] = None
        for each, own in zip(windows, stated):
            tail = each.tail if max(dilations or [1]) > 1 else sizes.minimum(own.tail, each.tail)
            counts = each.counts(own.padding, tail, x) if count_include_pad else each.counts(0, 0, x)
            if isinstance(counts, Tensor):
                share = each.taps / where(counts > 0, counts, 1)
                factor = share if factor is None else factor * share
        y = sums(x, windows, prod(kernel_shape))
        return y if factor is None else y * factor

    @adapter("LpPool", needs=needs)
    def lp_pool(
        x: Tensor,
        *,
        kernel_shape: Steps,
        auto_pad: AutoPad = "NOTSET",
        ceil_mode: Switch = 0,
        dilations: Optional[Steps] = None,
        p: Positive = 2,
        pads: Optional[Sizes] = None,
        strides: Optional[Steps] = None,
    ) -> Tensor:
        _expect_settled_padding(kernel_shape, auto_pad, dilations)
        x, windows, _ = _pooling(x, kernel_shape, auto_pad, pads, strides, dilations, ceil_mode)
        return _norm(x, p, lambda powers: sums(powers, windows, 1))


_summing_pools(_by_slices)
_summing_pools(_by_convolution, "Conv")


def _as_our_pool(op_type: str, name: str) -> None:
    """For a target that lists our pool whole, which takes two axes and even padding."""

    @adapter(op_type, needs=(name,))
    def shortcut(
        x: Tensor,
        *,
        kernel_shape: Steps,
        auto_pad: Literal["NOTSET"] = "NOTSET",
        ceil_mode: Switch = 0,
        count_include_pad: Switch = 0,
        dilations: Steps = (1, 1),
        pads: Sizes = (0, 0, 0, 0),
        storage_order: Switch = 0,
        strides: Steps = (1, 1),
    ) -> Tensor:
        if len(kernel_shape) != 2 or pads[:2] != pads[2:] or max(dilations) > 1:
            raise Declined(f"{name} cannot say it")
        attrs = {
            "kernel_size": kernel_shape,
            "stride": strides,
            "padding": pads[:2],
            "ceil_mode": bool(ceil_mode),
        }
        counting = {"count_include_pad": bool(count_include_pad)} if op_type == "AveragePool" else {}
        return ours(name, as_images(x, 2), **attrs, **counting)


_as_our_pool("MaxPool", "MaxPool2D")
_as_our_pool("AveragePool", "AvgPool2D")


@changed(10, "MaxPool")
@changed(18, "LpPool")
@changed(19, "AveragePool")
def _dilations(a: Arguments, up: bool) -> None:
    if not up and set(a.given.get("dilations", ())) <= {1}:
        a.given.pop("dilations", None)


@changed(19, "AveragePool")
def _negative_padding(a: Arguments, up: bool) -> None:
    """onnxruntime refuses it in the earlier versions."""
    if not up and a.value("auto_pad").startswith("SAME"):
        pairs = zip(a.value("strides", ()), a.value("kernel_shape"))
        a.require(all(step <= taps for step, taps in pairs), "explicit pads for a stride past its window")


@changed(22, "MaxPool", "AveragePool", "LpPool")
def _no_window_in_the_padding(a: Arguments, up: bool) -> None:
    """Before, `ceil_mode` could add a window that starts beyond the input. Explicit padding never does."""
    if up or not a.value("ceil_mode"):
        return
    kernel, auto_pad = a.value("kernel_shape"), a.value("auto_pad")
    if auto_pad.startswith("SAME"):
        del a.given["ceil_mode"]
        return
    image = a.operands[0].shape[2:]
    if len(image) != len(kernel):
        image = tuple(sizes.fresh() for _ in kernel)
    stated = sliding(image, kernel, auto_pad, a.value("pads"), a.value("strides"), a.value("dilations"))
    windows = _rounded_up(stated, 1)
    earlier = [
        (w.size + w.padding + w.tail + w.step - 1 - span_of(w.taps, w.gap)) // w.step + 1 for w in stated
    ]
    if all(sizes.same(each.number, number) for each, number in zip(windows, earlier)):
        return
    a.require(
        all(each.tail < each.taps for each in windows)
        and not (a.value("count_include_pad") and any(w.tail > own.tail for w, own in zip(windows, stated))),
        "no window that ceil_mode would start in the padding",
    )
    del a.given["ceil_mode"]
    a.given.pop("auto_pad", None)
    a.given["pads"] = (*[each.padding for each in windows], *[each.tail for each in windows])


@adapter("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    return x.mean(range(2, x.rank))


@adapter("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return x.max(range(2, x.rank))


@adapter("GlobalLpPool")
def global_lp_pool(x: Tensor, *, p: Positive = 2) -> Tensor:
    return _norm(x, p, lambda powers: powers.sum(range(2, x.rank)))


@adapter("LRN")
def local_response_norm(
    x: Tensor, *, size: Positive, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    channels = Windows(1, x.shape[: x.rank][1], size, 1, x.shape[1], (size - 1) // 2, size // 2)
    # Scaled first, so that float16 holds the squares.
    scaled = x * (abs(alpha) / size) ** 0.5
    total = channels.sums(scaled * scaled)
    return x * (bias + total if alpha >= 0 else bias - total) ** -beta
