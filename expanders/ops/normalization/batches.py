"""What the BatchNorm ops share."""

from expanders.ops import Tensor
from expanders.ops.channels import Channels


def normalise(x: Tensor, channels: Channels, mean: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    return (x - channels.spread(mean)) * channels.spread(gain) + channels.spread(bias)


def update_running(running: Tensor, batch: Tensor, momentum: float, correction: float = 1) -> Tensor:
    return running.assign((1 - momentum) * running + (momentum * correction) * batch)
