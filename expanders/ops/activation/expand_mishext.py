from expanders.ops import Tensor, exp, expander, maximum, minimum, where, with_derivative
from expanders.ops.stable import clamp, is_half

# From here up the gate and its slope are 1 in any float type, and e^(4x) still fits float32.
_SATURATED = 21
# From here down e^x is 0 in any float type.
_VANISHED = -750


def _slope(x: Tensor) -> Tensor:
    """As one fraction in e^x, since the two terms of the product rule cancel for x < 0."""
    x = clamp(x, _VANISHED, _SATURATED)
    e = exp(x)
    numerator = e * (x + 1 + e * (x + 1.5 + e * (1 + 0.25 * e)))
    return numerator / (1 + (numerator + e * (1 - x + e * (0.5 - x))))


def _in_half(x: Tensor) -> Tensor:
    """float16 holds e^(2x) up to 5, where its gate is 1. e^x is taken in two factors, which stay normal."""
    t = clamp(x, -40, 5)
    root = exp(0.5 * t)
    e = root * root
    denominator = e * (e + 2) + 2
    gate = root * ((e + 2) / denominator)
    slope = (gate + 4 * t * root * ((e + 1) / denominator) / denominator) * root
    return with_derivative(x, where(x > 5, x, t * root * gate), lambda x, y, dy: where(x > 6, dy, dy * slope))


@expander("MishExt")
def expand_mishext(x: Tensor) -> Tensor:
    """x tanh(Softplus(x))."""
    if is_half(x):
        return _in_half(x)
    # tanh(ln(1 + e)) is n / (n + 2), where n = (1 + e)^2 - 1.
    e = exp(minimum(_SATURATED, x))
    n = e * (e + 2)
    y = maximum(_VANISHED, x) * (n / (n + 2))
    return with_derivative(x, y, lambda x, y, dy: dy * _slope(x))
