from expanders.ops import Tensor, expander, maximum
from expanders.ops.activation.gates import hard_sigmoid


@expander("HSwish")
def expand_hswish(x: Tensor) -> Tensor:
    """x HSigmoid(x)."""
    return maximum(-3, x) * hard_sigmoid(x)
