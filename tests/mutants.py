"""A plugin of ops in pairs: SoundX is right, FaultyX has one fault, and both have X's definition."""

import math

import numpy as np

from expanders import Primitive, Signature, Tensor, expander, vm_impl_registry
from expanders.ops import exp, log, log1p, maximum, rsqrt, sigmoid, sqrt, tanh


def pair(name, definition, sound, faulty):
    for prefix, formula in (("Sound", sound), ("Faulty", faulty)):
        expander(prefix + name)(formula)
        vm_impl_registry.register(prefix + name)(lambda primitive: definition)


def gelu(cubic):
    return lambda x: x * sigmoid(math.sqrt(8 / math.pi) * (x + cubic * x * x * x))


def textbook_gelu(x):
    """Cancels below -4, where a graph must not be blamed for being the more accurate."""
    return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def rms_norm(epsilon):
    return lambda x: x * rsqrt((x * x).mean(-1) + epsilon)


def standardised(x: Tensor) -> Tensor:
    centred = x - x.mean(-1)
    return centred * rsqrt((centred * centred).mean(-1) + 1e-12)


def through(dtype, function):
    return lambda x: function(x.astype(dtype)).astype("float32")


def softmax(exponential):
    def formula(x):
        weights = exponential(x - x.max(-1))
        return weights / weights.sum(-1)

    return formula


def softmax_definition(x):
    return np.exp(x - np.logaddexp.reduce(x, -1, keepdims=True))


def sine(name, factor):
    class Sine(Primitive):
        signatures = (Signature("x"),)

        def compute(self, x):
            return np.sin(x)

        def bprop(self, x, y, dy):
            return factor * dy * Primitive.named("Cos")(x)

    primitive = Sine(name)
    return lambda x: primitive(x)


pair("GeLU", textbook_gelu, gelu(0.044715), gelu(0.04475))
pair("RmsNorm", lambda x: x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6), rms_norm(1e-6), rms_norm(0))
pair("Tanh", np.tanh, lambda x: tanh(x), lambda x: 2 / (1 + exp(-2 * x)) - 1)
pair(
    "Softplus",
    lambda x: np.logaddexp(0, x),
    lambda x: maximum(x, 0) + log1p(exp(-abs(x))),
    lambda x: maximum(x, 0) + log(1 + exp(-abs(x))),
)
pair("Abs", np.abs, lambda x: abs(x), lambda x: sqrt(x * x))
pair(
    "LayerNorm",
    lambda x: (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-12),
    lambda x: standardised(x - x.max(-1)),
    standardised,
)
pair("Sum", lambda x: x.sum(-1, keepdims=True), lambda x: x.sum(-1), through("float16", lambda x: x.sum(-1)))
pair(
    "Sigmoid",
    lambda x: np.exp(-np.logaddexp(0, -x)),
    lambda x: sigmoid(x),
    lambda x: 1 / (1 + through("bfloat16", exp)(-x)),
)
pair("Softmax", softmax_definition, softmax(exp), softmax(through("bfloat16", exp)))
pair("Steep", np.sin, sine("Sine", 1), sine("SteepSine", 1000))
pair("Slight", np.sin, sine("OtherSine", 1), sine("SlightSine", 1.005))
