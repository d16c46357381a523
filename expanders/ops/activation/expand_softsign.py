from expanders.ir import dtypes
from expanders.ops import Tensor, expander, with_derivative
from expanders.ops.stable import clamp


@expander("Softsign")
def expand_softsign(x: Tensor) -> Tensor:
    """x / (1 + abs(x))."""
    saturated = 4 / dtypes.epsilon(x.dtype)
    bounded = clamp(x, -saturated, saturated)
    # The quotient rule would subtract two nearly equal terms for a large x.
    return with_derivative(x, bounded / (1 + abs(bounded)), lambda x, y, dy: dy / (1 + abs(x)) / (1 + abs(x)))
