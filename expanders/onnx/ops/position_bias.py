"""Biases for attention that depend on how far a key is from a query."""

from math import floor, log
from typing import Annotated, Optional

from expanders import primitives as p
from expanders.ir import sizes
from expanders.onnx.adapting import adapter
from expanders.onnx.ops.heads import split_heads
from expanders.onnx.protos import MICROSOFT
from expanders.onnx.steps import Switch, array, refused, shaped, standard
from expanders.ops import Declined, Positive, Tensor, full, maximum, minimum

_FURTHEST = 2**15


def _bucket(distance: int, buckets: int, max_distance: int) -> int:
    """Half of the buckets hold one distance each, and the others grow in a geometric series."""
    exact = buckets // 2
    if distance < exact:
        return distance
    # A distance on a boundary must not fall short of it by rounding.
    share = log(distance / exact) / log(max_distance / exact) + 1e-12
    return min(exact + floor(share * (buckets - exact)), buckets - 1)


@adapter("RelativePositionBias", MICROSOFT)
def relative_position_bias(
    bias_table: Tensor,
    query_length: Tensor,
    key_length: Tensor,
    *,
    max_distance: Positive,
    is_bidirectional: Switch = 0,
) -> Tensor:
    """T5's. The table is declared as [buckets, heads], but stored one head after another."""
    buckets, heads = shaped(bias_table, None, None).shape
    if isinstance(buckets, sizes.Size):
        raise sizes.UnknownSize(buckets, "a RelativePositionBias")
    each_way = buckets // (1 + is_bidirectional)
    if not 0 < each_way // 2 < max_distance <= _FURTHEST:
        raise Declined(f"max_distance={max_distance} is not supported with {buckets} buckets")
    behind = [_bucket(distance, each_way, max_distance) for distance in range(max_distance + 1)]
    ahead = [(each_way + bucket) * is_bidirectional for bucket in behind[1:]]
    zero, one = full((), 0, "int64"), full((), 1, "int64")
    queries, keys = (standard("Range", zero, each.reshape(()), one) for each in (query_length, key_length))
    offsets = minimum(maximum(keys - queries[:, None], -max_distance), max_distance) + max_distance
    chosen = p.Gather(array([*behind[::-1], *ahead], "int64"), offsets, axis=0)
    return p.Gather(bias_table.source.reshape((1, heads, buckets)), chosen, axis=2)


@adapter("GatedRelativePositionBias", MICROSOFT)
def gated_relative_position_bias(
    query_layer: Tensor,
    query_bias: Tensor,
    rel_pos: Tensor,
    weight: Tensor,
    bias: Tensor,
    eco_a: Tensor,
    token_offset: Annotated[Optional[Tensor], refused("do not convert the model to packing mode")] = None,
    *,
    num_heads: Positive,
) -> Tensor:
    queries = split_heads(shaped(query_layer, None, None, None) + query_bias, num_heads)
    halves = (queries @ shaped(weight, None, None) + bias).split(2, -1)
    update, reset = (standard("Sigmoid", each.sum(-1)) for each in halves)
    return (update * (reset * eco_a - 1) + 2) * rel_pos
