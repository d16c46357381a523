from expanders.ops import Probability, Tensor, expander, expect_broadcastable
from expanders.ops.stable import at_most, weighted


@expander("GkDropout", returns="y, mask")
def expand_gkdropout(x: Tensor, uniform: Tensor, *, keep_prob: Probability) -> tuple[Tensor, Tensor]:
    """x mask / keep_prob, where mask is 1 if uniform <= keep_prob, else 0."""
    expect_broadcastable(x.shape, uniform=uniform)
    mask = at_most(uniform, keep_prob).floating()
    return weighted(mask, x) / keep_prob, mask
