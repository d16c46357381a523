from expanders.ops import Tensor, expander
from expanders.ops.loss.weighting import LossReduction, reduce_loss
from expanders.ops.scaling import sum_of_squares
from expanders.ops.stable import is_half


@expander("MSELossExt", returns="loss")
def expand_mselossext(x: Tensor, target: Tensor, *, reduction: LossReduction = "mean") -> Tensor:
    """(x - target)^2."""
    if is_half(x) and reduction != "none":
        error = x - target
        return sum_of_squares(error, None, int(error.count()) if reduction == "mean" else 1)
    return reduce_loss((x - target) ** 2, None, reduction)
