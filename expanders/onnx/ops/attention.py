"""The standard Attention."""

from math import inf
from typing import Literal, Optional, Union

from expanders.onnx.adapting import Opset, adapter
from expanders.onnx.ops.heads import merge_heads, split_heads, with_past
from expanders.onnx.steps import Switch, shaped
from expanders.ops import Tensor, iota, where
from expanders.ops.attention.heads import attention_scores, grouped_product, masked, softcapped
from expanders.ops.exponentials import is_all_masked, shifted_exponentials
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
    by_head = q.rank == 4
    if not by_head:
        q, k, v = split_heads(q, q_num_heads), split_heads(k, kv_num_heads), split_heads(v, kv_num_heads)
    batch, _, length, size = q.shape
    k = shaped(k, batch, None, None, size)
    new_keys = k.shape[2]
    k, v = with_past(k, shaped(v, *k.shape[:3], None), past_key, past_value)
    keys = iota(k.shape[2], "int64")

    raw = attention_scores(q, k, scale)
    scores = capped = softcapped(raw, softcap) if softcap else raw
    if mask is not None:
        scores = _masked(scores, mask, opset)
    offset: Union[Tensor, int] = k.shape[2] - new_keys
    if nonpad_kv_seqlen is not None:
        counts = shaped(nonpad_kv_seqlen, batch).reshape((batch, 1, 1, 1))
        scores = where(keys < counts, scores, -inf)
        offset = counts - length if past_key is None else offset
    positions = iota(length, "int64")[:, None] + offset
    if is_causal or right_window_size >= 0:
        scores = where(keys <= positions + (0 if is_causal else right_window_size), scores, -inf)
    if left_window_size >= 0:
        scores = where(keys >= positions - left_window_size, scores, -inf)
    # Not `attend`, which never has the weights, and rounds to half precision for the matrix units' sake.
    exponentials = shifted_exponentials(scores.astype("float64") if softmax_precision == 11 else scores, -1)[
        0
    ]
    total = exponentials.sum(-1)
    weights = (exponentials / where(is_all_masked(total), 1, total)).astype(v.dtype)
    y = grouped_product(weights, v)
    return y if by_head else merge_heads(y), k, v, (raw, capped, scores, weights)[qk_matmul_output_mode]


def _masked(scores: Tensor, mask: Tensor, opset: int) -> Tensor:
    """From opset 24, a mask that is too short hides the keys past its end."""
    mask = mask if mask.dtype == "bool" else mask.astype(scores.dtype)
    if opset >= 24 and mask.rank:
        missing = scores.shape[3] - mask.shape[-1]
        mask = pad_axis(mask, mask.rank - 1, 0, missing, 0 if mask.dtype == "bool" else -inf)
    return shaped(masked(scores, mask), *scores.shape)
