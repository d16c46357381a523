from expanders.ops import Axes, Tensor, assumes, expander, expect_broadcastable, sqrt, where
from expanders.ops.scaling import scaled_length, squares_fit


@expander("ClipByNorm", returns="y: float32")
@assumes(p=2, ord=2, norm_type=2)
def expand_clipbynorm(x: Tensor, clip_norm: Tensor, *, axis: Axes = None) -> Tensor:
    """x clip_norm / max(clip_norm, the L2 norm of x over axis)."""
    expect_broadcastable(x.shape, clip_norm=clip_norm)
    if squares_fit(x):
        norm = sqrt((x * x).sum(axis))
        return x * where(norm <= clip_norm, 1, clip_norm / norm)
    length, scale = scaled_length(x, axis)
    is_within = length / scale <= clip_norm
    # In two factors, since clip_norm over the norm may underflow.
    return x * where(is_within, 1, scale) * where(is_within, 1, clip_norm / length)
