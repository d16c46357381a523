from expanders.ops import Tensor, exp, expander, log, minimum, where
from expanders.ops.loss.weighting import LossReduction, reduce_loss
from expanders.ops.stable import largest


@expander("KLDiv", returns="loss")
def expand_kldiv(
    x: Tensor, target: Tensor, *, reduction: LossReduction = "mean", log_target: bool = False
) -> Tensor:
    """target (ln target - x), 0 where target is 0; with log_target, e^target (target - x)."""
    if log_target:
        is_impossible, term = target < -largest(target), exp(target) * (target - x)
    else:
        is_impossible, term = target == 0, target * (log(target) - x)
    zero_or_nan = minimum(0, abs(x))
    return reduce_loss(where(is_impossible, zero_or_nan, term), None, reduction)
