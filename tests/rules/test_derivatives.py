"""The numerical primitives' gradients over the whole range, against derivatives worked out by hand."""

import math

import numpy as np
import pytest

from expanders import primitives as p
from expanders.ir.arrays import widest
from expanders.ir.tensor import BUILT_IN
from expanders.targets.akg import AKG

from .sweeping import SMALL, operands, results, ulps

# In float64: each derivative, and its condition number where that is not small.
DERIVATIVES = {
    "Exp": (np.exp, None),
    "Expm1": (np.exp, None),
    "Log": (lambda x: 1 / x, None),
    "Exp2": (lambda x: math.log(2) * np.exp2(x), None),
    "Log2": (lambda x: 1 / (x * math.log(2)), None),
    "Log1p": (lambda x: 1 / (1 + x), None),
    "Sqrt": (lambda x: 0.5 * x**-0.5, None),
    "Rsqrt": (lambda x: -0.5 * x**-1.5, None),
    "Reciprocal": (lambda x: -(x**-2), None),
    "Tanh": (lambda x: np.cosh(x) ** -2, None),
    "Erf": (lambda x: 2 / math.sqrt(math.pi) * np.exp(-x * x), lambda x: 2 * x * x),
    "Erfc": (lambda x: -2 / math.sqrt(math.pi) * np.exp(-x * x), lambda x: 2 * x * x),
    "Sin": (np.cos, None),
    "Cos": (lambda x: -np.sin(x), None),
    "Atan": (lambda x: 1 / (1 + x * x), None),
}

each_target = pytest.mark.parametrize(("target", "bound"), [(AKG, 4), (SMALL, 8)], ids=["akg", "small"])


def gradients(function, arrays, target):
    return results(function, arrays, target, backward=True, seeds=[np.ones_like(arrays[0])])


@each_target
@pytest.mark.parametrize("name", DERIVATIVES)
def test_a_derivative_is_accurate_and_has_its_limits(name, target, bound):
    (x,), (derivative, condition) = operands("float32", 1), DERIVATIVES[name]
    x = x[~np.signbit(x)] if name in ("Sqrt", "Rsqrt") else x
    with np.errstate(all="ignore"):
        errors = ulps(gradients(BUILT_IN[name], [x], target)[0], derivative(widest(x)))
        errors /= np.clip(np.nan_to_num(condition(widest(x))), 1, 1e3) if condition else 1
    assert errors.max() <= bound, x[errors.argmax()]


def test_the_slope_of_tanh_does_not_vanish_where_tanh_is_1():
    assert gradients(p.Tanh, [np.float32([9.011])], AKG)[0] == pytest.approx([5.96e-8], rel=1e-3)


@each_target
@pytest.mark.parametrize("exponent", [3, -2, 1.5, 0.3, -0.7])
def test_the_slope_of_a_power_is_accurate(exponent, target, bound):
    x, exponent = np.logspace(-12, 12, 2000, dtype="float32"), float(np.float32(exponent))
    (got,) = gradients(lambda x: x**exponent, [x], target)
    assert ulps(got, exponent * widest(x) ** (exponent - 1)).max() <= bound


@pytest.mark.parametrize("target", [AKG, SMALL], ids=["akg", "small"])
def test_the_slopes_of_a_power_have_their_limits(target):
    x, y = np.float32([0, 0, 0, 5, np.inf, 0.5, -2]), np.float32([2, 1, 0, 0, -1, np.inf, 3])
    dx, dy = gradients(p.Pow, [x, y], target)
    np.testing.assert_allclose(dx, [0, 1, 0, 0, 0, 0, 12], rtol=1e-6)
    np.testing.assert_allclose(dy, [0, 0, 0, math.log(5), 0, 0, np.nan], rtol=1e-6)
