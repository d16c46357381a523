from expanders.ops import ABSENT, Axes, NonNegative, Tensor, assumes, expander, maximum, rsqrt


@expander("L2Normalize")
# PyTorch's eps is a floor under the norm, not under its square.
@assumes(p=2, ord=2, eps=ABSENT)
def expand_l2normalize(x: Tensor, *, axis: Axes = 0, epsilon: NonNegative = 1e-4) -> Tensor:
    """x / sqrt(max(sum(x^2) over axis, epsilon))."""
    return x * rsqrt(maximum(epsilon, (x * x).sum(axis)))
