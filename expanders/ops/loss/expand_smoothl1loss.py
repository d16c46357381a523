from typing import Annotated

from expanders.ops import Alias, NonNegative, Tensor, expander, where
from expanders.ops.loss.weighting import LossReduction, reduce_loss


@expander("SmoothL1Loss", returns="loss")
def expand_smoothl1loss(
    x: Tensor,
    target: Tensor,
    *,
    beta: Annotated[NonNegative, Alias("sigma")] = 1.0,
    reduction: LossReduction = "none",
) -> Tensor:
    """d^2 / (2 beta) where d = abs(x - target) < beta, else d - beta/2."""
    d = abs(x - target)
    loss = where(d < beta, d / (2 * beta) * d, d - beta / 2) if beta else d
    return reduce_loss(loss, None, reduction)
