"""The steps of attention, on tensors of [batch, heads, length, size]."""

import math
from typing import Optional

from expanders.expansion.cell import listed
from expanders.ir import sizes
from expanders.ops import Tensor, full, iota, matmul, minimum, rsqrt, softmax, tanh, where, with_derivative
from expanders.ops.exponentials import is_all_masked, shifted_exponentials
from expanders.ops.stable import is_half, largest


def grouped_product(a: Tensor, b: Tensor, transpose_b: bool = False) -> Tensor:
    """a @ b, where each head of b serves consecutive heads of a. They share its rows, so it is not copied."""
    batch, heads, length, size = a.shape
    groups = b.shape[1]
    if groups == 1 or sizes.same(sizes.settled(groups), sizes.settled(heads)):
        return matmul(a, b, transpose_b=transpose_b)
    product = matmul(a.reshape((batch, groups, heads // groups * length, size)), b, transpose_b=transpose_b)
    return product.reshape((batch, heads, length, product.shape[-1]))


def attention_scores(q: Tensor, k: Tensor, scale: Optional[float] = None) -> Tensor:
    """scale q k^T, as [batch, heads, queries, keys]. The scale is 1/sqrt(size) unless given."""
    if is_half(q):
        scale = int(q.shape[-1]) ** -0.5 if scale is None else scale
        if abs(scale) < 1:
            # The product may overflow before it is scaled.
            return grouped_product(q * scale, k, transpose_b=True)
    # The product is scaled, not q, so that half-precision operands stay as they are.
    scores = grouped_product(q, k, transpose_b=True)
    return scores * (rsqrt(full((), q.shape[-1], scores.dtype)) if scale is None else scale)


def softcapped(scores: Tensor, cap: float) -> Tensor:
    return cap * tanh(scores / cap)


def causal_mask(queries: int, keys: int) -> Tensor:
    """[queries, keys], true where query i may see the key: from 0 to i."""
    return iota(keys) <= iota(queries).reshape((queries, 1))


def masked(scores: Tensor, mask: Tensor) -> Tensor:
    """A bool mask keeps the scores where it is true, and any other is added to them."""
    return where(mask, scores, -math.inf) if mask.dtype == "bool" else scores + mask


def attend(scores: Tensor, v: Tensor, may_see_none: bool = True) -> Tensor:
    """Softmax(scores) v, and 0 for a query whose scores are all -inf."""
    # In float16 the weights are divided first, or their product with v could overflow.
    if listed("Softmax") or is_half(scores):
        return _attend_by_softmax(scores, v, may_see_none)
    # As in Softmax, the scores that are +inf share all the weight.
    finite = with_derivative(scores, minimum(largest(scores), scores), lambda x, y, dy: dy)
    # Dividing last is less work, and keeps the weights of a long row from underflowing in half precision.
    weights = shifted_exponentials(finite, -1)[0].rounded_like(v)
    total = weights.sum(-1)
    return grouped_product(weights, v) / where(is_all_masked(total), 1, total)


def _attend_by_softmax(scores: Tensor, v: Tensor, may_see_none: bool) -> Tensor:
    if may_see_none:
        # Softmax gives NaN for a row of -inf, and would spread it to every gradient.
        sees_none = scores.max(-1) < -largest(scores)
        return where(sees_none, 0, _attend_by_softmax(where(sees_none, 0, scores), v, False))
    weights = softmax(scores, -1)
    # The weights of a very long row would be subnormal in half precision.
    is_long = sizes.surely_less(2**14, scores.shape[-1])
    return grouped_product(weights if is_long else weights.rounded_like(v), v)
