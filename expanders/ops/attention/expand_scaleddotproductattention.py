from typing import Annotated, Optional

from expanders.expansion.annotations import InputAnnotation
from expanders.ir import dtypes, sizes
from expanders.ir.node import Attrs
from expanders.ops import (
    ANY,
    Alias,
    Tensor,
    assumes,
    expander,
    expect_axes,
    expect_broadcastable,
    expect_multiple,
    expect_shape,
)
from expanders.ops.attention.heads import attend, attention_scores, causal_mask, masked
from expanders.wire.attrs import Inputs

Mask = Annotated[Tensor, InputAnnotation("float or bool", dtypes.FLOATS | dtypes.BOOLS)]


def _expect_heads(q: Tensor, k: Tensor, v: Tensor) -> None:
    expect_axes("batch, heads, length, size", q=q, k=k, v=v)
    batch, _, _, size = q.shape
    # One batch of keys may serve all the queries.
    joint = sizes.broadcast(batch, k.shape[0])
    fits = joint is not None and sizes.unify(joint, batch)
    expect_shape((k.shape[0] if fits else batch, *k.shape[1:3], size), k=k)
    expect_shape((*k.shape[:3], v.shape[3]), v=v)
    expect_multiple(q, 1, k.shape[1], f"the heads of q must be a multiple of the {k.shape[1]} of k and v")


def _heads(inputs: Inputs, attrs: Attrs) -> object:
    return inputs[0].shape[1:2]


@expander("ScaledDotProductAttention")
@assumes(
    enable_gqa=ANY,
    input_layout="BNSD",
    sparse_mode=0,
    num_heads=_heads,
    head_num=_heads,
    q_num_heads=_heads,
    kv_num_heads=lambda inputs, attrs: inputs[1].shape[1:2],
)
def expand_scaleddotproductattention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Optional[Mask] = None,
    *,
    is_causal: bool = False,
    scale: Annotated[Optional[float], Alias("scale_value")] = None,
) -> Tensor:
    """Softmax(scale q k^T + mask) v on [batch, heads, length, size]; scale is 1/sqrt(size) if null.

    A bool mask keeps where true, and is_causal lets query i see keys 0 to i. A query with no key gives 0.
    k and v may have fewer heads, each serving consecutive heads of q.
    """
    _expect_heads(q, k, v)
    scores = attention_scores(q, k, scale)
    if mask is not None:
        expect_broadcastable(scores.shape, mask=mask)
        scores = masked(scores, mask)
    if is_causal:
        scores = masked(scores, causal_mask(q.shape[2], k.shape[2]))
    return attend(scores, v, may_see_none=mask is not None)
