from expanders.ops import Tensor, assumes, expander
from expanders.ops.activation.gates import FAST_GELU_SCALE, swish


@expander("FastGeLU")
@assumes(alpha=1.702)
def expand_fastgelu(x: Tensor) -> Tensor:
    """x sigmoid(1.702 x)."""
    return swish(x, FAST_GELU_SCALE)
