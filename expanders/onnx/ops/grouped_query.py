"""onnxruntime's GroupQueryAttention. Each row of the batch has its own length, and padding after it."""

from typing import Annotated, Literal, Optional

from expanders import primitives as p
from expanders.ir import dtypes, sizes
from expanders.onnx.adapting import adapter
from expanders.onnx.ops.cache import Cache, Entries, of_size, spread
from expanders.onnx.ops.heads import (
    biased,
    hiding,
    merge_heads,
    rotated,
    scores_of,
    sees_no_key,
    softmax_of,
    split_heads,
    usual_scale,
    weighted,
)
from expanders.onnx.protos import MICROSOFT
from expanders.onnx.steps import Switch, part, refused, rows_of, shaped, standard
from expanders.ops import Declined, Tensor, concat, full, iota, minimum, where
from expanders.ops.attention.heads import softcapped

CacheScale = Annotated[Optional[Tensor], refused("build the model with a cache of floats")]


@adapter("GroupQueryAttention", MICROSOFT, dtypes=("query", "past_key", "past_value"))
def group_query_attention(
    query: Tensor,
    key: Optional[Tensor],
    value: Optional[Tensor],
    past_key: Optional[Tensor],
    past_value: Optional[Tensor],
    seqlens_k: Tensor,
    total_sequence_length: Tensor,
    cos_cache: Optional[Tensor] = None,
    sin_cache: Optional[Tensor] = None,
    position_ids: Optional[Tensor] = None,
    attention_bias: Optional[Tensor] = None,
    head_sink: Optional[Tensor] = None,
    k_scale: CacheScale = None,
    v_scale: CacheScale = None,
    q_norm_weight: Optional[Tensor] = None,
    k_norm_weight: Optional[Tensor] = None,
    query_seqlens: Optional[Tensor] = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    softcap: float = 0.0,
    causal: Switch = 1,
    local_window_size: int = -1,
    sliding_window_cache: Switch = 0,
    do_rotary: Switch = 0,
    rotary_interleaved: Switch = 0,
    smooth_softmax: Literal[-1, 0, 1] = -1,
    qk_norm_epsilon: float = 9.999999974752427e-07,
    q_norm_epsilon: Optional[float] = None,
    k_norm_epsilon: Optional[float] = None,
    qk_output: Literal[0] = 0,
    kv_cache_bit_width: Literal[0] = 0,
    k_quant_type: Literal["NONE"] = "NONE",
    v_quant_type: Literal["NONE"] = "NONE",
) -> tuple[Tensor, Tensor, Tensor]:
    """With a cache of floats that grows, is a buffer, or is a window. NaN in padding is cached as 0."""
    _together(key=key, value=value)
    _together(past_key=past_key, past_value=past_value)
    _together(q_norm_weight=q_norm_weight, k_norm_weight=k_norm_weight)
    if kv_num_heads < 1 or num_heads % kv_num_heads:
        raise Declined(f"{num_heads} heads cannot be shared among {kv_num_heads}")
    if local_window_size == 0 or (local_window_size > 0 and not causal):
        raise Declined("local_window_size must be -1, or else positive with causal=1")
    if sliding_window_cache and (local_window_size < 0 or past_key is None):
        raise Declined("sliding_window_cache=1 needs local_window_size and past_key")
    batch, length, _ = (query := shaped(query, None, None, None)).shape

    total = total_sequence_length.astype("int32").reshape(())
    last_key = _by_row(seqlens_k, batch)
    count = minimum(last_key + 1, length) if query_seqlens is None else _by_row(query_seqlens, batch)
    earlier = last_key + 1 - count
    steps = iota(length)
    positions = earlier + steps

    if key is None or value is None:
        packed = split_heads(_with_finite_padding(query, count), num_heads + 2 * kv_num_heads)
        qk, v = packed.split((num_heads + kv_num_heads, kv_num_heads), 1)
        q, k = qk.split((num_heads, kv_num_heads), 1)
    else:
        q, qk = split_heads(query, num_heads), None
        # As many as there are queries; or none, in a layer that only reads another's cache.
        key = shaped(key, batch, None, kv_num_heads * q.shape[3])
        k, v = (
            split_heads(_with_finite_padding(each, count), kv_num_heads)
            for each in (key, shaped(value, *key.shape))
        )
    new_keys, size = k.shape[2:]
    # The model builder gives the size of a cache's heads a name. tract joins them only to heads of that
    # name, but takes a slice's word for it; and the new heads are the cheaper to slice.
    stored_size = size if past_key is None else (past_key := shaped(past_key.source, *[None] * 4)).shape[3]

    if q_norm_weight is not None and k_norm_weight is not None:
        q = _normalized(q, q_norm_weight, q_norm_epsilon or qk_norm_epsilon)
        k, qk = _normalized(k, k_norm_weight, k_norm_epsilon or qk_norm_epsilon), None
    if do_rotary:
        if cos_cache is None or sin_cache is None:
            raise Declined("do_rotary needs cos_cache and sin_cache")
        turns = positions if query_seqlens is None else minimum(positions, last_key)
        if position_ids is not None:
            ids = shaped(position_ids, None, None).astype("int32")
            turns = part(ids, 1, 0, length)
            if query_seqlens is None:
                # For a prompt the kernel reads the first id alone, and counts up from it.
                turns = where(total == length, ids[:1, :1] + steps, turns)
        cos, sin = (rows_of(table, turns)[..., : size // 2] for table in (cos_cache, sin_cache))
        if qk is None:
            q = rotated(q, cos, sin, rotary_interleaved)
            k = rotated(k, part(cos, 1, 0, new_keys), part(sin, 1, 0, new_keys), rotary_interleaved)
        else:
            qk = of_size(rotated(qk, cos, sin, rotary_interleaved), stored_size)
            q, k = qk.split((num_heads, kv_num_heads), 1)

    cache = Cache(k, v, (k, v), steps)
    if past_key is not None and past_value is not None:
        q, kept = of_size(q, stored_size), earlier + (length - new_keys)
        entries = Entries(k, v, past_key, past_value.source, size)
        if sliding_window_cache:
            cache = entries.in_a_window(kept, count, local_window_size)
        else:
            cache = entries.in_full(kept, new_keys if query_seqlens is None else count, total)
    held = cache.positions

    last = (minimum(positions, last_key) if causal else last_key)[:, None, :, None]
    visible = held <= last
    if head_sink is None and smooth_softmax == 1:
        head_sink = full((num_heads,), 0, q.dtype)
    # The result for a query that is padding means nothing, but it gets compared. onnxruntime's kernel for the
    # plain case slides the window on past the last key, and its other kernel stops it there.
    slides = local_window_size > 0 and softcap <= 0 and head_sink is None and query.source.dtype == "float32"
    if local_window_size > 0:
        first = (positions[:, None, :, None] if slides else last) - (local_window_size - 1)
        visible = visible & (held >= first)
    if attention_bias is not None:
        attention_bias = _columns(shaped(attention_bias, None, None, length, None), held)
    bias = hiding(visible, attention_bias, q.dtype)

    scores = scores_of(q, cache.keys.astype(q.dtype), scale or usual_scale(size, q.dtype))
    scores = biased(softcapped(scores, softcap) if softcap > 0 else scores, spread(bias, cache.columns, 3))
    y = of_size(weighted(_weights(scores, head_sink), cache.values.astype(q.dtype)), size)
    if attention_bias is not None or slides:
        y = shaped(
            where(first > last if attention_bias is None else sees_no_key(bias, bias.dtype), 0, y), *y.shape
        )
    return merge_heads(y), *cache.present


def _together(**inputs: Optional[Tensor]) -> None:
    if len({each is None for each in inputs.values()}) > 1:
        raise Declined(f"{' and '.join(inputs)} must be given together")


def _by_row(lengths: Tensor, batch: int) -> Tensor:
    return lengths.astype("int32").reshape((batch, 1))


def _with_finite_padding(x: Tensor, count: Tensor) -> Tensor:
    """[batch, length, hidden], with 0 for whatever in its padding a weight of 0 would not cancel.

    Other padding stays, since the kernel caches it.
    """
    if sizes.same(x.shape[1], 1):
        return x
    is_token = (iota(x.shape[1]) < count)[..., None]
    return where(is_token | (abs(x) < dtypes.FINITE_RANGE[x.dtype][1] ** 0.5), x, 0)


def _normalized(heads: Tensor, weight: Tensor, epsilon: float) -> Tensor:
    return standard("RMSNormalization", heads, shaped(weight, heads.shape[3]), axis=-1, epsilon=epsilon)


def _columns(bias: Tensor, positions: Tensor) -> Tensor:
    """Of the positions, which each row of the batch may have to itself. One past the end is not visible."""
    positions = minimum(positions, bias.shape[3] - 1)
    if positions.rank == 1:
        return p.Gather(bias, positions, axis=3)
    batch, (_, heads, length, keys) = positions.shape[0], bias.shape
    whole = bias.broadcast_to((batch, heads, length, keys))
    return standard(
        "GatherElements", whole, positions.broadcast_to((batch, heads, length, positions.shape[3])), axis=3
    )


def _weights(scores: Tensor, sink: Optional[Tensor]) -> Tensor:
    """A head's sink is one more score, whose weight goes to no value."""
    if sink is None:
        return softmax_of(scores)
    batch, heads, length, keys = scores.shape
    column = shaped(sink, heads).reshape((heads, 1, 1)).broadcast_to((batch, heads, length, 1))
    return part(softmax_of(concat([scores, column], axis=-1)), 3, 0, keys)
