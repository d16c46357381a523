from expanders.ops import Axes, Tensor, expander, expect_broadcastable, maximum, sqrt


@expander("ClipByNorm", returns="y: float32")
def expand_clipbynorm(x: Tensor, clip_norm: Tensor, *, axis: Axes = None) -> Tensor:
    """x clip_norm / max(clip_norm, the L2 norm of x over axis)."""
    expect_broadcastable(x.shape, clip_norm=clip_norm)
    return x * (clip_norm / maximum(clip_norm, sqrt((x * x).sum(axis))))
