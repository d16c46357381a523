"""Fourier transforms as matrix products, and the windows and filters that go with them."""

from math import isqrt, pi, prod
from typing import Any, Callable, Optional

import numpy as np

from expanders import primitives as p
from expanders.ir import dtypes, shapes, sizes
from expanders.onnx import protos
from expanders.onnx.adapting import AS_COMPUTED, Opset, adapter, type_rule
from expanders.onnx.ops.windows import expect_to_fit, fitted, frames, moved_axis, sliding
from expanders.onnx.steps import Switch, array, part, shaped, standard
from expanders.onnx.versions import Arguments, changed
from expanders.ops import Declined, Positive, Tensor, concat, full, iota, where
from expanders.ops.linalg.pooling import Windows

# A longer transform is split into two shorter ones, since a matrix grows with the square of the length.
_LONGEST_DIRECT = 512
# Up to this length, STFT is one Conv, and a length with no factors is one matrix.
_LONGEST_MATRIX = 4096
# The most elements of a window or a filter bank, whose sizes a model states in a few bytes.
_LARGEST_TABLE = 2**26
_EARLY_HAMMING = {"alpha": 25 / 46, "beta": 21 / 46}


def _rotations(rows: int, columns: int, length: int, sign: int, dtype: str) -> tuple[Tensor, Tensor]:
    """The cosines and sines of sign * 2 pi * row * column / length. Whole turns are taken off in integers."""
    if type(rows) is type(columns) is type(length) is int:
        angles = np.outer(np.arange(rows), np.arange(columns)) % length * (sign * 2 * pi / length)
        return array(np.cos(angles), dtype), array(np.sin(angles), dtype)
    turns = (iota(rows, "int64")[:, None] * iota(columns, "int64") % length).astype(dtype) / length
    return p.Cos(turns * (2 * pi)), p.Sin(turns * (sign * 2 * pi))


def _basis(rows: int, parts: int, columns: int, length: int, sign: int, dtype: str) -> Tensor:
    """[rows, parts, columns, 2]: what the real part, and any imaginary one, add to each of the result's."""
    cos, sin = (each[:, None, :, None] for each in _rotations(rows, columns, length, sign, dtype))
    return concat([concat([cos, sin], 3), concat([-sin, cos], 3)][:parts], 1)


def _transformed(x: Tensor, length: int, count: int, sign: int) -> Tensor:
    """From [signals, samples, parts] to the first `count` frequencies. Samples up to `length` are 0."""
    signals, samples, parts = x.shape
    is_long = type(length) is int and length > _LONGEST_DIRECT
    short = next(n for n in range(isqrt(length), 0, -1) if length % n == 0) if is_long else 1
    if short == 1:
        if is_long and length > _LONGEST_MATRIX:
            raise Declined(f"its length has the prime factor {length}, past the limit of {_LONGEST_MATRIX}")
        matrix = _basis(samples, parts, count, length, sign, x.dtype).reshape((samples * parts, count * 2))
        return (x.reshape((signals, samples * parts)) @ matrix).reshape((signals, count, 2))
    # Cooley and Tukey: transform the columns of a [long, short] table, turn each element, then the rows.
    long = length // short
    columns = fitted(x, 1, 0, length).reshape((signals, long, short, parts)).swap_axes(1, 2)
    y = _transformed(columns.reshape((signals * short, long, parts)), long, long, sign)
    real, imaginary = y.reshape((signals, short, long, 2)).split(2, 3)
    cos, sin = (each[..., None] for each in _rotations(short, long, length, sign, x.dtype))
    rows = concat([real * cos - imaginary * sin, real * sin + imaginary * cos], 3).swap_axes(1, 2)
    needed = (count + long - 1) // long
    y = _transformed(rows.reshape((signals * long, short, 2)), short, needed, sign)
    return part(
        y.reshape((signals, long, needed, 2)).swap_axes(1, 2).reshape((signals, needed * long, 2)),
        1,
        0,
        count,
    )


def _with_parts(x: Tensor, count: Optional[int]) -> Tensor:
    """x with a last axis of real parts, or of real and imaginary ones. `count` says which, if the op does."""
    x = shaped(x, *[None] * (x.rank - 1), count)
    if int(x.shape[-1]) not in (1, 2):
        raise Declined(f"the last size of its input must be 1 or 2, got {x.shape[-1]}")
    return x


def _fourier(is_computed: bool) -> Callable[..., Tensor]:
    def dft(
        x: Tensor,
        *,
        axis: Optional[int] = None,
        dft_length: Optional[Positive] = None,
        inverse: Switch = 0,
        onesided: Switch = 0,
        opset: Opset,
    ) -> Tensor:
        """One matrix product, or a few for a long signal of fixed length."""
        axis = x.axis((1 if opset < 20 else -2) if axis is None else axis)
        if axis == x.rank - 1:
            raise Declined("the last axis holds the real and imaginary parts, and cannot be transformed")
        is_to_real, size = bool(onesided and inverse), x.shape[axis]
        length = dft_length if dft_length is not None else 2 * (size - 1) if is_to_real else size
        count = length // 2 + 1 if onesided and not inverse else length
        if not is_computed:
            return full((*shapes.with_size(x.shape[:-1], axis, [count]), 2 - is_to_real), 0, x.dtype)
        x = _with_parts(x, 1 + inverse if onesided else None)
        x = moved_axis(
            part(x, axis, 0, sizes.minimum(size, length // 2 + 1 if is_to_real else length)), axis, -2
        )
        *others, samples, parts = x.shape
        if is_to_real:
            # Each frequency but the first and the middle one stands for its mirror image too.
            at = iota(samples)[:, None]
            x = where((at == 0) | (at * 2 == length), x, x * 2)
        signals = x.reshape((prod(others), samples, parts))
        y = _transformed(signals / length if inverse else signals, length, count, 1 if inverse else -1)
        y = y.reshape((*others, count, 2))
        return moved_axis(y[..., :1] if is_to_real else y, -2, axis)

    return dft


adapter("DFT")(_fourier(True))
type_rule("DFT")(_fourier(False))


@changed(20, "DFT")
def _axis_as_an_input(a: Arguments, up: bool) -> None:
    a.given.setdefault("axis", 1 if up else -2)


def _by_frames(x: Tensor, taper: Optional[Tensor], windows: Windows, count: int) -> Tensor:
    cut = frames(x, windows._replace(axis=1))
    is_onesided = sizes.same(x.shape[2], 1) and not sizes.same(count, windows.taps)
    y = standard("DFT", cut if taper is None else cut * taper[:, None], onesided=int(is_onesided))
    return part(y, 2, 0, count)


def _by_convolution(x: Tensor, taper: Optional[Tensor], windows: Windows, count: int) -> Tensor:
    length, parts = int(windows.taps), x.shape[2]
    if x.dtype == "float64" or length > _LONGEST_MATRIX // 2:
        raise Declined("one Conv would be too large, or of float64")
    basis = _basis(length, parts, count, length, -1, x.dtype).transpose((2, 3, 1, 0))
    filters = (basis if taper is None else basis * taper).reshape((count * 2, parts, length))
    y = standard("Conv", x.swap_axes(1, 2), filters, strides=[windows.step])
    return y.swap_axes(1, 2).reshape((x.shape[0], windows.number, count, 2))


def _short_time(compute: Optional[Callable[..., Tensor]]) -> Callable[..., Tensor]:
    def stft(
        x: Tensor,
        taper: Optional[Tensor] = None,
        *,
        frame_step: Positive,
        frame_length: Optional[Positive] = None,
        onesided: Switch = 1,
    ) -> Tensor:
        """One Conv where the target has it, and otherwise a DFT of the frames."""
        x = x[..., None] if len(x.shape) == 2 else shaped(x, None, None, None)
        taper = None if taper is None else shaped(taper, frame_length)
        length = taper.shape[0] if taper is not None else x.shape[1] if frame_length is None else frame_length
        (windows,) = sliding([x.shape[1]], [length], strides=[frame_step])
        expect_to_fit([windows])
        count = length // 2 + 1 if onesided else length
        if compute is None:
            return full((x.shape[0], windows.number, count, 2), 0, x.dtype)
        return compute(_with_parts(x, None), taper, windows, count)

    return stft


adapter("STFT")(_short_time(_by_frames))
adapter("STFT", needs=("Conv",))(_short_time(_by_convolution))
type_rule("STFT")(_short_time(None))


def _table(values: Any, code: int) -> Tensor:
    dtype = protos.dtype_name(code)
    if dtype not in dtypes.REALS:
        raise Declined(f"output_datatype={code} is not supported")
    return values.astype(dtype) if isinstance(values, Tensor) else array(values, dtype)


def _expect_small(count: int) -> None:
    if count > _LARGEST_TABLE:
        raise Declined(f"a result of {count} elements is past the limit of {_LARGEST_TABLE}")


def _sum_of_cosines(size: int, periodic: int, code: int, *factors: float) -> Tensor:
    period = size - 1 + periodic
    turns: Any
    cos: Callable[[Any], Any]
    if type(size) is int:
        _expect_small(size)
        with np.errstate(invalid="ignore"):
            turns, cos = np.arange(size) / period, np.cos
    else:
        turns, cos = iota(size, "float32") / period, p.Cos
    waves = (cos(turns * (2 * pi * at)) * factor for at, factor in enumerate(factors) if at)
    return _table(sum(waves, factors[0]), code)


@adapter("HannWindow", dtypes=(AS_COMPUTED,))
def hann_window(*, size: Positive, output_datatype: int = 1, periodic: Switch = 1) -> Tensor:
    return _sum_of_cosines(size, periodic, output_datatype, 0.5, -0.5)


@adapter("BlackmanWindow", dtypes=(AS_COMPUTED,))
def blackman_window(*, size: Positive, output_datatype: int = 1, periodic: Switch = 1) -> Tensor:
    return _sum_of_cosines(size, periodic, output_datatype, 0.42, -0.5, 0.08)


@adapter("HammingWindow", dtypes=(AS_COMPUTED,))
def hamming_window(
    *,
    size: Positive,
    alpha: float = 0.54,
    beta: float = 0.46,
    output_datatype: int = 1,
    periodic: Switch = 1,
    opset: Opset,
) -> Tensor:
    alpha, beta = (alpha, beta) if opset >= 29 else _EARLY_HAMMING.values()
    return _sum_of_cosines(size, periodic, output_datatype, alpha, -beta)


@changed(29, "HammingWindow")
def _coefficients(a: Arguments, up: bool) -> None:
    for name, early in _EARLY_HAMMING.items():
        if up:
            a.given[name] = early
        else:
            a.require(np.float32(a.value(name)) == np.float32(early), "alpha=25/46 and beta=21/46")
            del a.given[name]


@adapter("MelWeightMatrix", dtypes=(AS_COMPUTED,))
def mel_weights(
    *,
    num_mel_bins: Positive,
    dft_length: Positive,
    sample_rate: Positive,
    lower_edge_hertz: float,
    upper_edge_hertz: float,
    output_datatype: int = 1,
) -> Tensor:
    """A constant. The corners of its triangles lie on whole bins, as in onnxruntime."""
    bands, length = int(num_mel_bins), int(dft_length)
    _expect_small(bands * (length // 2 + 1))
    if not 0 <= lower_edge_hertz <= upper_edge_hertz < (length // 2 + 1) * sample_rate / (length + 1):
        raise Declined("its edges must be in order, and within the spectrum")
    low, high = 2595 * np.log10(1 + np.array([lower_edge_hertz, upper_edge_hertz]) / 700)
    hertz = 700 * (10 ** (np.linspace(low, high, bands + 2, endpoint=False) / 2595) - 1)
    corners, at = np.floor((length + 1) * hertz / int(sample_rate)), np.arange(length // 2 + 1)[:, None]
    left, peak, right = corners[:-2], corners[1:-1], corners[2:]
    slopes = np.where(
        at < peak, (at - left) / np.maximum(peak - left, 1), (right - at) / np.maximum(right - peak, 1)
    )
    return _table(np.where(at == peak, 1, np.maximum(slopes, 0)), output_datatype)
