from expanders.ops import Axes, Tensor, expander


@expander("ReduceMean")
def expand_reducemean(x: Tensor, *, axis: Axes = None, keep_dims: bool = False) -> Tensor:
    """The mean over axis."""
    return x.mean(axis, keep_dims)
