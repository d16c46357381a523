"""onnxruntime's ops on images whose channels come last."""

from typing import Any, Callable, Optional

from expanders.ir.shapes import UNKNOWN_RANK
from expanders.onnx.adapting import adapter
from expanders.onnx.ops.linalg import fused_conv
from expanders.onnx.ops.windows import AutoPad
from expanders.onnx.protos import MICROSOFT
from expanders.onnx.steps import Switch, shaped, standard
from expanders.ops import Ints, Positive, Tensor

_EPSILON = 9.999999747378752e-06


def _channels_first(x: Tensor) -> Tensor:
    return x.transpose((0, x.rank - 1, *range(1, x.rank - 1)))


def in_layout(function: Callable[[Tensor], Tensor], x: Tensor, channels_last: int = 1) -> Tensor:
    """A function of images whose channels come first, on x and with its result in x's layout."""
    return function(_channels_first(x)).transpose((0, *range(2, x.rank), 1)) if channels_last else function(x)


@adapter("NhwcConv", MICROSOFT)
def nhwc_conv(x: Tensor, weight: Tensor, bias: Optional[Tensor] = None, **window: Any) -> Tensor:
    """With Conv's attrs. The weight's channels come last too, as onnxruntime's optimizer writes it."""
    x = shaped(x, *[None] * weight.rank)
    return in_layout(lambda x: standard("Conv", x, _channels_first(weight), bias, **window), x)


@adapter("NhwcFusedConv", MICROSOFT)
def nhwc_fused_conv(
    x: Tensor,
    weight: Tensor,
    bias: Optional[Tensor] = None,
    addend: Optional[Tensor] = None,
    *,
    activation: str = "",
    activation_params: tuple[float, ...] = (),
    auto_pad: Optional[AutoPad] = None,
    dilations: Optional[Ints] = None,
    group: Optional[int] = None,
    kernel_shape: Optional[Ints] = None,
    pads: Optional[Ints] = None,
    strides: Optional[Ints] = None,
) -> Tensor:
    attrs: dict[str, Any] = {
        "dilations": dilations,
        "kernel_shape": kernel_shape,
        "pads": pads,
        "strides": strides,
    }
    attrs.update(activation=activation, activation_params=activation_params, auto_pad=auto_pad, group=group)
    addend = None if addend is None else _channels_first(addend)
    return in_layout(lambda x: fused_conv(x, weight, bias, addend, **attrs), shaped(x, *[None] * weight.rank))


@adapter("NhwcMaxPool", MICROSOFT)
def nhwc_max_pool(x: Tensor, *, kernel_shape: Ints, **window: Any) -> Tensor:
    """With MaxPool's attrs."""
    x = shaped(x, *[None] * (len(kernel_shape) + 2))
    return in_layout(lambda x: standard("MaxPool", x, kernel_shape=kernel_shape, **window), x)


@adapter("GroupNorm", MICROSOFT)
def group_norm(
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    *,
    activation: Switch,
    groups: Positive,
    channels_last: Switch = 1,
    epsilon: float = _EPSILON,
) -> Tensor:
    """An activation of 1 is SiLU."""
    y = in_layout(
        lambda x: standard("GroupNormalization", x, gamma, beta, num_groups=groups, epsilon=epsilon),
        shaped(x, None, None, None, None) if x.shape == UNKNOWN_RANK else x,
        channels_last,
    )
    return y * standard("Sigmoid", y) if activation else y


@adapter("SkipGroupNorm", MICROSOFT, dtypes=("x", "x"))
def skip_group_norm(
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    skip: Tensor,
    bias: Optional[Tensor] = None,
    *,
    activation: Switch,
    groups: Positive,
    channels_last: Switch = 1,
    epsilon: float = _EPSILON,
) -> tuple[Tensor, Tensor]:
    def per_channel(values: Tensor) -> Tensor:
        return values[..., None, None, :] if channels_last else values[..., None, None]

    x = shaped(x, None, None, None, None)
    total = x + (per_channel(skip) if skip.rank == 2 else shaped(skip, None, None, None, None))
    total = shaped(total if bias is None else total + per_channel(shaped(bias, None)), *x.shape)
    y = group_norm(
        total, gamma, beta, activation=activation, groups=groups, channels_last=channels_last, epsilon=epsilon
    )
    return y, total
