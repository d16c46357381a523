from expanders.ops import Tensor, expander, sqrt, where, with_derivative
from expanders.ops.arithmetic.hyperbolic import inverse_hyperbolic, is_far


@expander("AsinhExt")
def expand_asinhext(x: Tensor) -> Tensor:
    """ln(x + sqrt(x^2 + 1))."""
    size = abs(x)
    square = size * size
    root = sqrt(square + 1)
    magnitude = inverse_hyperbolic(size, size + square / (root + 1))
    y = where(x < 0, -magnitude, magnitude)
    return with_derivative(x, y, lambda x, y, dy: dy / where(is_far(size), size, root))
