"""The normalisations of today's networks."""

from typing import Any

import numpy as np

from expanders.ir.arrays import over
from expanders.ops.defining import Array, definition
from expanders.ops.normalization.definitions import rms_norm


@definition("GroupNorm")
def group_norm(
    x: Array,
    weight: Array = 1,
    bias: Array = 0,
    *,
    num_groups: int,
    eps: float = 1e-5,
    channels_last: bool = False,
) -> Array:
    axis = -1 if channels_last else 1
    image = np.moveaxis(x, axis, 1)
    rows = image.reshape(len(x), num_groups, -1)
    rows = rows - rows[..., :1]
    normal = (rows - rows.mean(-1, keepdims=True)) / np.sqrt(rows.var(-1, keepdims=True) + eps)
    return np.moveaxis(np.moveaxis(normal.reshape(image.shape), 1, -1) * weight + bias, -1, axis)


@definition("AddRmsNorm")
def add_rms_norm(a: Array, b: Array, gamma: Array, epsilon: float = 1e-6) -> Array:
    return *rms_norm(a + b, gamma, epsilon), a + b


@definition("L2Normalize")
def l2_normalize(x: Array, axis: Any = 0, epsilon: float = 1e-4) -> Array:
    return x / np.sqrt(np.maximum(np.sum(np.atleast_1d(x) ** 2, over(axis), keepdims=True), epsilon))
