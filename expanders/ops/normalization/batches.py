"""What the BatchNorm ops share."""

from expanders.ops import Tensor
from expanders.ops.channels import Channels


def moments(x: Tensor, channels: Channels) -> tuple[Tensor, Tensor]:
    """The mean and the biased variance per channel, in two passes so that a large mean does not cancel."""
    mean = channels.mean(x)
    centred = x - channels.spread(mean)
    return mean, channels.mean(centred * centred)


def normalise(x: Tensor, channels: Channels, mean: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    return (x - channels.spread(mean)) * channels.spread(gain) + channels.spread(bias)


def update_running(running: Tensor, batch: Tensor, momentum: float, correction: float = 1) -> Tensor:
    return running.assign((1 - momentum) * running + (momentum * correction) * batch)
