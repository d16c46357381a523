from expanders.ops import NonZero, Tensor, expander, sigmoid, softplus, where, with_derivative


@expander("SoftplusExt")
def expand_softplusext(x: Tensor, *, beta: NonZero = 1.0, threshold: float = 20.0) -> Tensor:
    """x where beta x > threshold, else ln(1 + e^(beta x)) / beta."""
    scaled = beta * x
    curved = with_derivative(x, softplus(scaled) / beta, lambda x, y, dy: dy * sigmoid(scaled))
    return where(scaled > threshold, x, curved)
