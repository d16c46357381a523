from typing import Optional

from expanders.ops import Tensor, expander, expect_broadcastable, expect_shape
from expanders.ops.loss.logistic import cross_entropy, scaled_cross_entropy
from expanders.ops.loss.weighting import LossReduction, reduce_loss


@expander("BCEWithLogitsLoss", returns="loss")
def expand_bcewithlogitsloss(
    logits: Tensor,
    target: Tensor,
    weight: Optional[Tensor] = None,
    pos_weight: Optional[Tensor] = None,
    *,
    reduction: LossReduction = "mean",
) -> Tensor:
    """BinaryCrossEntropy of sigmoid(logits), not floored, with the target term scaled by pos_weight."""
    expect_shape(logits.shape, target=target)
    if pos_weight is None:
        return reduce_loss(cross_entropy(logits, target), weight, reduction)
    expect_broadcastable(logits.shape, pos_weight=pos_weight)
    return reduce_loss(scaled_cross_entropy(logits, target, pos_weight), weight, reduction)
