"""The normalizations, and those that onnxruntime joins to a residual sum."""

from math import prod
from typing import Any, Literal, Optional

import expanders
from expanders.ir import sizes
from expanders.ir.shapes import UNKNOWN_RANK
from expanders.onnx.adapting import Opset, Outputs, adapter
from expanders.onnx.protos import MICROSOFT
from expanders.onnx.steps import Switch, shaped, standard, trailing
from expanders.ops import Declined, Positive, Tensor, full, sqrt, where
from expanders.ops.moments import Statistics, moments
from expanders.ops.scaling import scaled_length
from expanders.ops.stable import is_half

# An attr holds a float32, and so do the defaults.
_EPSILON = 9.999999747378752e-06
SKIP_EPSILON = 9.999999960041972e-13
# The statistics are never computed in less than float32, whatever this asks for.
StashType = Literal[1, 10, 11, 16]


def _layers(x: Tensor, axis: int, scale: Tensor) -> tuple[Tensor, range]:
    """x with the sizes that its scale tells of, and the axes of a layer. The scale may be broadcast."""
    x = trailing(x, axis, beside=scale)
    layer = list(x.shape[x.axis(axis) :])
    for at, size in zip(reversed(range(len(layer))), reversed(scale.shape)):
        if isinstance(size, int) and size > 1:
            layer[at] = size
    return shaped(x, *x.shape[: x.axis(axis)], *layer), range(x.axis(axis), x.rank)


@adapter("LayerNormalization", dtypes=("scale", "stash_type", "stash_type"))
def layer_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Optional[Tensor] = None,
    *,
    axis: int = -1,
    epsilon: float = _EPSILON,
    stash_type: StashType = 1,
) -> tuple[Tensor, Tensor, Tensor]:
    x, axes = _layers(x, axis, scale)
    layers = Statistics(x, axes, epsilon, guarded=False)
    y = layers.normal * scale
    return shaped(y if bias is None else y + bias, *x.shape), layers.mean, layers.rstd()


@adapter("RMSNormalization", dtypes=("scale", "stash_type"))
def rms_normalization(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = _EPSILON, stash_type: StashType = 1
) -> tuple[Tensor, Tensor]:
    x, axes = _layers(x, axis, scale)
    layers = Statistics(x, axes, epsilon, centre=False, guarded=False)
    return shaped(layers.normal * scale, *x.shape), layers.rstd()


@adapter("SimplifiedLayerNormalization", dtypes=("scale", "stash_type"))
def simplified_layer_normalization(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = _EPSILON, stash_type: StashType = 1
) -> tuple[Tensor, Tensor]:
    _, rstd = rms_normalization(x, scale, axis=axis, epsilon=epsilon)
    return standard("RMSNormalization", x, scale, axis=axis, epsilon=epsilon), rstd


def _residual(x: Tensor, skip: Tensor, bias: Optional[Tensor]) -> Tensor:
    total = x + skip if bias is None else x + skip + bias
    return total if x.shape == UNKNOWN_RANK else shaped(total, *x.shape)


@adapter("SkipLayerNormalization", MICROSOFT, dtypes=("x", "float32", "float32", "x"))
def skip_layer_normalization(
    x: Tensor,
    skip: Tensor,
    gamma: Tensor,
    beta: Optional[Tensor] = None,
    bias: Optional[Tensor] = None,
    *,
    epsilon: float = SKIP_EPSILON,
) -> tuple[Tensor, ...]:
    total = _residual(x, skip, bias)
    _, mean, rstd = layer_normalization(total, gamma, beta, epsilon=epsilon)
    return standard("LayerNormalization", total, gamma, beta, axis=-1, epsilon=epsilon), mean, rstd, total


@adapter("SkipSimplifiedLayerNormalization", MICROSOFT, dtypes=("x", "float32", "float32", "x"))
def skip_simplified_layer_normalization(
    x: Tensor, skip: Tensor, gamma: Tensor, bias: Optional[Tensor] = None, *, epsilon: float = SKIP_EPSILON
) -> tuple[Tensor, ...]:
    total = _residual(x, skip, bias)
    y, rstd = simplified_layer_normalization(total, gamma, epsilon=epsilon)
    return y, full(rstd.shape, 0, rstd.dtype), rstd, total


def _per_channel(x: Tensor, *vectors: Tensor) -> list[Tensor]:
    return [shaped(each, x.shape[x.axis(1)]) for each in vectors]


def _spread(x: Tensor, scale: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    scale, bias = (each.reshape((*each.shape, *(1,) * (x.rank - 2))) for each in _per_channel(x, scale, bias))
    return scale, bias


def _for_each_channel(x: Tensor, vector: Tensor, num_groups: int, opset: int) -> Tensor:
    """Before opset 21, there is one scale and one bias a group."""
    channels = x.shape[x.axis(1)]
    if not sizes.agree(channels // num_groups * num_groups, channels):
        raise Declined(f"{channels} channels do not split into num_groups={num_groups}")
    if opset >= 21:
        return shaped(vector, channels)
    return (
        shaped(vector, num_groups)[:, None]
        .broadcast_to((num_groups, channels // num_groups))
        .reshape((channels,))
    )


@adapter("GroupNormalization", needs=("GroupNormalization",))
def group_normalization_by_channel(
    x: Tensor, scale: Tensor, bias: Tensor, *, num_groups: Positive, opset: Opset, **attrs: Any
) -> Tensor:
    vectors = [_for_each_channel(x, each, num_groups, opset) for each in (scale, bias)]
    return standard("GroupNormalization", x, *vectors, num_groups=num_groups, **attrs)


@adapter("GroupNormalization")
def group_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    num_groups: Positive,
    epsilon: float = _EPSILON,
    stash_type: StashType = 1,
    opset: Opset,
) -> Tensor:
    scale, bias = _spread(x, *[_for_each_channel(x, each, num_groups, opset) for each in (scale, bias)])
    groups = x.reshape((x.shape[0], num_groups, x.shape[1] // num_groups * prod(x.shape[2:])))
    neutral = [full((num_groups,), each, x.dtype) for each in (1, 0)]
    return (
        standard("InstanceNormalization", groups, *neutral, epsilon=epsilon).reshape(x.shape) * scale + bias
    )


@adapter("InstanceNormalization")
def instance_normalization(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = _EPSILON) -> Tensor:
    return layer_normalization(x, *_spread(x, scale, bias), axis=2, epsilon=epsilon)[0]


@adapter("BatchNormalization", dtypes=("x", "mean", "variance"))
def batch_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = _EPSILON,
    momentum: float = 0.8999999761581421,
    training_mode: Switch = 0,
    spatial: Switch = 1,
    opset: Opset,
    outputs: Outputs,
) -> tuple[Tensor, ...]:
    """The saved mean and variance of opsets before 14 are declined."""
    shape, vectors = x.shape, [scale, bias, mean, variance]
    if x.rank == 1 or not spatial:
        # Each element of a sample is then a channel.
        x = x.reshape((shape[0], prod(shape[1:])))
        vectors = [each.reshape(x.shape[1:]) for each in vectors]
    if not (training_mode if opset >= 14 else outputs > 1):
        return (expanders.expand_batchnorm(x, *_per_channel(x, *vectors), epsilon=epsilon)[0].reshape(shape),)
    # Our BatchNorm writes its running variance, and makes it unbiased. ONNX's does neither.
    batch = Statistics(x, (0, *range(2, x.rank)), epsilon, guarded=False)
    scale, bias = _spread(x, *vectors[:2])
    pairs = (mean, batch.mean), (variance, batch.variance)
    running = [old * momentum + new.reshape(old.shape) * (1 - momentum) for old, new in pairs]
    return (batch.normal * scale + bias).reshape(shape), *running


@adapter("LpNormalization")
def lp_normalization(x: Tensor, *, axis: int = -1, p: Literal[1, 2] = 2) -> Tensor:
    x = trailing(x, axis)
    if is_half(x):
        # Scaled, no element is past 4, and a mean cannot overflow.
        length, scale = scaled_length(x, axis)
        x = x * scale
        x, norm = (x / x.count(axis), abs(x).mean(axis)) if p == 1 else (x, length)
    else:
        norm = abs(x).sum(axis) if p == 1 else sqrt((x * x).sum(axis))
    return where(norm == 0, 0, x / norm)


@adapter("MeanVarianceNormalization")
def mean_variance_normalization(
    x: Tensor, *, axes: tuple[int, ...] = (0, 2, 3), epsilon: float = 9.999999717180685e-10
) -> Tensor:
    x = trailing(x, *axes or (0,))
    if is_half(x):
        # float16 may hold the standard deviation where it cannot hold the variance.
        rows = Statistics(x, x.axes(axes or None), 2.0**-48)
        deviation = rows.variance_factors[0]
        return where(deviation == 0, 0, rows.normal * (deviation / (deviation + epsilon)))
    _, centred, variance = moments(x, x.axes(axes or None))
    return centred / (sqrt(variance) + epsilon)
