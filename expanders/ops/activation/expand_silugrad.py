from expanders.ops import Tensor, assumes, expander
from expanders.ops.activation.gates import swish_slope


@expander("SiLUGrad", returns="dx")
@assumes(alpha=1, beta=1)
def expand_silugrad(dy: Tensor, x: Tensor) -> Tensor:
    """The gradient of SiLU."""
    return dy * swish_slope(x, 1)
