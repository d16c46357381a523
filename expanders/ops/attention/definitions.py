"""Attention, its masks and its position embedding."""

from typing import Any

import numpy as np

from expanders.ops.defining import Array, definition


@definition("RotaryPositionEmbedding")
def rotary(x: Array, cos: Array, sin: Array, mode: int = 0) -> Array:
    size = x.shape[-1]
    feature = np.arange(size)
    partner = feature ^ 1 if mode else (feature + size // 2) % size
    return x * cos + np.where(feature < partner, -1, 1) * x[..., partner] * sin


@definition("ScaledDotProductAttention", moderate_in_float16=True)
def attention(
    q: Array, k: Array, v: Array, mask: Array = None, is_causal: bool = False, scale: Any = None
) -> Array:
    k, v = (np.repeat(each, q.shape[1] // each.shape[1], 1) for each in (k, v))
    scores = q @ k.swapaxes(-1, -2) * (q.shape[-1] ** -0.5 if scale is None else scale)
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    if is_causal:
        scores = np.where(np.tri(q.shape[2], k.shape[2]), scores, -np.inf)
    weights = np.where(np.isinf(scores), scores > 0, np.exp(scores - scores.max(-1, keepdims=True)))
    total = weights.sum(-1, keepdims=True)
    return np.where(total == 0, 0, weights / total) @ v


@definition("MaskedFill")
def masked_fill(x: Array, mask: Array, value: Array) -> Array:
    return np.where(mask, value, x)
