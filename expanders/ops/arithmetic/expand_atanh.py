from expanders.ops import Tensor, expander, log1p, with_derivative


@expander("Atanh")
def expand_atanh(x: Tensor) -> Tensor:
    """The inverse hyperbolic tangent."""
    # The logarithms have opposite signs, so their difference does not cancel.
    y = 0.5 * (log1p(x) - log1p(-x))
    return with_derivative(x, y, lambda x, y, dy: dy / ((1 - x) * (1 + x)))
