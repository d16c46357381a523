"""Losses against integer targets."""

from typing import Literal, Optional

from expanders.onnx.adapting import adapter
from expanders.onnx.ops.activation import accurate_log_softmax
from expanders.onnx.steps import ours, shaped
from expanders.ops import Tensor
from expanders.ops.loss.classes import Targets

Reduction = Literal["none", "sum", "mean"]
# Without the attr no class is ignored, and this is no class.
_NO_CLASS = -100


def _fitted(
    scores: Tensor, target: Tensor, weight: Optional[Tensor]
) -> tuple[Tensor, Tensor, Optional[Tensor]]:
    classes = scores.shape[scores.axis(1)]
    target = shaped(target, scores.shape[0], *scores.shape[2:])
    return scores, target, None if weight is None else shaped(weight, classes)


@adapter("NegativeLogLikelihoodLoss")
def negative_log_likelihood_loss(
    log_probabilities: Tensor,
    target: Tensor,
    weight: Optional[Tensor] = None,
    *,
    ignore_index: int = _NO_CLASS,
    reduction: Reduction = "mean",
) -> Tensor:
    targets = Targets(*_fitted(log_probabilities, target, weight), ignore_index)
    return targets.reduce(targets.weigh(-targets.pick(log_probabilities)), reduction)


@adapter("SoftmaxCrossEntropyLoss")
def softmax_cross_entropy_loss(
    scores: Tensor,
    target: Tensor,
    weight: Optional[Tensor] = None,
    *,
    ignore_index: int = _NO_CLASS,
    reduction: Reduction = "mean",
) -> tuple[Tensor, Tensor]:
    inputs = _fitted(scores, target, weight)
    loss = ours("CrossEntropyLoss", *inputs, ignore_index=ignore_index, reduction=reduction)
    return loss, accurate_log_softmax(scores, (1,))
