from typing import Optional

from expanders.ops import Tensor, expander, expect_shape, log, log1p, maximum
from expanders.ops.loss.weighting import LossReduction, reduce_loss

LOG_FLOOR = -100


@expander("BinaryCrossEntropy", returns="loss")
def expand_binarycrossentropy(
    p: Tensor, target: Tensor, weight: Optional[Tensor] = None, *, reduction: LossReduction = "mean"
) -> Tensor:
    """-weight (target ln p + (1 - target) ln(1 - p)), each ln floored at -100."""
    expect_shape(p.shape, target=target)
    loss = (target - 1) * maximum(LOG_FLOOR, log1p(-p)) - target * maximum(LOG_FLOOR, log(p))
    return reduce_loss(loss, weight, reduction)
