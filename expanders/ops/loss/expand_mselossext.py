from expanders.ops import Tensor, expander
from expanders.ops.loss.weighting import LossReduction, reduce_loss


@expander("MSELossExt", returns="loss")
def expand_mselossext(x: Tensor, target: Tensor, *, reduction: LossReduction = "mean") -> Tensor:
    """(x - target)^2."""
    return reduce_loss((x - target) ** 2, None, reduction)
