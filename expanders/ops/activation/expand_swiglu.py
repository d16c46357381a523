from expanders.ops import Axis, Tensor, assumes, expander
from expanders.ops.activation.gates import swish


@expander("Swiglu")
@assumes(alpha=1)
def expand_swiglu(x: Tensor, *, dim: Axis = -1) -> Tensor:
    """SiLU(a) b, where a and b are the halves of x along dim."""
    gate, value = x.split(2, dim)
    return swish(gate, 1) * value
