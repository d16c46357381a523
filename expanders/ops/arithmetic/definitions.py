"""Elementwise arithmetic, real and complex."""

import math
from typing import Any

import numpy as np

from expanders.ops.defining import (
    Array,
    beside_channels,
    definition,
    nonzero,
    per_channel,
    positive,
    times,
    unit,
    zero_or_one,
)


@definition("Square")
def square(x: Array) -> Array:
    return np.square(x)


@definition("SquaredDifference")
def squared_difference(x: Array, y: Array) -> Array:
    return np.square(x - y)


@definition("SqrtGrad", y=positive)
def sqrt_grad(y: Array, dy: Array) -> Array:
    return dy / (2 * y)


@definition("RsqrtGrad", y=positive)
def rsqrt_grad(y: Array, dy: Array) -> Array:
    return -dy * y**3 / 2


@definition("AddN", "CAdd")
def add(*xs: Array) -> Array:
    return sum(xs[1:], xs[0])


@definition("FusedMulAdd")
def fused_mul_add(x: Array, y: Array, z: Array) -> Array:
    return x * y + z


def _scaled(x: Array, factor: float) -> Array:
    """An integer tensor stays one under a whole factor."""
    return x * (factor if factor % 1 or x.dtype.kind == "f" else int(factor))


@definition("AddExt")
def add_ext(x: Array, y: Array, alpha: float = 1) -> Array:
    return x + _scaled(y, alpha)


@definition("SubExt", "CSub")
def subtract(x: Array, y: Array, alpha: float = 1) -> Array:
    return x - _scaled(y, alpha)


@definition("Muls")
def muls(x: Array, other: float) -> Array:
    return _scaled(x, other)


@definition("Addcmul")
def addcmul(x: Array, a: Array, b: Array, value: Array) -> Array:
    return x + value * a * b


@definition("DivMod", "CDiv", "CRealDiv", y=nonzero)
def divide(x: Array, y: Array, rounding_mode: Any = None) -> Array:
    if rounding_mode is None:
        return x / y
    floor = np.where(np.isinf(x), x / y, x // y) if x.dtype.kind == "f" else x // y
    return floor if rounding_mode in ("floor", 2) else floor + ((floor < 0) & (x % y != 0))


@definition("CMul")
def multiply(x: Array, y: Array) -> Array:
    return x * y


@definition("CAbs")
def modulus(x: Array) -> Array:
    return np.abs(x)


@definition("LogicalXor")
def logical_xor(x: Array, y: Array) -> Array:
    return np.logical_xor(x, y)


def _summed_to(gradient: Array, like: Array) -> Array:
    leading = tuple(range(gradient.ndim - like.ndim))
    return gradient.sum(leading).sum(
        tuple(at for at, size in enumerate(like.shape) if size == 1), keepdims=True
    )


def _shared_out(to_x: Array, x: Array, y: Array, dout: Array, grad_x: bool, grad_y: bool) -> Array:
    pairs = ((grad_x, _summed_to(dout * to_x, x)), (grad_y, _summed_to(dout * ~to_x, y)))
    return tuple(gradient for wanted, gradient in pairs if wanted)


@definition("MaximumGrad")
def maximum_grad(x: Array, y: Array, dout: Array, grad_x: bool = True, grad_y: bool = True) -> Array:
    return _shared_out(np.maximum(x, y) == x, x, y, dout, grad_x, grad_y)


@definition("MinimumGrad")
def minimum_grad(x: Array, y: Array, dout: Array, grad_x: bool = True, grad_y: bool = True) -> Array:
    return _shared_out(np.minimum(x, y) == x, x, y, dout, grad_x, grad_y)


@definition("BiasAdd")
def bias_add(x: Array, bias: Array, channels_last: bool = False) -> Array:
    return x + per_channel(x, channels_last, bias)[0]


@definition("BiasAddGrad")
def bias_add_grad(dy: Array, channels_last: bool = False) -> Array:
    return dy.sum(beside_channels(dy, channels_last))


def _off_the_threshold(x: Array, uniform: Array, keep_prob: float) -> Array:
    # Which side a number within rounding of keep_prob falls on depends on the dtype that compares.
    return x, np.where(np.abs(uniform - keep_prob) < 2**-7, uniform / 2, uniform)


@definition("GkDropout", uniform=unit, domain=_off_the_threshold)
def dropout(x: Array, uniform: Array, keep_prob: float) -> Array:
    mask = np.where(uniform <= keep_prob, 1.0, 0.0)
    return times(mask, x) / keep_prob, mask


@definition("DropoutGrad", mask=zero_or_one)
def dropout_grad(dy: Array, mask: Array, keep_prob: float) -> Array:
    return times(mask, dy) / keep_prob


@definition("Erf")
def erf(x: Array) -> Array:
    return np.vectorize(math.erf, otypes=[float])(x)


@definition("Erfc")
def erfc(x: Array) -> Array:
    return np.vectorize(math.erfc, otypes=[float])(x)


@definition("Tanh")
def tanh(x: Array) -> Array:
    return np.tanh(x)


def _up_to_overflow(x: Array) -> Array:
    """Large numbers go to just under 89.4, past which float32 cannot hold sinh or cosh."""
    return np.where(np.abs(x) > 100, np.sign(x) * (89.3 - 100 / positive(x)), x)


@definition("Sinh", x=_up_to_overflow)
def sinh(x: Array) -> Array:
    return np.sinh(x)


@definition("Cosh", x=_up_to_overflow)
def cosh(x: Array) -> Array:
    return np.cosh(x)


def _past_squaring(x: Array) -> Array:
    """Large numbers go to where float32 cannot hold their square."""
    return np.where(np.abs(x) > 500, x * 1e20, x)


@definition("AsinhExt", x=_past_squaring)
def asinh(x: Array) -> Array:
    return np.arcsinh(x)


@definition("AcoshExt", x=lambda x: 1 + _past_squaring(np.abs(x)))
def acosh(x: Array) -> Array:
    return np.arccosh(x)


@definition("Log1p", x=lambda x: np.where(x > -1, x, 0.99 / x))
def log1p(x: Array) -> Array:
    return np.log1p(x)


@definition("Expm1")
def expm1(x: Array) -> Array:
    return np.expm1(x)


@definition("Atanh", x=lambda x: np.where(np.abs(x) < 1, x, 0.99 / x))
def atanh(x: Array) -> Array:
    return np.arctanh(x)
