from expanders.ops import NumericOrBool, Probability, Tensor, expander


@expander("DropoutGrad", returns="dx")
def expand_dropoutgrad(dy: Tensor, mask: NumericOrBool, *, keep_prob: Probability) -> Tensor:
    """dy mask / keep_prob."""
    return dy * mask.floating() / keep_prob
