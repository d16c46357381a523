"""How a loss per element becomes the result."""

from typing import Annotated, Optional

from expanders.ops import Tensor, choice, expect_broadcastable
from expanders.ops.stable import weighted

LossReduction = Annotated[str, choice({"sum": 0, "mean": 1, "none": 2})]


def reduce_loss(loss: Tensor, weight: Optional[Tensor], reduction: str) -> Tensor:
    if weight is not None:
        expect_broadcastable(loss.shape, weight=weight)
        loss = weighted(weight, loss)
    if reduction == "none":
        return loss
    return loss.mean(keep_dims=False) if reduction == "mean" else loss.sum(keep_dims=False)
