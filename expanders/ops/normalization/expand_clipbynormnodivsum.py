from expanders.ops import Tensor, expander, expect_broadcastable, maximum, sqrt, where


@expander("ClipByNormNoDivSum")
def expand_clipbynormnodivsum(x: Tensor, bound: Tensor, fallback: Tensor, floor: Tensor) -> Tensor:
    """max(sqrt(x) where x > bound else x, floor); fallback never reaches the result."""
    y = maximum(where(x > bound, sqrt(x), x), floor)
    expect_broadcastable(y.shape, fallback=fallback)
    return y
