from expanders.ops import NonZero, Tensor, exp, expander, expm1, where, with_derivative


@expander("CeLU")
def expand_celu(x: Tensor, *, alpha: NonZero = 1.0) -> Tensor:
    """x where x > 0, else alpha (e^(x/alpha) - 1)."""
    y = where(x > 0, x, alpha * expm1(x / alpha))
    return with_derivative(x, y, lambda x, y, dy: where(x > 0, dy, dy * exp(x / alpha)))
