"""The standard Attention."""

from math import inf
from typing import Literal, Optional

from expanders.onnx.adapting import Opset, adapter
from expanders.onnx.ops.heads import (
    biased,
    hiding,
    merge_heads,
    scores_of,
    sees_no_key,
    softmax_of,
    split_heads,
    weighted,
    with_past,
)
from expanders.onnx.steps import Switch, shaped
from expanders.ops import Tensor, iota, where
from expanders.ops.attention.heads import softcapped
from expanders.primitives.slicing import pad_axis


@adapter("Attention", dtypes=("q", "q", "v", "q"))
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Optional[Tensor] = None,
    past_key: Optional[Tensor] = None,
    past_value: Optional[Tensor] = None,
    nonpad_kv_seqlen: Optional[Tensor] = None,
    *,
    is_causal: Switch = 0,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    scale: Optional[float] = None,
    softcap: float = 0.0,
    softmax_precision: Literal[1, 10, 11, 16] = 1,
    qk_matmul_output_mode: Literal[0, 1, 2, 3] = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
    opset: Opset,
) -> tuple[Tensor, ...]:
    """A query that sees no key gives 0, and the keys past nonpad_kv_seqlen are never read."""
    by_head, stored = q.rank == 4, q.source.dtype
    if not by_head:
        q, k, v = split_heads(q, q_num_heads), split_heads(k, kv_num_heads), split_heads(v, kv_num_heads)
    batch, _, length, size = q.shape
    k = shaped(k, batch, None, None, size)
    new_keys = k.shape[2]
    k, v = present = with_past(k, shaped(v, *k.shape[:3], None), past_key, past_value)
    keys = iota(k.shape[2], "int64")
    positions = iota(length, "int64")[:, None] + (k.shape[2] - new_keys)

    raw = scores_of(q, k, scale)
    scores = capped = softcapped(raw, softcap) if softcap else raw
    bias = None if mask is None else _as_bias(mask, k.shape[2], q.dtype, opset)
    if nonpad_kv_seqlen is not None:
        counts = shaped(nonpad_kv_seqlen, batch).reshape((batch, 1, 1, 1))
        scores, v = where(keys < counts, scores, 0), where(keys[:, None] < counts, v, 0)
        bias = hiding(keys < counts, bias, q.dtype)
        positions = positions + (counts - length) if past_key is None else positions
    if is_causal or right_window_size >= 0:
        bias = hiding(keys <= positions + (0 if is_causal else right_window_size), bias, q.dtype)
    if left_window_size >= 0:
        bias = hiding(keys >= positions - left_window_size, bias, q.dtype)
    scores = biased(scores, bias)
    weights = softmax_of(scores.astype("float64") if softmax_precision == 11 else scores).astype(v.dtype)
    y = weighted(weights, v)
    if bias is not None and (mask is not None or nonpad_kv_seqlen is not None or left_window_size >= 0):
        is_blind = sees_no_key(bias, stored if stored == "float16" else q.dtype)
        y, weights = (shaped(where(is_blind, 0, each), *each.shape) for each in (y, weights))
    return y if by_head else merge_heads(y), *present, (raw, capped, scores, weights)[qk_matmul_output_mode]


def _as_bias(mask: Tensor, keys: int, dtype: str, opset: int) -> Tensor:
    """From opset 24, a mask that is too short hides the keys past its end."""
    bias = hiding(mask, None, dtype) if mask.dtype == "bool" else mask.astype(dtype)
    return (
        pad_axis(bias, bias.rank - 1, 0, keys - bias.shape[-1], -inf) if opset >= 24 and bias.rank else bias
    )
