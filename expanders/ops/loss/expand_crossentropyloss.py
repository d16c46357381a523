import math
from typing import Optional

from expanders.ir.tensor import without_overflow
from expanders.ops import Fraction, Integral, Tensor, expander, full, log_softmax, softplus, where
from expanders.ops.exponentials import log_sum_exp
from expanders.ops.loss.classes import Targets
from expanders.ops.loss.weighting import LossReduction
from expanders.ops.stable import HEADROOM


def _surprisal(logits: Tensor, targets: Targets) -> Tensor:
    """-LogSoftmax(logits)[target], from the odds against the target, so that a small one keeps its digits."""
    own = targets.pick(logits)
    shift, rest = log_sum_exp(where(targets.is_target, -math.inf, logits), 1)
    return softplus(shift.reshape(own.shape) - own + rest.reshape(own.shape))


@expander("CrossEntropyLoss", returns="loss")
def expand_crossentropyloss(
    logits: Tensor,
    target: Integral,
    weight: Optional[Tensor] = None,
    *,
    reduction: LossReduction = "mean",
    ignore_index: int = -100,
    label_smoothing: Fraction = 0.0,
) -> Tensor:
    """-weight[target] LogSoftmax(logits)[target] over axis 1: 0 at ignore_index, and infinite at any other
    target that is no class.

    mean divides by the summed weights. label_smoothing mixes in the mean over classes of -weight LogSoftmax.
    """
    targets = Targets(logits, target, weight, ignore_index)

    def total(scale: Tensor) -> Tensor:
        loss = targets.weigh(_surprisal(logits, targets) * scale)
        if label_smoothing:
            uniform = -targets.weigh_classes(log_softmax(logits, 1) * scale).mean(1, keep_dims=False)
            loss = (
                uniform if label_smoothing == 1 else (1 - label_smoothing) * loss + label_smoothing * uniform
            )
        return targets.reduce(loss, reduction)

    return without_overflow(total, full((), 1, logits.dtype), headroom=1 if weight is None else HEADROOM)
