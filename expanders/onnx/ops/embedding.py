"""Embeddings of tokens and of positions."""

from typing import Literal, Optional

from expanders import primitives as p
from expanders.ir import sizes
from expanders.onnx.adapting import adapter
from expanders.onnx.ops.heads import merge_heads, rotated, split_heads
from expanders.onnx.ops.normalization import SKIP_EPSILON
from expanders.onnx.protos import MICROSOFT
from expanders.onnx.steps import Switch, array, part, rows_of, shaped, standard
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
    y = standard("LayerNormalization", total, gamma, beta, axis=-1, epsilon=epsilon)
    return y, lengths_of(mask, batch, length), total


def lengths_of(mask: Optional[Tensor], batch: int, length: int) -> Tensor:
    if mask is None:
        return full((batch,), 0, "int32")
    return (shaped(mask, batch, length) == 1).astype("int32").sum(1, keep_dims=False)


def _rotary(x: Tensor, cos: Tensor, sin: Tensor, heads: int, size: int, interleaved: int) -> Tensor:
    """x is [batch, heads, length, size], or [batch, length, hidden] with that many heads."""
    by_head = x if x.rank == 4 else split_heads(x, heads)
    half = (size or by_head.shape[3]) // 2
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
    if rotary_embedding_dim:
        cos, sin = (_in_rows_of(table, rotary_embedding_dim // 2) for table in (cos, sin))
    cos, sin = rows_of(cos, position_ids), rows_of(sin, position_ids)
    if x.rank == 3 and not num_heads and not rotary_embedding_dim:
        num_heads = x.shape[2] // (2 * cos.shape[2])
    return _rotary(x, cos, sin, num_heads, rotary_embedding_dim, interleaved)


def _in_rows_of(table: Tensor, width: int) -> Tensor:
    """The kernel takes a table as wide as half a head, but steps through it by the width that it reads."""
    rows, stored = (table := shaped(table, None, None)).shape
    if sizes.same(stored, width):
        return table
    return part(table.reshape((rows * stored,)), 0, 0, rows * width).reshape((rows, width))


@adapter("MRotaryEmbedding", MICROSOFT)
def multimodal_rotary_embedding(
    x: Tensor,
    position_ids: Tensor,
    cos: Tensor,
    sin: Tensor,
    *,
    mrope_section: tuple[int, ...],
    mrope_layout: Switch = 0,
    interleaved: Switch = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    is_packed_batching: Literal[0] = 0,
    scale: float = 1.0,
) -> Tensor:
    """Each pair turns by one of a token's three positions: in time, in height or in width."""
    if len(mrope_section) != 3 or min(mrope_section) < 0:
        raise Declined("mrope_section must be three counts")
    pairs = sum(mrope_section)
    streams = [stream for stream, count in enumerate(mrope_section) for _ in range(count)]
    if mrope_layout:
        streams = [at % 3 if at < 3 * mrope_section[at % 3] else 0 for at in range(pairs)]
    _, batch, length = (position_ids := shaped(position_ids, 3, None, None)).shape
    chosen = array([stream * pairs + at for at, stream in enumerate(streams)], "int64")

    def angles(table: Tensor) -> Tensor:
        rows = part(rows_of(table, position_ids.transpose((1, 2, 0))), 3, 0, pairs)
        return p.Gather(rows.reshape((batch, length, 3 * pairs)), chosen, axis=2) * scale

    cos, sin = angles(cos), angles(sin)
    size = rotary_embedding_dim or (x if x.rank == 4 else split_heads(x, num_heads)).shape[3]
    if not sizes.agree(size, 2 * pairs):
        raise Declined(f"mrope_section must add up to half of the {size} features that are rotated")
    return _rotary(x, cos, sin, num_heads, 2 * pairs, interleaved)
