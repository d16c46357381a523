from expanders.ops import Axes, NonNegative, Tensor, expander, maximum, rsqrt


@expander("L2Normalize")
def expand_l2normalize(x: Tensor, *, axis: Axes = 0, epsilon: NonNegative = 1e-4) -> Tensor:
    """x / sqrt(max(sum(x^2) over axis, epsilon))."""
    return x * rsqrt(maximum(epsilon, (x * x).sum(axis)))
