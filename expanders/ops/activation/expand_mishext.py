from expanders.ops import Tensor, exp, expander, maximum, minimum, with_derivative
from expanders.ops.stable import clamp

# From here up the gate and its slope are 1 in any float type, and e^(4x) still fits float32.
_SATURATED = 21
# From here down e^x is 0 in any float type.
_VANISHED = -750


def _slope(x: Tensor) -> Tensor:
    x = clamp(x, _VANISHED, _SATURATED)
    e = exp(x)
    n = e * (e + 2)
    return (n + 4 * x * e * (e + 1) / (n + 2)) / (n + 2)


@expander("MishExt")
def expand_mishext(x: Tensor) -> Tensor:
    """x tanh(Softplus(x))."""
    # tanh(ln(1 + e)) is n / (n + 2), where n = (1 + e)^2 - 1.
    e = exp(minimum(_SATURATED, x))
    n = e * (e + 2)
    y = maximum(_VANISHED, x) * (n / (n + 2))
    return with_derivative(x, y, lambda x, y, dy: dy * _slope(x))
