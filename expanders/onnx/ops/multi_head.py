"""onnxruntime's Attention and MultiHeadAttention, whose masks lower a score by a finite amount."""

from typing import Annotated, Literal, Optional

from expanders.ir import dtypes
from expanders.onnx.adapting import adapter
from expanders.onnx.ops.heads import (
    biased,
    merge_heads,
    scores_of,
    softmax_of,
    split_heads,
    weighted,
    with_past,
)
from expanders.onnx.protos import MICROSOFT
from expanders.onnx.steps import Switch, part, refused, shaped
from expanders.ops import Declined, Tensor, concat, full, iota, where

_LOWEST = dtypes.FINITE_RANGE["float32"][0]
OfSharedBuffer = Annotated[Optional[Tensor], refused("build the model without past_present_share_buffer")]


def _unpadded(mask: Tensor, batch: int, keys: int) -> Tensor:
    """Where a key is not padding, as [batch, 1, length or 1, keys]."""
    if mask.rank == 2:
        return (mask > 0)[:, None, None]
    if mask.rank == 3:
        return (mask > 0)[:, None]
    if mask.rank != 1:
        raise Declined(f"a mask of rank {mask.rank} is not supported")
    # Each row's end; and only in a mask twice as long as the batch, each row's start after those.
    position = iota(keys, mask.dtype)
    if mask.shape[0] == batch:
        return (position < mask[:, None])[:, None, None]
    bounds = mask.pad((0,), (batch,), 0)
    has_starts = full((), mask.shape[0], mask.dtype) == 2 * batch
    ends, starts = (part(bounds, 0, at, at + batch).reshape((batch, 1, 1, 1)) for at in (0, batch))
    return (position < ends) & (position >= where(has_starts, starts, 0))


def _attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    past: int,
    mask: Optional[Tensor],
    bias: Optional[Tensor],
    scale: float,
    unidirectional: int,
    mask_filter_value: float,
) -> Tensor:
    batch, _, length, _ = q.shape
    keys = k.shape[2]
    penalty = full((), 0, q.dtype)
    if mask is not None:
        penalty = where(_unpadded(mask, batch, keys), penalty, mask_filter_value)
    if unidirectional:
        queries = iota(length, "int64")[:, None]
        visible = iota(keys, "int64") <= queries + past
        if keys != past + length:
            # The kernel lets the last query see every key, even where there are more keys than queries.
            visible = visible | (queries == length - 1)
        penalty = where(visible, penalty, _LOWEST)
    if bias is not None:
        penalty = penalty + bias
    scores = scores_of(q, k, scale or None)
    if mask is not None or unidirectional or bias is not None:
        scores = biased(scores, penalty)
    return merge_heads(weighted(softmax_of(scores), v))


@adapter("Attention", MICROSOFT)
def attention(
    x: Tensor,
    weights: Tensor,
    bias: Optional[Tensor] = None,
    mask: Optional[Tensor] = None,
    past: Optional[Tensor] = None,
    attention_bias: Optional[Tensor] = None,
    past_sequence_length: OfSharedBuffer = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: tuple[int, ...] = (),
    scale: float = 0.0,
    unidirectional: Switch = 0,
    mask_filter_value: float = -10000.0,
    do_rotary: Literal[0] = 0,
    rotary_embedding_dim: int = 0,
    past_present_share_buffer: Literal[0] = 0,
) -> tuple[Tensor, Optional[Tensor]]:
    weights = shaped(weights, None, sum(qkv_hidden_sizes) or None)
    x = shaped(x, None, None, weights.shape[0])
    if qkv_hidden_sizes and (len(qkv_hidden_sizes) != 3 or qkv_hidden_sizes[0] != qkv_hidden_sizes[1]):
        raise Declined("qkv_hidden_sizes must be three numbers, the first two of them equal")
    first = qkv_hidden_sizes[0] if qkv_hidden_sizes else weights.shape[1] // 3

    def projected(begin: int, end: int) -> Tensor:
        """A runtime slices the weights once, where it would slice their product on every run."""
        y = x @ part(weights, 1, begin, end)
        return split_heads(
            y if bias is None else y + part(shaped(bias, weights.shape[1]), 0, begin, end), num_heads
        )

    q, k, v = projected(0, first), projected(first, 2 * first), projected(2 * first, weights.shape[1])
    has_present = past is not None or not qkv_hidden_sizes or qkv_hidden_sizes[1] == qkv_hidden_sizes[2]
    return self_attention(
        q, k, v, past, mask, attention_bias, scale, unidirectional, mask_filter_value, has_present
    )


def self_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    past: Optional[Tensor],
    mask: Optional[Tensor],
    attention_bias: Optional[Tensor],
    scale: float,
    unidirectional: int,
    mask_filter_value: float,
    has_present: bool = True,
) -> tuple[Tensor, Optional[Tensor]]:
    """The result, and the keys and values stacked as `past` is."""
    if past is not None:
        past = shaped(past, 2, *k.shape[:2], None, k.shape[3])
        k, v = with_past(k, v, *(each.reshape(past.shape[1:]) for each in past.split(2, 0)))
    earlier = k.shape[2] - q.shape[2]
    y = _attend(q, k, v, earlier, mask, attention_bias, scale, unidirectional, mask_filter_value)
    return y, concat([k[None], shaped(v, *k.shape)[None]], axis=0) if has_present else None


def _unstacked(packed: Tensor, heads: int, count: int) -> list[Tensor]:
    """From [batch, length, heads, count, size] to `count` tensors of [batch, length, hidden]."""
    batch, length, _, _, size = (packed := shaped(packed, None, None, heads, count, None)).shape
    return [each.reshape((batch, length, heads * size)) for each in packed.split(count, 3)]


def _with_bias(x: Tensor, bias: Tensor) -> Tensor:
    """By head: onnxruntime would give two sums one buffer if their inputs' lengths merely had one name."""
    _, heads, _, size = x.shape
    return x + bias.reshape((heads, 1, size))


@adapter("MultiHeadAttention", MICROSOFT)
def multi_head_attention(
    query: Tensor,
    key: Optional[Tensor] = None,
    value: Optional[Tensor] = None,
    bias: Optional[Tensor] = None,
    mask: Optional[Tensor] = None,
    attention_bias: Optional[Tensor] = None,
    past_key: Optional[Tensor] = None,
    past_value: Optional[Tensor] = None,
    past_sequence_length: OfSharedBuffer = None,
    cache_indirection: OfSharedBuffer = None,
    *,
    num_heads: int,
    scale: float = 0.0,
    unidirectional: Switch = 0,
    mask_filter_value: float = -10000.0,
) -> tuple[Tensor, Tensor, Tensor]:
    if key is None:
        query, key, value = _unstacked(query, num_heads, 3)
    elif value is None:
        key, value = _unstacked(key, num_heads, 2)
    batch, _, hidden = (query := shaped(query, None, None, None)).shape
    by_head = key.rank == 4
    if by_head and past_key is not None:
        raise Declined("a key that is already split into heads cannot have a past")
    if not by_head:
        key = shaped(key, batch, None, hidden)
        value = shaped(value, *key.shape[:2], None)
    q = split_heads(query, num_heads)
    k, v = (key, value) if by_head else (split_heads(key, num_heads), split_heads(value, num_heads))
    if bias is not None:
        bias = shaped(bias, None if by_head else 2 * hidden + value.shape[2])
        q = _with_bias(q, part(bias, 0, 0, hidden))
        # A key and a value that are split into heads come from a cache, with their bias already in them.
        if not by_head:
            k = _with_bias(k, part(bias, 0, hidden, 2 * hidden))
            v = _with_bias(v, part(bias, 0, 2 * hidden, bias.shape[0]))
    k = shaped(k, batch, num_heads, None, q.shape[3])
    new_keys = k.shape[2]
    k, v = with_past(k, shaped(v, *k.shape[:3], None), past_key, past_value)
    earlier = k.shape[2] - new_keys
    return _attend(q, k, v, earlier, mask, attention_bias, scale, unidirectional, mask_filter_value), k, v
