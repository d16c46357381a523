from expanders.ops import Tensor, assumes, expander
from expanders.ops.activation.gates import FAST_GELU_SCALE, swish_slope


@expander("FastGeLUGrad", returns="dx")
@assumes(alpha=1.702)
def expand_fastgelugrad(dy: Tensor, x: Tensor) -> Tensor:
    """The gradient of FastGeLU."""
    return dy * swish_slope(x, FAST_GELU_SCALE)
