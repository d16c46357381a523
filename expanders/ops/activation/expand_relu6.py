from expanders.ops import Numeric, Tensor, assumes, expander
from expanders.ops.stable import clamp


@expander("ReLU6")
@assumes(min=0, max=6, min_val=0, max_val=6)
def expand_relu6(x: Numeric) -> Tensor:
    """x clamped to [0, 6]."""
    return clamp(x, 0, 6)
