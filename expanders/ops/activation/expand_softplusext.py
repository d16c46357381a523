from expanders.ops import NonZero, Tensor, expander, softplus, where


@expander("SoftplusExt")
def expand_softplusext(x: Tensor, *, beta: NonZero = 1.0, threshold: float = 20.0) -> Tensor:
    """x where beta x > threshold, else ln(1 + e^(beta x)) / beta."""
    scaled = beta * x
    return where(scaled > threshold, x, softplus(scaled) / beta)
