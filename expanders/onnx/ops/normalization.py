"""The normalizations, and those that onnxruntime joins to a residual sum."""

from typing import Literal, Optional

import expanders
from expanders.ir.shapes import UNKNOWN_RANK
from expanders.onnx.adapting import Opset, adapter
from expanders.onnx.protos import MICROSOFT
from expanders.onnx.steps import Switch, ours, shaped, standard, trailing
from expanders.ops import Tensor, full, sqrt, where
from expanders.ops.moments import Statistics, moments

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


@adapter("GroupNormalization")
def group_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    num_groups: int,
    epsilon: float = _EPSILON,
    stash_type: StashType = 1,
    opset: Opset,
) -> Tensor:
    if opset < 21 and num_groups > 0:
        # There is one scale and one bias a group.
        channels = x.shape[x.axis(1)]
        scale, bias = (
            shaped(each, num_groups)[:, None]
            .broadcast_to((num_groups, channels // num_groups))
            .reshape((channels,))
            for each in (scale, bias)
        )
    return ours("GroupNorm", x, *_per_channel(x, scale, bias), num_groups=num_groups, eps=epsilon)


@adapter("InstanceNormalization")
def instance_normalization(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = _EPSILON) -> Tensor:
    scale, bias = (each.reshape((*each.shape, *(1,) * (x.rank - 2))) for each in _per_channel(x, scale, bias))
    return layer_normalization(x, scale, bias, axis=2, epsilon=epsilon)[0]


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
) -> tuple[Tensor, ...]:
    scale, bias, mean, variance = _per_channel(x, scale, bias, mean, variance)
    if not training_mode:
        return (expanders.expand_batchnorm(x, scale, bias, mean, variance, epsilon=epsilon)[0],)
    # Our BatchNorm writes its running variance, and makes it unbiased. ONNX's does neither.
    batch_mean, _, batch_variance = moments(x, (0, *range(2, x.rank)))
    batch = [each.reshape(mean.shape) for each in (batch_mean, batch_variance)]
    y = expanders.expand_batchnorm(x, scale, bias, *batch, epsilon=epsilon)[0]
    return y, *(old * momentum + new * (1 - momentum) for old, new in zip((mean, variance), batch))


@adapter("LpNormalization")
def lp_normalization(x: Tensor, *, axis: int = -1, p: Literal[1, 2] = 2) -> Tensor:
    x = trailing(x, axis)
    norm = abs(x).sum(axis) if p == 1 else sqrt((x * x).sum(axis))
    return where(norm == 0, 0, x / norm)


@adapter("MeanVarianceNormalization")
def mean_variance_normalization(
    x: Tensor, *, axes: tuple[int, ...] = (0, 2, 3), epsilon: float = 9.999999717180685e-10
) -> Tensor:
    x = trailing(x, *axes or (0,))
    _, centred, variance = moments(x, x.axes(axes or None))
    return centred / (sqrt(variance) + epsilon)
