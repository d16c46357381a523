from expanders.ops import Tensor, expander, with_derivative


@expander("Softsign")
def expand_softsign(x: Tensor) -> Tensor:
    """x / (1 + abs(x))."""
    divisor = 1 + abs(x)
    # The quotient rule would subtract two nearly equal terms for a large x.
    return with_derivative(x, x / divisor, lambda x, y, dy: dy / divisor / divisor)
