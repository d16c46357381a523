"""Steps that the attention ops share. By head, a tensor is [batch, heads, length, size]."""

from math import inf, sqrt
from typing import Callable, Optional, Union

from expanders.ir import dtypes, sizes
from expanders.onnx.steps import part, shaped, standard
from expanders.ops import Declined, Tensor, concat, full, matmul, rsqrt, where
from expanders.primitives.constants import assume

Scale = Union[Tensor, float]


def split_heads(x: Tensor, heads: int) -> Tensor:
    batch, length, hidden = (x := shaped(x, None, None, None)).shape
    if isinstance(heads, int) and (heads < 1 or (isinstance(hidden, int) and hidden % heads)):
        raise Declined(f"a hidden size of {hidden} cannot be split into {heads} heads")
    return x.reshape((batch, length, heads, hidden // heads)).swap_axes(1, 2)


def merge_heads(x: Tensor) -> Tensor:
    batch, heads, length, size = x.shape
    return x.swap_axes(1, 2).reshape((batch, length, heads * size))


def rotated(x: Tensor, cos: Tensor, sin: Tensor, interleaved: int) -> Tensor:
    """cos and sin are [batch or 1, length, pairs]. What a head holds past that many pairs stays as it is.

    The partner's sign goes on the sines, which all layers share.
    """
    rows, length, pairs = cos.shape
    sin = shaped(sin, *cos.shape)

    def paired(first: Tensor, second: Tensor) -> Tensor:
        both = concat([first[..., None], second[..., None]] if interleaved else [first, second], axis=-1)
        return both.reshape((*first.shape[:-1], 2 * pairs))

    turning = part(x, 3, 0, 2 * pairs)
    if interleaved:
        first, second = turning.reshape((*x.shape[:3], pairs, 2)).split(2, -1)
        partners = concat([second, first], axis=-1).reshape(turning.shape)
    else:
        partners = paired(part(turning, 3, pairs, 2 * pairs), part(turning, 3, 0, pairs))
    cos, sin = (each.reshape((rows, 1, length, 2 * pairs)) for each in (paired(cos, cos), paired(-sin, sin)))
    y = shaped(turning * cos + partners * sin, *turning.shape)
    return y if turning is x else concat([y, part(x, 3, 2 * pairs, x.shape[3])], axis=3)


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


def usual_scale(size: int, dtype: str) -> Scale:
    return 1 / sqrt(size) if isinstance(size, int) else rsqrt(full((), size, dtype))


def scaled(q: Tensor, scale: Optional[Scale]) -> Tensor:
    return q * (usual_scale(q.shape[-1], q.dtype) if scale is None else scale)


def _for_each_head(x: Tensor, shared: Tensor, product: Callable[[Tensor], Tensor]) -> Tensor:
    """A head of `shared` serves consecutive heads of x. They become its rows, so that it is not copied."""
    (_, heads, length, _), groups = x.shape, shared.shape[1]
    if sizes.same(groups, heads) or sizes.same(groups, 1):
        return product(x)
    if isinstance(heads, int) and isinstance(groups, int) and (groups < 1 or heads % groups):
        raise Declined(f"{heads} heads cannot be shared among {groups}")

    def regrouped(y: Tensor, *middle: int) -> Tensor:
        """With the count of keys copied, the shape is one that all layers share."""
        return assume(standard("Reshape", y, shape=(0, *middle, 0)), (y.shape[0], *middle, y.shape[3]))

    return regrouped(product(regrouped(x, groups, heads // groups * length)), heads, length)


def scores_of(q: Tensor, k: Tensor, scale: Optional[Scale]) -> Tensor:
    """The scale goes on q, which is far smaller than the scores of a long prompt."""
    return _for_each_head(q, k, lambda rows: matmul(scaled(rows, scale), k, transpose_b=True))


def weighted(weights: Tensor, v: Tensor) -> Tensor:
    return _for_each_head(weights, v, lambda rows: rows @ v)


def biased(scores: Tensor, bias: Optional[Tensor]) -> Tensor:
    """The bias is broadcast to the scores, never the other way."""
    return scores if bias is None else shaped(scores + bias, *scores.shape)


def hiding(visible: Tensor, bias: Optional[Tensor], dtype: str) -> Tensor:
    """The bias, with -inf for each key that is not visible. Runtimes add far faster than they select."""
    return where(visible, full((), 0, dtype) if bias is None else bias, -inf)


def sees_no_key(bias: Tensor, dtype: str) -> Tensor:
    """For each query, whose result is then 0. As in onnxruntime, the dtype's lowest number hides a key."""
    return (bias.max(-1) if bias.rank else bias) <= dtypes.FINITE_RANGE[dtype][0]


def softmax_of(scores: Tensor) -> Tensor:
    return standard("Softmax", scores, axis=-1)
