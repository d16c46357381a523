from expanders.ir.tensor import without_overflow
from expanders.ops import Numeric, Tensor, expander
from expanders.primitives.arithmetic import sum_in_pairs


@expander("AddN")
def expand_addn(*xs: Numeric) -> Tensor:
    """The sum of all inputs."""
    return without_overflow(lambda *xs: sum_in_pairs(xs), *xs, headroom=len(xs) / 2)
