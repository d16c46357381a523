from expanders.ops import Probability, Tensor, expander, expect_broadcastable


@expander("GkDropout", returns="y, mask")
def expand_gkdropout(x: Tensor, uniform: Tensor, *, keep_prob: Probability) -> tuple[Tensor, Tensor]:
    """x mask / keep_prob, where mask is 1 if uniform <= keep_prob, else 0."""
    expect_broadcastable(x.shape, uniform=uniform)
    mask = (uniform <= keep_prob).floating()
    return x * mask / keep_prob, mask
