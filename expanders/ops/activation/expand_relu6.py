from expanders.ops import Numeric, Tensor, expander
from expanders.ops.stable import clamp


@expander("ReLU6")
def expand_relu6(x: Numeric) -> Tensor:
    """x clamped to [0, 6]."""
    return clamp(x, 0, 6)
