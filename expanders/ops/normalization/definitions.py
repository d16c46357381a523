"""Normalisation layers and their gradients."""

from typing import Any

import numpy as np

from expanders.ir.arrays import Outcome, over
from expanders.ops.defining import (
    Array,
    beside_channels,
    between,
    definition,
    per_channel,
    positive,
    unit,
)


def _from(x: Array, first: int) -> tuple[int, ...]:
    return tuple(range(first % max(x.ndim, 1), x.ndim))


def _before(x: Array, first: int) -> tuple[int, ...]:
    return tuple(range(first % max(x.ndim, 1)))


def _moments(x: Array, axes: tuple[int, ...]) -> Array:
    """The mean and the biased variance, which are exact for a constant row."""
    middle = np.median(x, axes, keepdims=True)
    return middle + (x - middle).mean(axes, keepdims=True), (x - middle).var(axes, keepdims=True)


@definition("LayerNorm")
def layer_norm(x: Array, gamma: Array, beta: Array, begin_norm_axis: int = 1, epsilon: float = 1e-7) -> Array:
    axes = _from(x, begin_norm_axis)
    mean, variance = _moments(x, axes)
    return (x - mean) / np.sqrt(variance + epsilon) * gamma + beta, mean, variance


def _own_layer_statistics(
    x: Array, dy: Array, variance: Array, mean: Array, gamma: Array, begin_norm_axis: int
) -> Array:
    mean, variance = _moments(x, _from(x, begin_norm_axis))
    return x, dy, variance, mean, gamma


def _standardised_grad(dnormal: Array, centred: Array, std: Array, axes: tuple[int, ...]) -> Array:
    """The gradient through (x - mean) / std, where mean and std are x's own."""
    through_mean = dnormal.mean(axes, keepdims=True)
    through_std = centred * (dnormal * centred).mean(axes, keepdims=True) / std**2
    return (dnormal - through_mean - through_std) / std


@definition("LayerNormGrad", domain=_own_layer_statistics)
def layer_norm_grad(
    x: Array,
    dy: Array,
    variance: Array,
    mean: Array,
    gamma: Array,
    begin_norm_axis: int = 1,
    begin_params_axis: int = 1,
    epsilon: float = 1e-11,
) -> Array:
    std, batch = np.sqrt(variance + epsilon), _before(x, begin_params_axis)
    dx = _standardised_grad(dy * gamma, x - mean, std, _from(x, begin_norm_axis))
    return dx, (dy * (x - mean) / std).sum(batch), dy.sum(batch)


@definition("RmsNorm")
def rms_norm(x: Array, gamma: Array, epsilon: float = 1e-6) -> Array:
    rstd = (np.mean(x**2, _from(x, -max(gamma.ndim, 1)), keepdims=True) + epsilon) ** -0.5
    return x * rstd * gamma, rstd


@definition("RmsNormGrad", domain=lambda dy, x, rstd, gamma: (dy, x, rms_norm(x, gamma)[1], gamma))
def rms_norm_grad(dy: Array, x: Array, rstd: Array, gamma: Array) -> Array:
    first = -max(gamma.ndim, 1)
    through_rstd = x * rstd**3 * np.mean(dy * gamma * x, _from(x, first), keepdims=True)
    return dy * gamma * rstd - through_rstd, (dy * x * rstd).sum(_before(x, first))


def _moved(running: Array, batch: Array, momentum: float) -> Array:
    return running + momentum * (batch - running)


@definition("BatchNorm", variance=positive)
def batch_norm(
    x: Array,
    scale: Array,
    bias: Array,
    mean: Array,
    variance: Array,
    is_training: bool = False,
    momentum: float = 0.1,
    epsilon: float = 1e-5,
    channels_last: bool = False,
    on_cpu: bool = False,
) -> Array:
    if not is_training:
        y = batch_norm_elemt(x, scale, bias, mean, (variance + epsilon) ** -0.5, channels_last)
        return y, None, None, None, None
    batch_mean, invstd = batch_norm_stats(x, epsilon, channels_last)
    biased, count = _moments(x, beside_channels(x, channels_last))[1].ravel(), x.size // mean.size
    unbiased = biased * count / max(count - 1, 1)
    writes = {3: _moved(mean, batch_mean, momentum), 4: _moved(variance, unbiased, momentum)}
    y = batch_norm_elemt(x, scale, bias, batch_mean, invstd, channels_last)
    return Outcome((y, writes[3], writes[4], batch_mean, biased if on_cpu else invstd), writes)


def _own_batch_statistics(
    dy: Array,
    x: Array,
    scale: Array,
    mean: Array,
    saved: Array,
    reserve: Array,
    is_training: bool,
    epsilon: float,
    channels_last: bool,
    on_cpu: bool,
) -> Array:
    if is_training:
        mean, saved = batch_norm_stats(x, epsilon, channels_last)
        saved = x.var(beside_channels(x, channels_last)) if on_cpu else saved
    return dy, x, scale, mean, saved, reserve


@definition("BatchNormGrad", saved=positive, domain=_own_batch_statistics)
def batch_norm_grad(
    dy: Array,
    x: Array,
    scale: Array,
    mean: Array,
    saved: Array,
    reserve: Array,
    is_training: bool = False,
    epsilon: float = 1e-5,
    channels_last: bool = False,
    on_cpu: bool = False,
) -> Array:
    axes = beside_channels(x, channels_last)
    std = 1 / saved if is_training and not on_cpu else np.sqrt(saved + epsilon)
    scale, mean, std = per_channel(x, channels_last, scale, mean, std)
    dx = _standardised_grad(dy * scale, x - mean, std, axes) if is_training else dy * scale / std
    return dx, (dy * (x - mean) / std).sum(axes), dy.sum(axes)


@definition("BatchNormStats")
def batch_norm_stats(x: Array, eps: float = 1e-5, channels_last: bool = False) -> Array:
    mean, variance = _moments(x, beside_channels(x, channels_last))
    return mean.ravel(), (variance.ravel() + eps) ** -0.5


@definition("BatchNormElemt", invstd=positive)
def batch_norm_elemt(
    x: Array, weight: Array, bias: Array, mean: Array, invstd: Array, channels_last: bool = False
) -> Array:
    weight, bias, mean, invstd = per_channel(x, channels_last, weight, bias, mean, invstd)
    return (x - mean) * invstd * weight + bias


def _count(x: Array) -> Array:
    return np.floor(np.abs(x)) % 100 + 2


@definition("BatchNormElemtGrad", invstd=between(0.25, 2), count=_count)
def batch_norm_elemt_grad(
    dy: Array,
    x: Array,
    mean: Array,
    invstd: Array,
    weight: Array,
    sum_dy: Array,
    sum_dy_xmu: Array,
    count: Array,
    channels_last: bool = False,
) -> Array:
    n = count.sum()
    mean, invstd, weight, sum_dy, sum_dy_xmu = per_channel(
        x, channels_last, mean, invstd, weight, sum_dy, sum_dy_xmu
    )
    return weight * invstd * (dy - sum_dy / n - (x - mean) * invstd**2 * sum_dy_xmu / n)


def _below_its_bound(x: Array, mean: Array, invstd: Array, *others: Array, eps: float) -> Array:
    return x, mean, (invstd + eps) ** -0.5, *others


@definition(
    "BatchNormGatherStatsWithCounts",
    invstd=positive,
    running_variance=positive,
    counts=_count,
    domain=_below_its_bound,
)
def gather_stats(
    x: Array,
    mean: Array,
    invstd: Array,
    running_mean: Array,
    running_variance: Array,
    counts: Array,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Array:
    n = counts.sum()
    pooled_mean = np.average(mean, 0, counts)
    variance = np.average(invstd**-2.0 - eps + (mean - pooled_mean) ** 2, 0, counts)
    writes = {
        3: _moved(running_mean, pooled_mean, momentum),
        4: _moved(running_variance, variance * n / (n - 1), momentum),
    }
    return Outcome((pooled_mean, (variance + eps) ** -0.5), writes)


@definition("ClipByNorm", clip_norm=positive)
def clip_by_norm(x: Array, clip_norm: Array, axis: Any = None) -> Array:
    return x / np.maximum(1, np.sqrt(np.sum(x**2, over(axis), keepdims=True)) / clip_norm)


@definition("ClipByNormNoDivSum", bound=unit, fallback=positive)
def clip_by_norm_no_div_sum(x: Array, bound: Array, fallback: Array, floor: Array) -> Array:
    return np.maximum(np.where(x > bound, np.sqrt(np.where(x > bound, x, 1)), x), floor)


@definition("GroupNorm")
def group_norm(
    x: Array,
    weight: Array = 1,
    bias: Array = 0,
    *,
    num_groups: int,
    eps: float = 1e-5,
    channels_last: bool = False,
) -> Array:
    axis = -1 if channels_last else 1
    image = np.moveaxis(x, axis, 1)
    rows = image.reshape(len(x), num_groups, -1)
    rows = rows - rows[..., :1]
    normal = (rows - rows.mean(-1, keepdims=True)) / np.sqrt(rows.var(-1, keepdims=True) + eps)
    return np.moveaxis(np.moveaxis(normal.reshape(image.shape), 1, -1) * weight + bias, -1, axis)


@definition("AddRmsNorm")
def add_rms_norm(a: Array, b: Array, gamma: Array, epsilon: float = 1e-6) -> Array:
    return *rms_norm(a + b, gamma, epsilon), a + b


@definition("L2Normalize")
def l2_normalize(x: Array, axis: Any = 0, epsilon: float = 1e-4) -> Array:
    return x / np.sqrt(np.maximum(np.sum(np.atleast_1d(x) ** 2, over(axis), keepdims=True), epsilon))
