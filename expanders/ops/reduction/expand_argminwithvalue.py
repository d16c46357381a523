from expanders.ops import Axis, Numeric, Tensor, expander, primitives


@expander("ArgMinWithValue", returns="index, value")
def expand_argminwithvalue(x: Numeric, *, axis: Axis = 0, keep_dims: bool = False) -> tuple[Tensor, Tensor]:
    """The first position and the value of the minimum along axis."""
    return x.reduce(primitives.Argmin, axis, keep_dims), x.min(axis, keep_dims)
