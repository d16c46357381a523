"""Rotating pairs of features by an angle that tells their position."""

from expanders.ops import Tensor, concat


def rotate(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Tensor:
    """A feature's partner is its neighbour if `interleaved`, or else half the last axis away.

    `cos` and `sin` have an element for each feature, not for each pair.
    """
    pairs = x.reshape((*x.shape[:-1], x.shape[-1] // 2, 2)) if interleaved else x
    first, second = pairs.split(2, -1)
    return x * cos + concat([-second, first], axis=-1).reshape(x.shape) * sin
