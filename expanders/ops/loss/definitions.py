"""Losses and their gradients."""

from typing import Any

import numpy as np

from expanders.ops.defining import Array, definition, log_probabilities, logistic, positive, times, unit

_REDUCTIONS = {0: "sum", 1: "mean", 2: "none"}


def _reduced(loss: Array, reduction: Any) -> Array:
    reduction = _REDUCTIONS.get(reduction, reduction)
    return loss if reduction == "none" else loss.sum() / (loss.size if reduction == "mean" else 1)


@definition("SigmoidCrossEntropyWithLogits", labels=lambda x: unit(x) if x.dtype.kind == "f" else x % 2)
def sigmoid_cross_entropy(logits: Array, labels: Array) -> Array:
    return bce_with_logits(logits * 1.0, labels * 1.0, reduction="none")


@definition("SigmoidCrossEntropyWithLogitsGrad", labels=unit)
def sigmoid_cross_entropy_grad(logits: Array, labels: Array, dy: Array) -> Array:
    return dy * ((1 - labels) * logistic(logits) - labels * logistic(-logits))


@definition(
    "SoftmaxCrossEntropyWithLogits",
    labels=lambda x: np.exp(log_probabilities(x, -1)),
    absolute_near_zero=True,
)
def softmax_cross_entropy(logits: Array, labels: Array) -> Array:
    log_p = log_probabilities(logits, -1)
    return -times(labels, log_p).sum(-1), np.exp(log_p) - labels


@definition("BinaryCrossEntropy", p=unit, target=unit, weight=positive)
def binary_cross_entropy(p: Array, target: Array, weight: Array = 1, reduction: Any = "mean") -> Array:
    log_p, log_q = np.maximum(np.log(p), -100), np.maximum(np.log1p(-p), -100)
    return _reduced(-weight * (target * log_p + (1 - target) * log_q), reduction)


@definition("BCEWithLogitsLoss", target=unit, weight=positive, pos_weight=positive)
def bce_with_logits(
    logits: Array, target: Array, weight: Array = 1, pos_weight: Array = 1, reduction: Any = "mean"
) -> Array:
    log_p, log_q = -np.logaddexp(0, -logits), -np.logaddexp(0, logits)
    return _reduced(-times(weight, times(pos_weight * target, log_p) + times(1 - target, log_q)), reduction)
