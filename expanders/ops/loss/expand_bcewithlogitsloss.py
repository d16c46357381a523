from typing import Optional

from expanders.ops import Tensor, expander, expect_broadcastable, expect_shape, softplus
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
    positive = target * softplus(-logits)
    if pos_weight is not None:
        expect_broadcastable(logits.shape, pos_weight=pos_weight)
        positive = positive * pos_weight
    return reduce_loss(positive + (1 - target) * softplus(logits), weight, reduction)
