from expanders.ops import Tensor, expander, expect_broadcastable
from expanders.ops.activation.gates import Approximation, gelu_slope


@expander("GeLUGrad", returns="dx")
def expand_gelugrad(dy: Tensor, x: Tensor, y: Tensor, *, approximate: Approximation = "tanh") -> Tensor:
    """The gradient of GeLU; y is unused."""
    dx = dy * gelu_slope(x, approximate)
    expect_broadcastable(dx.shape, y=y)
    return dx
