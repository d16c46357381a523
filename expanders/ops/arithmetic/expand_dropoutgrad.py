from expanders.ops import NumericOrBool, Probability, Tensor, expander
from expanders.ops.stable import weighted


@expander("DropoutGrad", returns="dx")
def expand_dropoutgrad(dy: Tensor, mask: NumericOrBool, *, keep_prob: Probability) -> Tensor:
    """dy mask / keep_prob."""
    return weighted(mask.floating(), dy) / keep_prob
