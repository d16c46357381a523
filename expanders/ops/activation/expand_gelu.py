from expanders.ops import Tensor, expander
from expanders.ops.activation.gates import Approximation, gelu


@expander("GeLU")
def expand_gelu(x: Tensor, *, approximate: Approximation = "tanh") -> Tensor:
    """x/2 (1 + tanh(sqrt(2/pi) (x + 0.044715 x^3))), or x/2 erfc(-x/sqrt 2) where approximate is none."""
    return gelu(x, approximate)
