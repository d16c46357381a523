from expanders.ops import Axes, Tensor, assumes, expander, expect_broadcastable, sqrt, where


@expander("ClipByNorm", returns="y: float32")
@assumes(p=2, ord=2, norm_type=2)
def expand_clipbynorm(x: Tensor, clip_norm: Tensor, *, axis: Axes = None) -> Tensor:
    """x clip_norm / max(clip_norm, the L2 norm of x over axis)."""
    expect_broadcastable(x.shape, clip_norm=clip_norm)
    norm = sqrt((x * x).sum(axis))
    return x * where(norm <= clip_norm, 1, clip_norm / norm)
