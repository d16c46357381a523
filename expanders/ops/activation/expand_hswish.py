from expanders.ops import Tensor, expander
from expanders.ops.activation.gates import hard_sigmoid


@expander("HSwish")
def expand_hswish(x: Tensor) -> Tensor:
    """x HSigmoid(x)."""
    return x * hard_sigmoid(x)
