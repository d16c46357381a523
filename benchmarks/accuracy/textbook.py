"""Functions as the textbook has them, in mpmath. At 640 bits none needs a stable form."""

from mpmath import erfc, exp, log, mp, mpf, sign, sqrt


def sigmoid(x):
    return 1 / (1 + exp(-x))


def tanh(x):
    # mpmath's own takes time in proportion to a large argument.
    return mp.tanh(x) if abs(x) < 1000 else sign(x)


def softplus(x):
    return mp.log1p(exp(x))


def clamp(x, low, high):
    return min(max(x, low), high)


def swish_slope(x):
    return sigmoid(x) + x * sigmoid(x) * sigmoid(-x)


def gelu_gate(x):
    return tanh(sqrt(2 / mp.pi) * (x + 0.044715 * x**3))


def tanh_gelu(x):
    return x / 2 * (1 + gelu_gate(x))


def tanh_gelu_slope(x):
    gate = gelu_gate(x)
    return (1 + gate) / 2 + x / 2 * (1 - gate**2) * sqrt(2 / mp.pi) * (1 + 3 * mpf(0.044715) * x**2)


def complement(x):
    """erfc, which mpmath cannot take far past where every float type has underflowed."""
    return erfc(clamp(x, -100, 100)) if x < 100 else mpf(0)


def gelu(x):
    return x / 2 * complement(-x / sqrt(2))


def gelu_slope(x):
    return complement(-x / sqrt(2)) / 2 + x * mp.npdf(x)


def elu(x, alpha):
    return x if x > 0 else alpha * (exp(x) - 1)


def cross_entropy(x, label, pos_weight=1):
    return pos_weight * label * softplus(-x) + (1 - label) * softplus(x)


def binary_cross_entropy(p, target):
    return -target * max(log(abs(p)), -100) - (1 - target) * max(log(abs(1 - p)), -100)


def adam_step(s):
    """The new v, m and param."""
    m, v = s.beta1 * s.m + s.rest1 * s.grad, s.beta2 * s.v + s.rest2 * s.grad**2
    return v, m, s.param - s.lr * (m / (sqrt(v) + s.eps) + s.decay * s.param)


def corrected_adam_step(s):
    v, m, _ = adam_step(s)
    return s.param - s.lr * sqrt(1 - s.power2) / (1 - s.power1) * m / (sqrt(v) + s.eps), m, v


def lamb_step(s):
    v, m, _ = adam_step(s)
    direction = m / (1 - s.beta1**s.steps) / (sqrt(v / (1 - s.beta2**s.steps)) + s.eps)
    return direction + s.use_decay * s.decay * s.param, v, m
