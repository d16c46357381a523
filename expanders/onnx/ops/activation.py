"""Elementwise ops, and Softmax."""

from math import pi, sqrt
from typing import Callable, Literal, Optional

from expanders.ir import sizes
from expanders.ir.shapes import UNKNOWN_RANK
from expanders.onnx.adapting import Opset, adapter
from expanders.onnx.protos import MICROSOFT
from expanders.onnx.steps import in_floats, ours, shaped, standard, trailing
from expanders.ops import Declined, Tensor, erf, exp, log1p, maximum, tanh, where
from expanders.ops.activation.gates import swish as gated
from expanders.ops.stable import below_maximum, clamp, is_half
from expanders.ops.stable import log_softmax as stable_log_softmax
from expanders.ops.stable import softmax as stable_softmax
from expanders.primitives.polynomials import log_of_gaussian_tail

Approximation = Literal["none", "tanh"]


def _same_as(op: str) -> Callable[[Tensor], Tensor]:
    return lambda x: ours(op, x)


for _op in ("Atanh", "Cosh", "Relu", "Sigmoid", "Sinh", "Softplus", "Softsign"):
    adapter(_op)(_same_as(_op))
for _op, _ours in {
    "Acosh": "AcoshExt",
    "Asinh": "AsinhExt",
    "HardSwish": "HSwish",
    "Mish": "MishExt",
}.items():
    adapter(_op)(_same_as(_ours))


@adapter("Gelu")
def gelu(x: Tensor, *, approximate: Approximation = "none") -> Tensor:
    """As onnxruntime computes it, in the steps that runtimes fuse again. So it is 0 below about -5.5."""
    inner = erf(x / sqrt(2)) if approximate == "none" else tanh(sqrt(2 / pi) * (x + 0.044715 * (x * x * x)))
    # Halved first in float16, where 2 x may overflow.
    return x * ((inner + 1) * 0.5) if x.dtype == "float16" else x * (inner + 1) * 0.5


def _gelu_by(primitive: str, form: str) -> None:
    @adapter("Gelu", needs=(primitive,))
    def shortcut(x: Tensor, *, approximate: Approximation = "none") -> Tensor:
        if approximate != form:
            raise Declined(f"it has no use for {primitive}")
        return gelu(x, approximate=approximate)


_gelu_by("Erf", "none")
_gelu_by("Tanh", "tanh")


@adapter("Gelu", needs=("Exp",))
def gelu_without_selects(x: Tensor, *, approximate: Approximation = "none") -> Tensor:
    """For a target with no Erf or Tanh, whose lowering is more accurate than a model needs, and slow."""
    if x.dtype != "float32":
        raise Declined("its polynomial is for float32")
    if approximate == "tanh":
        return x / (1 + exp(x * (x * x * (0.044715 * -sqrt(8 / pi)) - sqrt(8 / pi))))
    below = maximum(-abs(x), -16)
    return maximum(x, 0) + below * exp(log_of_gaussian_tail(below))


@adapter("GeGLU")
def geglu(gate: Tensor, value: Tensor, *, approximate: Approximation = "none") -> Tensor:
    return standard("Gelu", gate, approximate=approximate) * value


@adapter("Swish")
def swish(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return gated(x, alpha)


@adapter("SwiGLU")
def swiglu(gate: Tensor, value: Tensor, *, alpha: float = 1.0) -> Tensor:
    return standard("Swish", gate, alpha=alpha) * value


@adapter("Elu")
def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return ours("EluExt", x, alpha=alpha)


@adapter("Celu")
def celu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return ours("CeLU", x, alpha=alpha)


@adapter("Selu")
def selu(x: Tensor, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323) -> Tensor:
    return gamma * elu(x, alpha=alpha)


@adapter("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float = 0.009999999776482582) -> Tensor:
    return ours("LeakyReLUExt", x, negative_slope=alpha)


@adapter("PRelu")
def prelu(x: Tensor, slope: Tensor) -> Tensor:
    """Unlike our PReLU's weight, the slope is broadcast from the last axis."""
    return where(x < 0, slope * x, x)


@adapter("HardSigmoid")
def hard_sigmoid(x: Tensor, *, alpha: float = 0.20000000298023224, beta: float = 0.5) -> Tensor:
    return clamp(alpha * x + beta, 0, 1)


@adapter("Shrink")
def shrink(x: Tensor, *, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    wide = in_floats(x)
    return where(wide < -lambd, wide + bias, where(wide > lambd, wide - bias, 0)).astype(x.dtype)


@adapter("ThresholdedRelu")
def thresholded_relu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return where(x > alpha, x, 0)


def over_classes(
    formula: Callable[[Tensor, tuple[int, ...]], Tensor], x: Tensor, axis: Optional[int], opset: int
) -> Tensor:
    """Before opset 13, the axis and all that follow it count as one."""
    if opset >= 13:
        x = trailing(x, axis := -1 if axis is None else axis)
        return formula(x, (x.axis(axis),))
    axis = 1 if axis is None else axis
    if x.shape == UNKNOWN_RANK and axis >= 0:
        x = trailing(x)
        return formula(shaped(standard("Flatten", x, axis=axis), None, None), (1,)).reshape(x.shape)
    x = trailing(x, axis)
    return formula(x, tuple(range(x.axis(axis), x.rank)))


@adapter("Softmax")
def softmax(x: Tensor, *, axis: Optional[int] = None, opset: Opset) -> Tensor:
    """As in onnxruntime, a row that holds +inf is NaN."""
    return over_classes(lambda x, axes: stable_softmax(x, axes, takes_infinity=False), x, axis, opset)


@adapter("LogSoftmax")
def log_softmax(x: Tensor, *, axis: Optional[int] = None, opset: Opset) -> Tensor:
    return over_classes(accurate_log_softmax, x, axis, opset)


def _as_the_last_axis(op_type: str) -> None:
    """Every opset means the same by the last axis."""

    @adapter(op_type, needs=(op_type,))
    def shortcut(x: Tensor, *, axis: Optional[int] = None, opset: Opset) -> Tensor:
        def moved(x: Tensor, axes: tuple[int, ...]) -> Tensor:
            if axes[1:]:
                return standard(op_type, x.reshape((*x.shape[: axes[0]], x.count(axes))), axis=-1).reshape(
                    x.shape
                )
            return standard(op_type, x.swap_axes(axes[0], -1), axis=-1).swap_axes(axes[0], -1)

        return over_classes(moved, x, axis, opset)


for _op in ("Softmax", "LogSoftmax", "Hardmax"):
    _as_the_last_axis(_op)


def accurate_log_softmax(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    """ONNX asks for relative accuracy near 0, which our LogSoftmax trades for one pass less.

    So the largest class's 1 is kept out of the sum, where it would swallow the others.
    """
    if is_half(x) and not sizes.surely_less(x.count(axes), 2**11):
        # float16 could not count the ties.
        return stable_log_softmax(x, axes)
    shifted = below_maximum(x, axes)
    largest = shifted == 0
    others = where(largest, 0, exp(shifted)).sum(axes)
    ties = largest.astype(x.dtype).sum(axes) - 1
    return shifted - log1p(others + ties)


@adapter("Gelu", MICROSOFT)
@adapter("BiasGelu", MICROSOFT)
def bias_gelu(x: Tensor, bias: Optional[Tensor] = None) -> Tensor:
    return standard("Gelu", x if bias is None else x + bias)


@adapter("FastGelu", MICROSOFT)
def fast_gelu(x: Tensor, bias: Optional[Tensor] = None) -> Tensor:
    return standard("Gelu", x if bias is None else x + bias, approximate="tanh")


@adapter("GemmFastGelu", MICROSOFT)
def gemm_fast_gelu(x: Tensor, w: Tensor, bias: Optional[Tensor] = None) -> Tensor:
    return fast_gelu(standard("MatMul", x, w), bias)


@adapter("BiasSplitGelu", MICROSOFT)
def bias_split_gelu(x: Tensor, bias: Tensor) -> Tensor:
    value, gate = (trailing(x, -1) + bias).split(2, -1)
    return value * standard("Gelu", gate)


@adapter("BiasAdd", MICROSOFT)
def bias_add(x: Tensor, bias: Tensor, skip: Tensor) -> Tensor:
    return x + bias + skip


@adapter("QuickGelu", MICROSOFT)
def quick_gelu(x: Tensor, *, alpha: float = 1.7020000219345093) -> Tensor:
    return x * standard("Sigmoid", alpha * x)
