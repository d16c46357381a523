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


def _classes_or_ignored(logits: Array, target: Array, *weight: Array, ignore_index: int) -> Array:
    """One value beyond the classes stands for ignore_index, but in the first sample, so that one counts."""
    classes = min(logits.shape[1], 127)
    drawn = target.astype(np.int64) % (classes + 1)
    drawn.flat[0] %= classes
    is_storable = (0 if target.dtype.kind == "u" else -128) <= ignore_index < 128
    return logits, np.where(drawn < classes, drawn, ignore_index if is_storable else 0), *weight


@definition("CrossEntropyLoss", weight=positive, domain=_classes_or_ignored)
def cross_entropy(
    logits: Array,
    target: Array,
    weight: Array = None,
    reduction: Any = "mean",
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
) -> Array:
    logits = np.moveaxis(logits, 1, -1)
    weight = np.ones(logits.shape[-1]) if weight is None else weight
    counts = target.astype(np.int64) != ignore_index
    classes = np.where(counts, target, 0).astype(np.int64)
    # Shifted, so that logaddexp keeps the digits of a loss near 0.
    shifted = logits - logits.max(-1, keepdims=True)
    surprisals = times(weight, np.logaddexp.reduce(shifted, -1, keepdims=True) - shifted)
    loss = np.take_along_axis(surprisals, classes[..., None], -1)[..., 0]
    if label_smoothing:
        loss = (1 - label_smoothing) * loss + label_smoothing * surprisals.mean(-1)
    loss = np.where(counts, loss, 0)
    return (
        loss.sum() / weight[classes][counts].sum() if reduction in ("mean", 1) else _reduced(loss, reduction)
    )


@definition("SmoothL1Loss")
def smooth_l1(x: Array, target: Array, beta: float = 1.0, reduction: Any = "none") -> Array:
    d = np.abs(x - target)
    return _reduced(np.where(d < beta, d**2 / (2 * beta), d - beta / 2), reduction)


@definition("MSELossExt")
def mean_squared_error(x: Array, target: Array, reduction: Any = "mean") -> Array:
    return _reduced(np.square(x - target), reduction)


def _probabilities(x: Array, target: Array, log_target: bool) -> Array:
    return x, -np.abs(target) if log_target else np.abs(target) / (1 + np.abs(target))


@definition("KLDiv", domain=_probabilities)
def kl_divergence(x: Array, target: Array, reduction: Any = "mean", log_target: bool = False) -> Array:
    p, log_p = (np.exp(target), target) if log_target else (target, np.log(target))
    return _reduced(np.where((log_p == -np.inf) & ~np.isnan(x), 0, p * (log_p - x)), reduction)
