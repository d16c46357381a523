from expanders.ops import Tensor, expander, primitives


@expander("FloatStatus", returns="flag: float32")
def expand_floatstatus(x: Tensor) -> Tensor:
    """1 if any element is NaN or infinite, else 0."""
    return (primitives.IsNan(x) | primitives.IsInf(x)).floating().max(keep_dims=False)
