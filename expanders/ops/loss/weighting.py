"""How a loss per element becomes the result."""

from typing import Annotated, Optional

from expanders.ir.tensor import without_overflow
from expanders.ops import Tensor, choice, expect_broadcastable
from expanders.ops.stable import HEADROOM, weighted

LossReduction = Annotated[str, choice({"sum": 0, "mean": 1, "none": 2})]


def reduce_loss(loss: Tensor, weight: Optional[Tensor], reduction: str) -> Tensor:
    def reduced(loss: Tensor) -> Tensor:
        if reduction == "none":
            return loss
        return loss.mean(keep_dims=False) if reduction == "mean" else loss.sum(keep_dims=False)

    if weight is None:
        return reduced(loss)
    expect_broadcastable(loss.shape, weight=weight)
    headroom = HEADROOM if reduction == "mean" else 1
    return without_overflow(lambda loss: reduced(weighted(weight, loss)), loss, headroom=headroom)
