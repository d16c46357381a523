"""Steps that the attention ops share. By head, a tensor is [batch, heads, length, size]."""

from typing import Optional

from expanders.onnx.steps import part, shaped
from expanders.ops import Declined, Tensor, concat, full, rsqrt
from expanders.ops.attention.heads import grouped_product
from expanders.ops.attention.rotation import rotate


def split_heads(x: Tensor, heads: int) -> Tensor:
    batch, length, hidden = (x := shaped(x, None, None, None)).shape
    if isinstance(heads, int) and (heads < 1 or (isinstance(hidden, int) and hidden % heads)):
        raise Declined(f"a hidden size of {hidden} cannot be split into {heads} heads")
    return x.reshape((batch, length, heads, hidden // heads)).swap_axes(1, 2)


def merge_heads(x: Tensor) -> Tensor:
    batch, heads, length, size = x.shape
    return x.swap_axes(1, 2).reshape((batch, length, heads * size))


def rotated(x: Tensor, cos: Tensor, sin: Tensor, interleaved: int) -> Tensor:
    """cos and sin are [batch or 1, length, pairs]. What a head holds past that many pairs stays as it is."""
    rows, length, pairs = cos.shape

    def for_both_of_a_pair(angles: Tensor) -> Tensor:
        angles = shaped(angles, rows, length, pairs)
        twice = concat([angles[..., None]] * 2 if interleaved else [angles] * 2, axis=-1)
        return twice.reshape((rows, 1, length, 2 * pairs))

    size = x.shape[3]
    turning = part(x, 3, 0, 2 * pairs)
    y = rotate(turning, for_both_of_a_pair(cos), for_both_of_a_pair(sin), bool(interleaved))
    y = shaped(y, *turning.shape)
    return y if turning is x else concat([y, part(x, 3, 2 * pairs, size)], axis=3)


def with_past(
    k: Tensor, v: Tensor, past_key: Optional[Tensor], past_value: Optional[Tensor]
) -> tuple[Tensor, Tensor]:
    if past_key is None and past_value is None:
        return k, v
    if past_key is None or past_value is None:
        raise Declined("past_key and past_value must be given together")
    past_key = shaped(past_key, *k.shape[:2], None, k.shape[3])
    past_value = shaped(past_value, *past_key.shape[:3], v.shape[3])
    return concat([past_key, k], axis=2), concat([past_value, v], axis=2)


def scores_of(q: Tensor, k: Tensor, scale: float, size: int) -> Tensor:
    """A scale of 0 is 1/sqrt(size). It goes on q, which is far smaller than the scores of a long prompt."""
    return grouped_product(q * (scale or rsqrt(full((), size, q.dtype))), k, transpose_b=True)


def biased(scores: Tensor, bias: Optional[Tensor]) -> Tensor:
    """The bias is broadcast to the scores, never the other way."""
    return scores if bias is None else shaped(scores + bias, *scores.shape)
