"""Activations and their gradients."""

import math
from typing import Any

import numpy as np

from expanders.ir.arrays import over
from expanders.ops.arithmetic.definitions import erfc
from expanders.ops.defining import (
    Array,
    beside_channels,
    definition,
    log_probabilities,
    logistic,
    signed_unit,
    times,
    unit,
)


def _gelu_gate(x: Array, approximate: str) -> Array:
    """What GeLU multiplies x by, and its derivative."""
    if approximate == "none":
        return erfc(-x / math.sqrt(2)) / 2, np.exp(-(x**2) / 2) / math.sqrt(2 * math.pi)
    scale = 2 * math.sqrt(2 / math.pi)
    logit = scale * (x + 0.044715 * x**3)
    return logistic(logit), times(logistic(logit) * logistic(-logit), scale * (1 + 3 * 0.044715 * x**2))


@definition("GeLU")
def gelu(x: Array, approximate: str = "tanh") -> Array:
    return times(_gelu_gate(x, approximate)[0], x)


@definition("GeLUGrad", domain=lambda dy, x, y: (dy, x, gelu(x) if y.shape == x.shape else y))
def gelu_grad(dy: Array, x: Array, y: Array, approximate: str = "tanh") -> Array:
    gate, slope = _gelu_gate(x, approximate)
    return dy * (gate + times(slope, x))


@definition("FastGeLU")
def fast_gelu(x: Array) -> Array:
    return times(logistic(1.702 * x), x)


@definition("FastGeLUGrad")
def fast_gelu_grad(dy: Array, x: Array) -> Array:
    return silu_grad(dy, 1.702 * x)


@definition("ReLU")
def relu(x: Array) -> Array:
    return np.where(x < 0, 0, x)


@definition("ReluGrad")
def relu_grad(dy: Array, y: Array) -> Array:
    return np.where(y > 0, dy, 0)


@definition("Sigmoid")
def sigmoid(x: Array) -> Array:
    return logistic(x)


@definition("SigmoidGrad", y=unit)
def sigmoid_grad(y: Array, dy: Array) -> Array:
    return dy * y * (1 - y)


@definition("SiLU")
def silu(x: Array) -> Array:
    return times(logistic(x), x)


@definition("SiLUGrad")
def silu_grad(dy: Array, x: Array) -> Array:
    return dy * (logistic(x) + times(logistic(x) * logistic(-x), x))


@definition("Softplus")
def softplus(x: Array) -> Array:
    return np.logaddexp(0, x)


@definition("SoftplusGrad")
def softplus_grad(dy: Array, x: Array) -> Array:
    return dy * logistic(x)


@definition("SoftplusExt")
def softplus_ext(x: Array, beta: float = 1.0, threshold: float = 20.0) -> Array:
    return np.where(beta * x > threshold, x, np.logaddexp(0, beta * x) / beta)


@definition("Softsign")
def softsign(x: Array) -> Array:
    return np.where(np.isinf(x), np.sign(x), x / (1 + np.abs(x)))


@definition("LeakyReLUExt")
def leaky_relu(x: Array, negative_slope: float = 0.01) -> Array:
    return np.where(x >= 0, x, times(negative_slope, x))


@definition("EluExt")
def elu(x: Array, alpha: float = 1.0) -> Array:
    return np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0)))


@definition("HShrink")
def hard_shrink(x: Array, lambd: float = 0.5) -> Array:
    return np.where(np.abs(x) <= lambd, 0, x)


@definition("HSigmoid")
def hard_sigmoid(x: Array) -> Array:
    return np.clip((x + 3) / 6, 0, 1)


@definition("HSwish")
def hard_swish(x: Array) -> Array:
    return times(hard_sigmoid(x), x)


@definition("TanhGrad", y=signed_unit)
def tanh_grad(y: Array, dy: Array) -> Array:
    return dy * (1 - y**2)


@definition("Softmax")
def softmax(x: Array, axis: Any = -1) -> Array:
    return np.exp(log_probabilities(x, axis))


@definition("LogSoftmax", absolute_near_zero=True)
def log_softmax(x: Array, axis: Any = -1) -> Array:
    return log_probabilities(x, axis)


@definition("LogSoftmaxGrad", domain=lambda y, dy, axis: (log_probabilities(y, axis), dy))
def log_softmax_grad(y: Array, dy: Array, axis: Any = -1) -> Array:
    return dy - np.exp(y) * dy.sum(over(axis), keepdims=True)


@definition("SoftmaxBackward", domain=lambda dy, y, dim: (dy, softmax(y, dim)))
def softmax_backward(dy: Array, y: Array, dim: Any = -1) -> Array:
    return y * (dy - (dy * y).sum(over(dim), keepdims=True))


@definition("SoftmaxGradExt", domain=lambda dy, y, scale, axis: (dy, softmax(y, axis), scale))
def softmax_grad_ext(dy: Array, y: Array, scale: Array, axis: Any = -1) -> Array:
    return scale * softmax_backward(dy, y, axis)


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
