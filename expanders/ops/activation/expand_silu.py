from expanders.ops import Tensor, expander
from expanders.ops.activation.gates import swish


@expander("SiLU")
def expand_silu(x: Tensor) -> Tensor:
    """x sigmoid(x)."""
    return swish(x, 1)
