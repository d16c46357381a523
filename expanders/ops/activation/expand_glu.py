from expanders.ops import Axis, Tensor, expander, sigmoid


@expander("GLU")
def expand_glu(x: Tensor, *, axis: Axis = -1) -> Tensor:
    """a sigmoid(b), where a and b are the halves of x along axis."""
    value, gate = x.split(2, axis)
    return value * sigmoid(gate)
