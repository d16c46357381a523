from expanders.ops import Tensor, expander, with_derivative
from expanders.ops.activation.gates import GELU_CUBIC, GELU_LINEAR, gated, gelu_slope


@expander("GeLU")
def expand_gelu(x: Tensor) -> Tensor:
    """x/2 (1 + tanh(sqrt(2/pi) (x + 0.044715 x^3)))."""
    y = gated(x, x * (-GELU_LINEAR - GELU_CUBIC * (x * x)))
    return with_derivative(x, y, lambda x, y, dy: dy * gelu_slope(x))
