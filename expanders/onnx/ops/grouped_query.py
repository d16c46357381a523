"""onnxruntime's GroupQueryAttention. Each row of the batch has its own length, and padding after it."""

from math import inf
from typing import Literal, Optional

from expanders import primitives as p
from expanders.ir import sizes
from expanders.onnx.adapting import adapter
from expanders.onnx.ops.heads import biased, merge_heads, rotated, scores_of, split_heads
from expanders.onnx.protos import MICROSOFT
from expanders.onnx.steps import part, rows_of, shaped, standard
from expanders.ops import Declined, Tensor, concat, full, iota, maximum, minimum, where
from expanders.ops.attention.heads import grouped_product, softcapped


@adapter("GroupQueryAttention", MICROSOFT)
def group_query_attention(
    query: Tensor,
    key: Optional[Tensor],
    value: Optional[Tensor],
    past_key: Optional[Tensor],
    past_value: Optional[Tensor],
    seqlens_k: Tensor,
    total_sequence_length: Tensor,
    cos: Optional[Tensor] = None,
    sin: Optional[Tensor] = None,
    position_ids: Optional[Tensor] = None,
    attention_bias: Optional[Tensor] = None,
    head_sink: Optional[Tensor] = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    softcap: float = 0.0,
    causal: Literal[0, 1] = 1,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    smooth_softmax: int = -1,
    qk_norm_epsilon: float = 0.0,
    qk_output: Literal[0] = 0,
    sliding_window_cache: Literal[0] = 0,
    kv_cache_bit_width: Literal[0] = 0,
    k_quant_type: Literal["NONE"] = "NONE",
    v_quant_type: Literal["NONE"] = "NONE",
) -> tuple[Tensor, Tensor, Tensor]:
    if (key is None) != (value is None) or (past_key is None) != (past_value is None):
        raise Declined("a key and a value must be given together")
    if local_window_size == 0 or (local_window_size > 0 and not causal):
        raise Declined("a window must hold a key, and needs causal=1")
    q, k, v = _by_head(query, key, value, num_heads, kv_num_heads)
    batch, _, length, size = q.shape
    # As many as there are queries; or none, in a layer that only reads another's cache.
    new_keys = k.shape[2]

    total = total_sequence_length.astype("int32").reshape(())
    last_key = seqlens_k.astype("int32").reshape((batch, 1))
    is_prompt = total == length
    earlier = where(is_prompt, 0, last_key + (1 - length))
    steps = iota(length)
    positions = turns = earlier + steps

    if do_rotary:
        if cos is None or sin is None:
            raise Declined("do_rotary needs cos_cache and sin_cache")
        if position_ids is not None:
            # For a prompt the kernel reads the first id alone, and counts up from it.
            ids = shaped(position_ids, None, None).astype("int32")
            turns = where(is_prompt, ids[:1, :1] + steps, part(ids, 1, 0, length))
        cos, sin = rows_of(cos, turns), rows_of(sin, turns)
        q = rotated(q, cos, sin, rotary_interleaved)
        k = rotated(k, part(cos, 1, 0, new_keys), part(sin, 1, 0, new_keys), rotary_interleaved)

    slots = steps
    if past_key is not None and past_value is not None:
        past_key = shaped(past_key.source, batch, kv_num_heads, None, None)
        # The model builder gives the size of a cache's heads a name. tract joins them only to heads of that
        # name, but takes a slice's word for it; and the new heads are the cheaper to slice.
        q, k, v = (_of_size(each, past_key.shape[3]) for each in (q, k, v))
        # A cache either grows to the total length, or is a buffer that is already longer.
        capacity = maximum(total.astype("int64"), full((), past_key.shape[2], "int64"))
        slots = standard("Range", full((), 0, "int64"), capacity, full((), 1, "int64")).astype("int32")
        kept = earlier + (length - new_keys)
        k = _appended(past_key, k, kept, slots)
        v = _appended(shaped(past_value.source, *past_key.shape), v, kept, slots)

    last = (minimum(positions, last_key) if causal else last_key)[:, None, :, None]
    visible = slots <= last
    if head_sink is None and smooth_softmax == 1:
        head_sink = full((num_heads,), 0, q.dtype)
    # The result for a query that is padding means nothing, but it gets compared. onnxruntime's kernel for the
    # plain case slides the window on past the last key, and its other kernel stops it there.
    slides = local_window_size > 0 and softcap <= 0 and head_sink is None and query.source.dtype == "float32"
    if local_window_size > 0:
        first = (positions[:, None, :, None] if slides else last) - (local_window_size - 1)
        visible = visible & (slots >= first)

    scores = scores_of(q, k, scale, size)
    scores = softcapped(scores, softcap) if softcap > 0 else scores
    if attention_bias is not None:
        bias = shaped(attention_bias, None, None, length, None)
        scores = biased(scores, p.Gather(bias, minimum(slots, bias.shape[3] - 1), axis=3))
    scores = biased(scores, where(visible, full((), 0, scores.dtype), -inf))
    y = _of_size(grouped_product(_weights(scores, head_sink), v), size)
    return merge_heads(where(first <= last, y, 0) if slides else y), k, v


def _by_head(
    query: Tensor, key: Optional[Tensor], value: Optional[Tensor], heads: int, groups: int
) -> tuple[Tensor, Tensor, Tensor]:
    if groups < 1 or heads % groups:
        raise Declined(f"{heads} heads cannot be shared among {groups}")
    if key is None or value is None:
        packed = split_heads(query, heads + 2 * groups)
        return packed[:, :heads], packed[:, heads:-groups], packed[:, -groups:]
    q = split_heads(query, heads)
    key = shaped(key, q.shape[0], None, groups * q.shape[3])
    return q, split_heads(key, groups), split_heads(shaped(value, *key.shape), groups)


def _of_size(heads: Tensor, size: int) -> Tensor:
    return (
        part(heads, 3, 0, size)
        if sizes.agree(heads.shape[3], size)
        else shaped(heads, None, None, None, size)
    )


def _appended(past: Tensor, new: Tensor, kept: Tensor, slots: Tensor) -> Tensor:
    """For each row of the batch: its first `kept` entries of the past, then the new ones, then zeros.

    With the past last, where each entry comes from does not hang on its length, so every layer shares that.
    """
    batch, heads, length, size = new.shape
    entries = concat([new.astype(past.dtype).pad((0, 0, 0, 0), (0, 0, 1, 0)), past], axis=2)
    sources = where(slots < kept, slots + (length + 1), minimum(slots - kept, length))
    places = iota(batch)[:, None, None, None], iota(heads)[:, None, None], sources[:, None, :, None]
    indices = concat([each.broadcast_to((batch, heads, *slots.shape, 1)) for each in places], axis=3)
    present = standard("GatherND", entries, indices.astype("int64"))
    return shaped(present, batch, heads, *slots.shape, size).astype(new.dtype)


def _weights(scores: Tensor, sink: Optional[Tensor]) -> Tensor:
    """A head's sink is one more score, whose weight goes to no value."""
    if sink is None:
        return standard("Softmax", scores, axis=-1)
    batch, heads, length, keys = scores.shape
    column = shaped(sink, heads).reshape((heads, 1, 1)).broadcast_to((batch, heads, length, 1))
    return part(standard("Softmax", concat([scores, column], axis=-1), axis=-1), 3, 0, keys)
