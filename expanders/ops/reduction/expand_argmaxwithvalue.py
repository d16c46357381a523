from expanders.ops import Axis, Numeric, Tensor, assumes, expander, primitives
from expanders.ops.reduction.extremum import found_at


@expander("ArgMaxWithValue", returns="index, value")
@assumes(output_type="int32")
def expand_argmaxwithvalue(x: Numeric, *, axis: Axis = 0, keep_dims: bool = False) -> tuple[Tensor, Tensor]:
    """The first position and the value of the maximum along axis."""
    index = x.reduce(primitives.Argmax, axis, keep_dims)
    return index, found_at(index, x.max(axis, keep_dims), x, axis)
