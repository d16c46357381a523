from expanders.ops import Tensor, expander
from expanders.ops.activation.gates import Approximation, gelu


@expander("GeluExt")
def expand_geluext(x: Tensor, *, approximate: Approximation = "none") -> Tensor:
    """x/2 erfc(-x/sqrt 2), or GeLU's tanh form where approximate is tanh."""
    return gelu(x, approximate)
