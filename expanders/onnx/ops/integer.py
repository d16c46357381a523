"""Products of integers, whose sums are exact, and the ops that scale those sums back to floats."""

from functools import reduce
from math import prod
from typing import Optional, Union

from expanders import primitives as p
from expanders.ir import sizes
from expanders.ir.builder import current
from expanders.onnx.adapting import adapter
from expanders.onnx.ops.quantized import as_floats, is_single
from expanders.onnx.ops.windows import AutoPad
from expanders.onnx.protos import MICROSOFT
from expanders.onnx.steps import part, shaped, standard, standard_results, trailing
from expanders.ops import Declined, Ints, Positive, Tensor

# No number of 8 bits is further than this from its zero point.
_LARGEST = 255
# Up to this, float32 holds every whole number.
_EXACT = 2**24
_TERMS = _EXACT // (_LARGEST + 1) ** 2


def _centred(x: Tensor, zero_point: Optional[Tensor], dtype: str) -> Tensor:
    if x.dtype not in ("int8", "uint8"):
        raise Declined(f"its factors must be int8 or uint8, got {x.dtype}")
    if zero_point is None:
        return x.astype(dtype)
    return x.astype(dtype) - (zero_point.reshape(()) if is_single(zero_point) else zero_point).astype(dtype)


@adapter("MatMulInteger")
def matmul_integer(
    a: Tensor, b: Tensor, a_zero_point: Optional[Tensor] = None, b_zero_point: Optional[Tensor] = None
) -> Tensor:
    """In float32, which runtimes multiply far faster, as many terms at a time as stay exact."""
    a = trailing(a, -1) if b.rank == 2 else a
    if a_zero_point is not None and a_zero_point.rank == 1 and a.rank > 1:
        a_zero_point = a_zero_point[:, None]
    terms = b.shape[max(b.rank - 2, 0)]
    a = shaped(a, *a.shape[:-1], terms)
    if isinstance(terms, sizes.Size) or not terms or current().float_dtype == "float16":
        return _centred(a, a_zero_point, "int32") @ _centred(b, b_zero_point, "int32")
    a, b = _centred(a, a_zero_point, "float32"), _centred(b, b_zero_point, "float32")
    spans = [(begin, min(begin + _TERMS, terms)) for begin in range(0, terms, _TERMS)]
    sums = [part(a, -1, *span) @ part(b, max(b.rank - 2, 0), *span) for span in spans]
    return reduce(p.Add, [each.astype("int32") for each in sums])


@adapter("ConvInteger")
def conv_integer(
    x: Tensor,
    w: Tensor,
    x_zero_point: Optional[Tensor] = None,
    w_zero_point: Optional[Tensor] = None,
    *,
    auto_pad: Optional[AutoPad] = None,
    dilations: Optional[Ints] = None,
    group: Positive = 1,
    kernel_shape: Optional[Ints] = None,
    pads: Optional[Ints] = None,
    strides: Optional[Ints] = None,
) -> Tensor:
    """Conv takes only floats. Where a sum could pass what they hold, it is done a digit of w at a time."""
    terms = prod(w.shape[1 : w.rank])
    if isinstance(terms, sizes.Size):
        raise sizes.UnknownSize(terms, "an exact ConvInteger")
    largest_digit = _EXACT // (_LARGEST * max(terms, 1))
    if not largest_digit or current().float_dtype == "float16":
        raise Declined(f"sums of {terms} products would not be exact in {current().float_dtype}")
    if w_zero_point is not None:
        w_zero_point = w_zero_point.reshape((-1, *[1] * (w.rank - 1)))
    x, rest = _centred(x, x_zero_point, "float32"), _centred(w, w_zero_point, "float32")
    window = {"dilations": dilations, "kernel_shape": kernel_shape, "pads": pads, "strides": strides}

    def sums(digits: Tensor) -> Tensor:
        # A runtime may convolve by a transform, which is not exact to the last bit.
        return p.Round(standard("Conv", x, digits, auto_pad=auto_pad, group=group, **window)).astype("int32")

    base, unit = 2 ** largest_digit.bit_length(), 1
    lower: Union[Tensor, int] = 0
    while -(-_LARGEST // unit) > largest_digit:
        above = p.Round(rest * (1 / base))
        lower, rest, unit = sums(rest - above * base) * unit + lower, above, unit * base
    return sums(rest) * unit + lower


@adapter("MatMulInteger16", MICROSOFT)
def matmul_integer16(a: Tensor, b: Tensor) -> Tensor:
    dtype = "uint32" if a.dtype == b.dtype == "uint16" else "int32"
    return standard("MatMul", a.astype(dtype), b.astype(dtype))


@adapter("MulInteger", MICROSOFT)
def mul_integer(
    a: Tensor, a_zero_point: Optional[Tensor], b: Tensor, b_zero_point: Optional[Tensor] = None
) -> Tensor:
    return _centred(a, a_zero_point, "int32") * _centred(b, b_zero_point, "int32")


@adapter("MatMulIntegerToFloat", MICROSOFT)
def matmul_integer_to_float(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    a_zero_point: Optional[Tensor] = None,
    b_zero_point: Optional[Tensor] = None,
    bias: Optional[Tensor] = None,
) -> Tensor:
    sums = standard("MatMulInteger", a, b, a_zero_point, b_zero_point)
    a_scale, b_scale = (each.reshape(()) if is_single(each) else each for each in (a_scale, b_scale))
    y = as_floats(sums) * (a_scale * b_scale)
    return shaped(y if bias is None else y + bias, *sums.shape)


@adapter("DynamicQuantizeMatMul", MICROSOFT)
def dynamic_quantize_matmul(
    a: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero_point: Optional[Tensor] = None,
    bias: Optional[Tensor] = None,
) -> Tensor:
    numbers, scale, zero_point = standard_results(3, "DynamicQuantizeLinear", trailing(a, -1))
    return matmul_integer_to_float(numbers, b, scale, b_scale, zero_point, b_zero_point, bias)
