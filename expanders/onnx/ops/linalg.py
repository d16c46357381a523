"""Products, and those that onnxruntime joins to an activation."""

from typing import Literal, Optional

from expanders.ir import dtypes
from expanders.ir.shapes import UNKNOWN_RANK
from expanders.onnx.adapting import Opset, adapter
from expanders.onnx.protos import MICROSOFT
from expanders.onnx.steps import Switch, shaped, standard, trailing
from expanders.ops import Declined, Tensor, full, matmul, tanh

Ints = tuple[int, ...]

# Each activation's attrs, in the order in which onnxruntime lists their values.
_ACTIVATIONS = {
    "Celu": ("alpha",),
    "Clip": ("min", "max"),
    "Elu": ("alpha",),
    "HardSigmoid": ("alpha", "beta"),
    "HardSwish": (),
    "LeakyRelu": ("alpha",),
    "ParametricSoftplus": ("alpha", "beta"),
    "Relu": (),
    "ScaledTanh": ("alpha", "beta"),
    "Selu": ("alpha", "gamma"),
    "Sigmoid": (),
    "Softplus": (),
    "Softsign": (),
    "Tanh": (),
    "ThresholdedRelu": ("alpha",),
}


def _attr_names(activation: str) -> tuple[str, ...]:
    if activation and activation not in _ACTIVATIONS:
        raise Declined(f"activation={activation} is not supported")
    return _ACTIVATIONS.get(activation, ())


def _activated(x: Tensor, activation: str, values: tuple[float, ...]) -> Tensor:
    names = _attr_names(activation)
    if len(values) < len(names):
        raise Declined(f"activation={activation} needs its {' and '.join(names)}")
    if activation == "Clip":
        return standard("Clip", x, *[full((), each, x.dtype) for each in values[:2]])
    if activation == "ScaledTanh":
        return values[0] * tanh(values[1] * x)
    if activation == "ParametricSoftplus":
        return values[0] * standard("Softplus", values[1] * x)
    return standard(activation, x, **dict(zip(names, values))) if activation else x


def _scaled(x: Tensor, factor: float) -> Tensor:
    if x.dtype in dtypes.INTEGERS and not float(factor).is_integer():
        raise Declined("integers cannot be scaled by a fraction")
    return x * (int(factor) if x.dtype in dtypes.INTEGERS else factor)


def _transposed(x: Tensor, last_two: int, batch: int = 0) -> Tensor:
    if batch and x.rank > 2:
        x = x.transpose((*range(1, x.rank - 1), 0, x.rank - 1))
    if last_two and x.shape == UNKNOWN_RANK:
        return standard("Einsum", x, equation="...ij->...ji")
    return x.swap_axes(-1, -2) if last_two and x.rank > 1 else x


@adapter("MatMul")
def matrix_product(a: Tensor, b: Tensor) -> Tensor:
    return (trailing(a, -1) if b.shape != UNKNOWN_RANK and b.rank == 2 else a) @ b


@adapter("Gemm")
def gemm(
    a: Tensor,
    b: Tensor,
    c: Optional[Tensor] = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: Switch = 0,
    transB: Switch = 0,
    opset: Opset,
) -> Tensor:
    a = shaped(a, None, None) if opset < 29 else a
    a, b = trailing(_transposed(a, transA), -1), shaped(b, None, None)
    y = _scaled(matmul(a, b, transpose_b=bool(transB)) if a.rank > 1 else a @ _transposed(b, transB), alpha)
    return y if c is None or beta == 0 else y + _scaled(c, beta)


@adapter("FusedGemm", MICROSOFT)
def fused_gemm(
    a: Tensor,
    b: Tensor,
    c: Optional[Tensor] = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: Switch = 0,
    transB: Switch = 0,
    activation: str = "",
    activation_alpha: Optional[float] = None,
    activation_beta: Optional[float] = None,
    activation_gamma: Optional[float] = None,
) -> Tensor:
    y = standard("Gemm", a, b, c, alpha=alpha, beta=beta, transA=transA, transB=transB)
    given = {"alpha": activation_alpha, "beta": activation_beta, "gamma": activation_gamma}
    values = (given.get(name) for name in _attr_names(activation))
    return _activated(y, activation, tuple(value for value in values if value is not None))


@adapter("FusedMatMul", MICROSOFT)
def fused_matmul(
    a: Tensor,
    b: Tensor,
    *,
    alpha: float = 1.0,
    transA: Switch = 0,
    transB: Switch = 0,
    transBatchA: Switch = 0,
    transBatchB: Switch = 0,
) -> Tensor:
    return (
        standard("MatMul", _transposed(a, transA, transBatchA), _transposed(b, transB, transBatchB)) * alpha
    )


@adapter("FusedConv", MICROSOFT)
def fused_conv(
    x: Tensor,
    weight: Tensor,
    bias: Optional[Tensor] = None,
    addend: Optional[Tensor] = None,
    *,
    activation: str = "",
    activation_params: tuple[float, ...] = (),
    auto_pad: Optional[Literal["NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"]] = None,
    dilations: Optional[Ints] = None,
    group: Optional[int] = None,
    kernel_shape: Optional[Ints] = None,
    pads: Optional[Ints] = None,
    strides: Optional[Ints] = None,
) -> Tensor:
    window = {"dilations": dilations, "kernel_shape": kernel_shape, "pads": pads, "strides": strides}
    y = standard("Conv", x, weight, bias, auto_pad=auto_pad, group=group, **window)
    return _activated(y if addend is None else y + addend, activation, activation_params)
