"""What the BatchNorm ops share."""

from collections.abc import Iterable
from functools import reduce
from math import prod
from operator import mul

from expanders.ir.tensor import without_overflow
from expanders.ops import Tensor
from expanders.ops.channels import Channels
from expanders.ops.stable import HEADROOM, is_half


def normalise(x: Tensor, channels: Channels, mean: Tensor, gains: Iterable[Tensor], bias: Tensor) -> Tensor:
    """The gain is given as its factors. In float16 their product may overflow where the result does not."""
    gains = list(gains) if is_half(x) else [reduce(mul, gains)]

    def affine(x: Tensor, mean: Tensor, bias: Tensor) -> Tensor:
        return prod(map(channels.spread, gains), start=x - channels.spread(mean)) + channels.spread(bias)

    return without_overflow(affine, x, mean, bias, headroom=HEADROOM)


def update_running(
    running: Tensor, batch: Iterable[Tensor], momentum: float, correction: float = 1
) -> Tensor:
    """The batch's statistic is given as its factors."""
    return running.assign((1 - momentum) * running + prod(batch, start=momentum * correction))
