from expanders.ops import Tensor, exp, expander, log, minimum, where, with_derivative
from expanders.ops.loss.weighting import LossReduction, reduce_loss
from expanders.ops.stable import largest


def _from_logarithms(x: Tensor, target: Tensor) -> Tensor:
    def gradients(x: Tensor, target: Tensor, y: Tensor, dy: Tensor) -> tuple[Tensor, Tensor]:
        # The two terms of the product rule cancel, so they are added before they are rounded.
        weight = dy * exp(target)
        return -weight, weight * (target + 1 - x)

    return with_derivative((x, target), exp(target) * (target - x), gradients)


@expander("KLDiv", returns="loss")
def expand_kldiv(
    x: Tensor, target: Tensor, *, reduction: LossReduction = "mean", log_target: bool = False
) -> Tensor:
    """target (ln target - x), 0 where target is 0; with log_target, e^target (target - x)."""
    if log_target:
        is_impossible, term = target < -largest(target), _from_logarithms(x, target)
    else:
        is_impossible, term = target == 0, target * (log(target) - x)
    zero_or_nan = minimum(0, abs(x))
    return reduce_loss(where(is_impossible, zero_or_nan, term), None, reduction)
