"""Ops from integers to integers. Each is DequantizeLinear, the op on floats and QuantizeLinear, which is the
form that runtimes know and compute in integers."""

from math import prod
from typing import Any, Callable, Optional

from expanders.ir import shapes
from expanders.ir.shapes import Shape
from expanders.onnx.adapting import adapter
from expanders.onnx.ops.channels_last import in_layout
from expanders.onnx.ops.quantized import as_floats, dequantized, is_single, quantized
from expanders.onnx.ops.windows import AutoPad
from expanders.onnx.protos import MICROSOFT
from expanders.onnx.steps import Switch, part, shaped, standard
from expanders.ops import Declined, Ints, Positive, Tensor, where


def _binary(op_type: str) -> Callable[..., Tensor]:
    def binary(
        a: Tensor,
        a_scale: Tensor,
        a_zero_point: Optional[Tensor],
        b: Tensor,
        b_scale: Tensor,
        b_zero_point: Optional[Tensor],
        c_scale: Tensor,
        c_zero_point: Optional[Tensor] = None,
    ) -> Tensor:
        c = standard(op_type, dequantized(a, a_scale, a_zero_point), dequantized(b, b_scale, b_zero_point))
        return quantized(c, c_scale, c_zero_point, a)

    return binary


adapter("QLinearAdd", MICROSOFT)(_binary("Add"))
adapter("QLinearMul", MICROSOFT)(_binary("Mul"))


@adapter("QLinearSigmoid", MICROSOFT)
def qlinear_sigmoid(
    x: Tensor,
    x_scale: Tensor,
    x_zero_point: Optional[Tensor],
    y_scale: Tensor,
    y_zero_point: Optional[Tensor] = None,
) -> Tensor:
    return quantized(standard("Sigmoid", dequantized(x, x_scale, x_zero_point)), y_scale, y_zero_point, x)


@adapter("QLinearLeakyRelu", MICROSOFT)
def qlinear_leaky_relu(
    x: Tensor,
    x_scale: Tensor,
    x_zero_point: Optional[Tensor],
    y_scale: Tensor,
    y_zero_point: Optional[Tensor] = None,
    *,
    alpha: float = 0.009999999776482582,
) -> Tensor:
    y = standard("LeakyRelu", dequantized(x, x_scale, x_zero_point), alpha=alpha)
    return quantized(y, y_scale, y_zero_point, x)


@adapter("QLinearSoftmax", MICROSOFT)
def qlinear_softmax(
    x: Tensor,
    x_scale: Tensor,
    x_zero_point: Optional[Tensor],
    y_scale: Tensor,
    y_zero_point: Optional[Tensor] = None,
    *,
    opset: int,
    axis: int = -1,
) -> Tensor:
    """Before `opset` 13, the axis and all that follow it count as one."""
    real = dequantized(x, x_scale, x_zero_point)
    if opset >= 13 or axis == -1:
        return quantized(standard("Softmax", real, axis=axis), y_scale, y_zero_point, x)
    rows = real.reshape((*x.shape[: x.axis(axis)], prod(x.shape[axis:])))
    return quantized(standard("Softmax", rows, axis=-1).reshape(x.shape), y_scale, y_zero_point, x)


@adapter("QLinearReduceMean", MICROSOFT)
def qlinear_reduce_mean(
    x: Tensor,
    x_scale: Tensor,
    x_zero_point: Optional[Tensor],
    y_scale: Tensor,
    y_zero_point: Optional[Tensor] = None,
    *,
    axes: Ints,
    keepdims: Switch,
) -> Tensor:
    y = standard("ReduceMean", dequantized(x, x_scale, x_zero_point), axes=axes or None, keepdims=keepdims)
    return quantized(y, y_scale, y_zero_point, x)


@adapter("QLinearGlobalAveragePool", MICROSOFT)
def qlinear_global_average_pool(
    x: Tensor,
    x_scale: Tensor,
    x_zero_point: Optional[Tensor],
    y_scale: Tensor,
    y_zero_point: Optional[Tensor] = None,
    *,
    channels_last: Switch = 0,
) -> Tensor:
    def pooled(x: Tensor) -> Tensor:
        y = standard("GlobalAveragePool", dequantized(x, x_scale, x_zero_point))
        return quantized(y, y_scale, y_zero_point, x)

    return in_layout(pooled, x, channels_last)


def _over_whole_windows(
    x: Tensor, shape: Shape, kernel: Ints, pads: Optional[Ints], strides: Optional[Ints]
) -> Tensor:
    """Unlike AveragePool, the kernel also counts the part of a last window that lies past the padding."""
    rank = len(kernel)
    pads, strides = pads or (0,) * 2 * rank, strides or (1,) * rank
    tail = [pad + stride - 1 for pad, stride in zip(pads[rank:], strides)]
    y = standard(
        "AveragePool", x.pad((0, 0, *pads[:rank]), (0, 0, *tail)), kernel_shape=kernel, strides=strides
    )
    for axis in range(2, x.rank):
        y = part(y, axis, 0, shape[axis])
    return y


@adapter("QLinearAveragePool", MICROSOFT)
def qlinear_average_pool(
    x: Tensor,
    x_scale: Tensor,
    x_zero_point: Optional[Tensor],
    y_scale: Tensor,
    y_zero_point: Optional[Tensor] = None,
    *,
    kernel_shape: Ints,
    auto_pad: Optional[AutoPad] = None,
    ceil_mode: Switch = 0,
    channels_last: Switch = 0,
    count_include_pad: Switch = 0,
    pads: Optional[Ints] = None,
    strides: Optional[Ints] = None,
) -> Tensor:
    window = {"auto_pad": auto_pad, "kernel_shape": kernel_shape, "pads": pads, "strides": strides}

    def pooled(x: Tensor) -> Tensor:
        real = dequantized(x, x_scale, x_zero_point)
        y = standard("AveragePool", real, ceil_mode=ceil_mode, count_include_pad=count_include_pad, **window)
        if ceil_mode and count_include_pad and auto_pad not in ("SAME_UPPER", "SAME_LOWER"):
            y = _over_whole_windows(real, y.shape, kernel_shape, pads, strides)
        return quantized(y, y_scale, y_zero_point, x)

    return in_layout(pooled, shaped(x, *[None] * (len(kernel_shape) + 2)), channels_last)


@adapter("QLinearConcat", MICROSOFT)
def qlinear_concat(y_scale: Tensor, y_zero_point: Tensor, *inputs: Tensor, axis: int) -> Tensor:
    if not inputs or len(inputs) % 3:
        raise Declined("each of its tensors must come with a scale and a zero point")
    parts = [dequantized(*inputs[at : at + 3]) for at in range(0, len(inputs), 3)]
    return quantized(standard("Concat", *parts, axis=axis), y_scale, y_zero_point, y_zero_point)


@adapter("QLinearWhere", MICROSOFT)
def qlinear_where(
    condition: Tensor,
    x: Tensor,
    x_scale: Tensor,
    x_zero_point: Tensor,
    y: Tensor,
    y_scale: Tensor,
    y_zero_point: Tensor,
    z_scale: Tensor,
    z_zero_point: Tensor,
) -> Tensor:
    z = where(condition, dequantized(x, x_scale, x_zero_point), dequantized(y, y_scale, y_zero_point))
    return quantized(z, z_scale, z_zero_point, x)


@adapter("QLinearMatMul")
def qlinear_matmul(
    a: Tensor,
    a_scale: Tensor,
    a_zero_point: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero_point: Tensor,
    y_scale: Tensor,
    y_zero_point: Tensor,
) -> Tensor:
    rows = dequantized(a, a_scale, a_zero_point, axis=-1 if len(a.shape) == 1 else -2)
    y = standard("MatMul", rows, dequantized(b, b_scale, b_zero_point, axis=-1))
    return quantized(y, y_scale, y_zero_point, a)


def _bias(numbers: Optional[Tensor], scale: Tensor) -> Optional[Tensor]:
    """It counts in the unit of the sums that it is added to."""
    if numbers is None:
        return None
    if is_single(scale) or shapes.same(numbers.shape, scale.shape):
        return dequantized(numbers, scale, axis=0)
    return as_floats(numbers) * scale


@adapter("QGemm", MICROSOFT)
def qgemm(
    a: Tensor,
    a_scale: Tensor,
    a_zero_point: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero_point: Optional[Tensor],
    c: Optional[Tensor] = None,
    y_scale: Optional[Tensor] = None,
    y_zero_point: Optional[Tensor] = None,
    *,
    alpha: float = 1.0,
    transA: Switch = 0,
    transB: Switch = 0,
) -> Tensor:
    if (y_scale is None) != (y_zero_point is None):
        raise Declined("y_scale and y_zero_point must be given together")
    a, b = shaped(a, None, None), shaped(b, None, None)
    factors = dequantized(a, a_scale, a_zero_point), dequantized(b, b_scale, b_zero_point, axis=1 - transB)
    y = standard(
        "Gemm", *factors, _bias(c, alpha * a_scale * b_scale), alpha=alpha, transA=transA, transB=transB
    )
    return y if y_scale is None else quantized(y, y_scale, y_zero_point, a)


@adapter("QLinearConv")
def qlinear_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero_point: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero_point: Tensor,
    y_scale: Tensor,
    y_zero_point: Tensor,
    bias: Optional[Tensor] = None,
    *,
    auto_pad: Optional[AutoPad] = None,
    dilations: Optional[Ints] = None,
    group: Positive = 1,
    kernel_shape: Optional[Ints] = None,
    pads: Optional[Ints] = None,
    strides: Optional[Ints] = None,
) -> Tensor:
    window = {"dilations": dilations, "kernel_shape": kernel_shape, "pads": pads, "strides": strides}
    factors = dequantized(x, x_scale, x_zero_point), dequantized(w, w_scale, w_zero_point, axis=0)
    y = standard("Conv", *factors, _bias(bias, x_scale * w_scale), auto_pad=auto_pad, group=group, **window)
    return quantized(y, y_scale, y_zero_point, x)


@adapter("QLinearConv", MICROSOFT)
def qlinear_conv_in_layout(
    x: Tensor, *others: Optional[Tensor], channels_last: Switch = 0, **window: Any
) -> Tensor:
    """The standard op, with channels_last."""
    return in_layout(lambda x: standard("QLinearConv", x, *others, **window), x, channels_last)
