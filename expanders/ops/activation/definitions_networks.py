"""The activations of today's networks."""

import numpy as np

from expanders.ops.activation.definitions import elu, gelu, gelu_grad, silu
from expanders.ops.defining import Array, beside_channels, definition, logistic, times


@definition("GeluExt")
def gelu_ext(x: Array, approximate: str = "none") -> Array:
    return gelu(x, approximate)


@definition("GeluGradExt")
def gelu_grad_ext(dy: Array, x: Array, approximate: str = "none") -> Array:
    return gelu_grad(dy, x, x, approximate)


@definition("Swiglu")
def swiglu(x: Array, dim: int = -1) -> Array:
    a, b = np.split(x, 2, dim)
    return silu(a) * b


@definition("GLU")
def glu(x: Array, axis: int = -1) -> Array:
    a, b = np.split(x, 2, axis)
    return a * logistic(b)


@definition("MishExt")
def mish(x: Array) -> Array:
    return times(np.tanh(np.logaddexp(0, x)), x)


@definition("SeLUExt")
def selu(x: Array) -> Array:
    return 1.0507009873554805 * elu(x, 1.6732632423543772)


@definition("CeLU")
def celu(x: Array, alpha: float = 1.0) -> Array:
    return np.where(x > 0, x, alpha * np.expm1(x / alpha))


@definition("PReLU")
def prelu(x: Array, weight: Array, channels_last: bool = False) -> Array:
    slope = weight.item() if weight.size == 1 else np.expand_dims(weight, beside_channels(x, channels_last))
    return np.where(x > 0, x, times(slope, x))


@definition("ReLU6")
def relu6(x: Array) -> Array:
    return np.clip(x, 0, 6)


@definition("LogSigmoid")
def log_sigmoid(x: Array) -> Array:
    return -np.logaddexp(0, -x)


@definition("SoftShrink")
def soft_shrink(x: Array, lambd: float = 0.5) -> Array:
    return np.sign(x) * np.maximum(np.abs(x) - lambd, 0)
