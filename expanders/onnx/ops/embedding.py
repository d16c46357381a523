"""Embeddings of tokens and of positions."""

from typing import Literal, Optional

from expanders.onnx.adapting import adapter
from expanders.onnx.ops.heads import merge_heads, rotated, split_heads
from expanders.onnx.ops.normalization import SKIP_EPSILON
from expanders.onnx.protos import MICROSOFT
from expanders.onnx.steps import Switch, part, rows_of, shaped, standard
from expanders.ops import Declined, Tensor, full, iota


@adapter("EmbedLayerNormalization", MICROSOFT)
def embed_layer_normalization(
    input_ids: Tensor,
    segment_ids: Optional[Tensor],
    word_embedding: Tensor,
    position_embedding: Tensor,
    segment_embedding: Optional[Tensor],
    gamma: Tensor,
    beta: Tensor,
    mask: Optional[Tensor] = None,
    position_ids: Optional[Tensor] = None,
    *,
    epsilon: float = SKIP_EPSILON,
    mask_index_type: Literal[0, 1] = 1,
) -> tuple[Tensor, Tensor, Tensor]:
    words = rows_of(word_embedding, shaped(input_ids, None, None))
    batch, length, _ = words.shape
    positions = iota(length, "int64") if position_ids is None else shaped(position_ids, None, length)
    total = words + rows_of(position_embedding, positions)
    if (segment_ids is None) != (segment_embedding is None):
        raise Declined("segment_ids and segment_embedding must be given together")
    if segment_ids is not None and segment_embedding is not None:
        total = total + rows_of(segment_embedding, shaped(segment_ids, batch, length))
    total = shaped(total, *words.shape)
    if mask is None:
        lengths = full((batch,), 0, "int32")
    else:
        lengths = (shaped(mask, batch, length) == 1).astype("int32").sum(1, keep_dims=False)
    return standard("LayerNormalization", total, gamma, beta, axis=-1, epsilon=epsilon), lengths, total


def _rotary(x: Tensor, cos: Tensor, sin: Tensor, heads: int, size: int, interleaved: int) -> Tensor:
    """x is [batch, heads, length, size], or [batch, length, hidden] with that many heads."""
    by_head = x if x.rank == 4 else split_heads(x, heads)
    half = (size or by_head.shape[3]) // 2
    # A cache may be wider than is read.
    cos, sin = (part(shaped(each, None, by_head.shape[2], None), 2, 0, half) for each in (cos, sin))
    y = rotated(by_head, cos, sin, interleaved)
    return y if x.rank == 4 else shaped(merge_heads(y), *x.shape)


@adapter("RotaryEmbedding")
def rotary_embedding(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    position_ids: Optional[Tensor] = None,
    *,
    interleaved: Switch = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Tensor:
    if position_ids is not None:
        cos, sin = (rows_of(table, shaped(position_ids, None, None)) for table in (cos, sin))
    return _rotary(x, cos, sin, num_heads, rotary_embedding_dim, interleaved)


@adapter("RotaryEmbedding", MICROSOFT)
def microsoft_rotary_embedding(
    x: Tensor,
    position_ids: Tensor,
    cos: Tensor,
    sin: Tensor,
    *,
    interleaved: Switch = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    is_packed_batching: Literal[0] = 0,
    scale: float = 1.0,
) -> Tensor:
    if scale != 1:
        raise Declined("a scale other than 1 is not supported: onnxruntime's kernel passes over it")
    if position_ids.rank < 2:
        # It is the first position, and the others follow it.
        position_ids = position_ids.reshape((1, 1)) + iota(x.shape[x.axis(-2)], position_ids.dtype)
    cos, sin = rows_of(cos, position_ids), rows_of(sin, position_ids)
    if x.rank == 3 and not num_heads and not rotary_embedding_dim:
        num_heads = x.shape[2] // (2 * cos.shape[2])
    return _rotary(x, cos, sin, num_heads, rotary_embedding_dim, interleaved)
