from expanders.ops import Tensor, expander
from expanders.ops.activation.gates import Approximation, gelu_slope


@expander("GeluGradExt", returns="dx")
def expand_gelugradext(dy: Tensor, x: Tensor, *, approximate: Approximation = "none") -> Tensor:
    """The gradient of GeluExt."""
    return dy * gelu_slope(x, approximate)
