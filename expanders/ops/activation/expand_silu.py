from expanders.ops import Tensor, assumes, expander
from expanders.ops.activation.gates import swish


@expander("SiLU")
@assumes(alpha=1, beta=1)
def expand_silu(x: Tensor) -> Tensor:
    """x sigmoid(x)."""
    return swish(x, 1)
