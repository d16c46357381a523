from expanders.ops import Tensor, assumes, expander
from expanders.ops.activation.gates import hard_sigmoid


@expander("HSigmoid")
@assumes(alpha=1 / 6, beta=0.5)
def expand_hsigmoid(x: Tensor) -> Tensor:
    """x/6 + 1/2, clamped to [0, 1]."""
    return hard_sigmoid(x)
