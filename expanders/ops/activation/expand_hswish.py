from expanders.ops import Tensor, assumes, expander, maximum
from expanders.ops.activation.gates import hard_sigmoid


@expander("HSwish")
@assumes(alpha=1 / 6, beta=0.5)
def expand_hswish(x: Tensor) -> Tensor:
    """x HSigmoid(x)."""
    return maximum(-3, x) * hard_sigmoid(x)
