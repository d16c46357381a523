"""Losses against integer targets, which name a class on axis 1."""

import math
from typing import Optional

from expanders.ir import dtypes, shapes
from expanders.ops import InvalidRequest, Tensor, expect_shape, where
from expanders.ops.one_hot import comparable, one_hot
from expanders.ops.stable import is_half, weighted


class Targets:
    """The class of each sample in `scores`, which is [batch, classes, ...], and what that class weighs."""

    def __init__(self, scores: Tensor, target: Tensor, weight: Optional[Tensor], ignore_index: int) -> None:
        if scores.rank < 2:
            raise InvalidRequest(
                f"logits must have shape [batch, classes, ...], got {list(scores.shape)}", (scores, "shape")
            )
        classes = scores.shape[1]
        expect_shape(shapes.with_size(scores.shape, 1, ()), target=target)
        target = comparable(target.reshape(shapes.with_size(scores.shape, 1, ())))
        lowest, highest = dtypes.FINITE_RANGE[target.dtype]
        if not lowest <= ignore_index <= highest:
            target = target.astype("int64")
        self.is_target = one_hot(target, classes, 1)
        self._counts = target != ignore_index
        self._is_class = (target >= 0) & (target < classes)
        self._class_weights = None
        if weight is not None:
            expect_shape((classes,), weight=weight)
            self._class_weights = weight.reshape((classes, *[1] * (scores.rank - 2)))

    def pick(self, x: Tensor) -> Tensor:
        """Each sample's element at its class. The other elements may be infinite."""
        return where(self.is_target, x, 0).sum(1, keep_dims=False)

    def weigh(self, x: Tensor) -> Tensor:
        """An element for each sample, times the weight of the sample's class."""
        return x if self._class_weights is None else weighted(self.pick(self._class_weights), x)

    def weigh_classes(self, x: Tensor) -> Tensor:
        """An element for each sample and class, times the weight of that class."""
        return x if self._class_weights is None else weighted(self._class_weights, x)

    def reduce(self, loss: Tensor, reduction: str) -> Tensor:
        """From weighed losses. A graph cannot raise, so a target that is no class costs infinity."""
        loss = where(self._counts, where(self._is_class, loss, math.inf), 0)
        if reduction == "none":
            return loss
        if reduction == "mean" and is_half(loss):
            # Either sum may overflow.
            return loss.mean(keep_dims=False) / self.weigh(self._counts.astype(loss.dtype)).mean(
                keep_dims=False
            )
        total = loss.sum(keep_dims=False)
        if reduction == "sum":
            return total
        return total / self.weigh(self._counts.astype(loss.dtype)).sum(keep_dims=False)
