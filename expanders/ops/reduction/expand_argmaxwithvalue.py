from expanders.ops import Axis, Numeric, Tensor, expander, primitives


@expander("ArgMaxWithValue", returns="index, value")
def expand_argmaxwithvalue(x: Numeric, *, axis: Axis = 0, keep_dims: bool = False) -> tuple[Tensor, Tensor]:
    """The first position and the value of the maximum along axis."""
    return x.reduce(primitives.Argmax, axis, keep_dims), x.max(axis, keep_dims)
