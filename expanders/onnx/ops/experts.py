"""Mixtures of experts. A token pays only for the experts that it is routed to.

The tokens are sorted into blocks of one size, each for one expert, whose weights are gathered for it. One
token makes a block for each of its experts, and the longest prompt at most two for each expert there is.
"""

from math import inf, prod
from typing import Annotated, Any, Callable, Literal, Optional

from expanders import primitives as p
from expanders.ir import sizes
from expanders.onnx.adapting import adapter
from expanders.onnx.ops.packed import Bits, unpacked
from expanders.onnx.protos import MICROSOFT
from expanders.onnx.steps import Number, Switch, refused, shaped, standard, standard_results
from expanders.ops import Declined, Positive, Tensor, full, iota, maximum, minimum, where

Activation = Literal["relu", "relu2", "gelu", "silu", "identity", "swiglu", "geglu"]
OfSmallFloats = Annotated[Optional[Tensor], refused("quantize the experts to integers")]
# Takes the blocks' experts, and their tokens as [blocks, features, tokens].
Layer = Callable[[Tensor, Tensor], Tensor]


@adapter("MoE", MICROSOFT)
def mixture_of_experts(
    x: Tensor,
    router_probs: Tensor,
    fc1_experts_weights: Tensor,
    fc1_experts_bias: Optional[Tensor],
    fc2_experts_weights: Tensor,
    fc2_experts_bias: Optional[Tensor] = None,
    fc3_experts_weights: Optional[Tensor] = None,
    fc3_experts_bias: Optional[Tensor] = None,
    *,
    k: Positive = 1,
    normalize_routing_weights: Switch = 0,
    use_sparse_mixer: Literal[0] = 0,
    activation_type: Activation = "relu",
    activation_alpha: float = 1.0,
    activation_beta: float = 0.0,
    swiglu_fusion: Literal[0, 1, 2] = 0,
    swiglu_limit: Number = inf,
    swiglu_limit_after_activation: Switch = 0,
) -> Tensor:
    """Only the chosen experts' weights are gathered and multiplied."""

    def layer(weights: Tensor, bias: Optional[Tensor]) -> Layer:
        return _linear(lambda experts: _of(experts, weights, 3).floating(), bias)

    network = _network(
        layer(fc1_experts_weights, fc1_experts_bias),
        layer(fc2_experts_weights, fc2_experts_bias),
        None if fc3_experts_weights is None else layer(fc3_experts_weights, fc3_experts_bias),
        activation_type,
        swiglu_fusion,
        (activation_alpha, activation_beta, swiglu_limit, swiglu_limit_after_activation),
    )
    x, logits = _sized(x, router_probs, fc2_experts_weights)
    best, chosen = _top(logits, k)
    if normalize_routing_weights:
        shares = standard("Softmax", best, axis=-1)
    else:
        shares = standard("GatherElements", standard("Softmax", logits, axis=-1), chosen, axis=1)
    return _mixture(x, chosen, shares, logits.shape[1], network)


@adapter("QMoE", MICROSOFT)
def quantized_mixture_of_experts(
    x: Tensor,
    router_probs: Tensor,
    fc1_experts_weights: Tensor,
    fc1_scales: Tensor,
    fc1_experts_bias: Optional[Tensor],
    fc2_experts_weights: Tensor,
    fc2_scales: Tensor,
    fc2_experts_bias: Optional[Tensor] = None,
    fc3_experts_weights: Optional[Tensor] = None,
    fc3_scales: Optional[Tensor] = None,
    fc3_experts_bias: Optional[Tensor] = None,
    fc1_zero_points: Optional[Tensor] = None,
    fc2_zero_points: Optional[Tensor] = None,
    fc3_zero_points: Optional[Tensor] = None,
    router_weights: Optional[Tensor] = None,
    fc1_global_scale: OfSmallFloats = None,
    fc2_global_scale: OfSmallFloats = None,
    fc1_act_scale: OfSmallFloats = None,
    fc2_act_scale: OfSmallFloats = None,
    fc1_act_block_scale: OfSmallFloats = None,
    fc2_act_block_scale: OfSmallFloats = None,
    *,
    k: Positive = 1,
    normalize_routing_weights: Switch = 0,
    use_sparse_mixer: Literal[0] = 0,
    activation_type: Activation = "relu",
    activation_alpha: float = 1.0,
    activation_beta: float = 0.0,
    swiglu_fusion: Literal[0, 1, 2] = 0,
    swiglu_limit: Number = inf,
    swiglu_limit_after_activation: Switch = 0,
    expert_weight_bits: Bits = 4,
    fc1_expert_weight_bits: Optional[Bits] = None,
    fc2_expert_weight_bits: Optional[Bits] = None,
    fc3_expert_weight_bits: Optional[Bits] = None,
    block_size: int = 0,
    quant_type: Literal["int"] = "int",
    weights_prepacked: Literal[-1, 0] = -1,
    accuracy_level: int = 0,
) -> Tensor:
    """Of integers in the CPU's layout, which stay packed until their expert is chosen."""

    def layer(
        packed: Tensor, scales: Tensor, bias: Optional[Tensor], zeros: Optional[Tensor], bits: Optional[int]
    ) -> Layer:
        bits = bits or expert_weight_bits
        return _linear(lambda experts: _dequantized(experts, packed, scales, zeros, bits, block_size), bias)

    third = None
    if fc3_experts_weights is not None:
        if fc3_scales is None:
            raise Declined("fc3_experts_weights needs fc3_scales")
        third = layer(
            fc3_experts_weights, fc3_scales, fc3_experts_bias, fc3_zero_points, fc3_expert_weight_bits
        )
    network = _network(
        layer(fc1_experts_weights, fc1_scales, fc1_experts_bias, fc1_zero_points, fc1_expert_weight_bits),
        layer(fc2_experts_weights, fc2_scales, fc2_experts_bias, fc2_zero_points, fc2_expert_weight_bits),
        third,
        activation_type,
        swiglu_fusion,
        (activation_alpha, activation_beta, swiglu_limit, swiglu_limit_after_activation),
    )
    x, logits = _sized(x, router_probs, fc2_scales)
    best, chosen = _top(logits, k)
    if router_weights is None:
        # Unlike MoE's, this kernel normalizes whatever normalize_routing_weights says.
        shares = standard("Softmax", best, axis=-1)
    else:
        shares = standard("GatherElements", shaped(router_weights, *logits.shape), chosen, axis=1)
        if normalize_routing_weights:
            total = shares.sum(1)
            shares = shares / where(total == 0, 1, total)
    return _mixture(x, chosen, shares, logits.shape[1], network)


@adapter("GroupedMatMul")
def grouped_matmul(
    x: Tensor, weights: Tensor, group_indices: Tensor, bias: Optional[Tensor] = None, *, transB: int = 0
) -> Tensor:
    """Only the chosen groups' weights are gathered and multiplied."""
    groups, *matrix = shaped(weights, None, None, None).shape
    features, columns = matrix[::-1] if transB else matrix
    x = shaped(x, None, features)
    tokens, k = shaped(group_indices, x.shape[0], None).shape
    if sizes.same(tokens * k, 0):
        return full((tokens, k, columns), 0, x.dtype)
    # A row may choose one group twice, so each choice counts as a token.
    owners, members, places = _blocks(group_indices.astype("int64").reshape((tokens * k, 1)), groups)
    inputs = p.Gather(x, p.Div(members, sizes.maximum(k, 1)), axis=0)
    chosen = _of(owners, weights, 3).astype(x.dtype)
    y = (chosen @ inputs.swap_axes(1, 2)).swap_axes(1, 2) if transB else inputs @ chosen
    y = y if bias is None else y + _of(owners, bias, 2).astype(x.dtype)[:, None]
    return p.Gather(y.reshape((prod(members.shape), columns)), places.reshape((tokens, k)), axis=0)


def _sized(x: Tensor, logits: Tensor, last_layer: Tensor) -> tuple[Tensor, Tensor]:
    """With the sizes that a tensor of [experts, hidden, ...] tells of."""
    experts, hidden = last_layer.shape[0], last_layer.shape[last_layer.axis(1)]
    x = shaped(x, *[None] * (x.rank - 1), hidden)
    return x, shaped(logits, prod(x.shape[:-1]), experts)


def _top(logits: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Of two equal experts the kernels choose the later, where TopK would choose the earlier."""
    experts = logits.shape[1]
    if sizes.surely_less(experts, k):
        raise Declined(f"k={k} is more than the {experts} experts")
    best, from_the_end = standard_results(2, "TopK", logits[:, ::-1], K=(k,), axis=-1)
    return best, (experts - 1) - from_the_end


def _mixture(x: Tensor, chosen: Tensor, shares: Tensor, experts: int, network: Layer) -> Tensor:
    """`chosen` and `shares` are [tokens, k]."""
    (tokens, k), hidden = chosen.shape, x.shape[-1]
    owners, members, places = _blocks(chosen, experts)
    inputs = p.Gather(x.reshape((tokens, hidden)), members, axis=0)
    # The tokens are transposed, so that the weights need not be.
    outputs = network(owners, inputs.swap_axes(1, 2)).swap_axes(1, 2)
    results = p.Gather(outputs.reshape((prod(members.shape), hidden)), places, axis=0)
    return (shares.reshape((tokens, 1, k)) @ results).reshape(x.shape)


def _blocks(chosen: Tensor, experts: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each block's expert; its tokens, as [blocks, size]; and where among them all each choice stands.

    A place that is left over holds token 0, and its result is not read.
    """
    tokens, k = chosen.shape
    choices = tokens * k
    size = sizes.maximum((choices + experts - 1) // experts, 1)
    # Each expert may leave one block all but empty.
    count = (choices + experts * (size - 1)) // size
    is_chosen = (chosen[..., None] == iota(experts, "int64")).astype("int64").sum(1, keep_dims=False)
    needed = p.Div(is_chosen.sum(0) + (size - 1), size)
    ends = p.CumSum(needed, axis=1)
    owners = (ends <= iota(count, "int64")[:, None]).astype("int64").sum(1, keep_dims=False)
    queued = (ends - needed) * size + (p.CumSum(is_chosen, axis=0) - is_chosen)
    places = standard("GatherElements", queued, chosen, axis=1)
    askers = iota(tokens, "int64")[:, None].broadcast_to(chosen.shape)
    members = standard(
        "ScatterElements",
        full((count * size,), 0, "int64"),
        places.reshape((choices,)),
        askers.reshape((choices,)),
    )
    return minimum(owners, experts - 1), members.reshape((count, size)), places


def _of(experts: Tensor, stored: Tensor, rank: int) -> Tensor:
    """Gathered before they are widened."""
    return p.Gather(shaped(stored.source, *[None] * rank), experts, axis=0)


def _dequantized(
    experts: Tensor, packed: Tensor, scales: Tensor, zeros: Optional[Tensor], bits: int, block_size: int
) -> Tensor:
    packed = _of(experts, packed, 3)
    count, rows, columns = *packed.shape[:2], packed.shape[2] * 8 // bits
    blocks = scales.shape[2] if scales.rank == 3 else 1
    if not sizes.agree(scales.shape[1], rows):
        raise Declined("its weights are packed for a GPU; build the model with qmoe_weights_prepacked=0")
    if not sizes.agree(
        blocks * (block_size if scales.rank == 3 and block_size > 0 else columns // blocks), columns
    ):
        raise Declined(f"{columns} columns are not {blocks} blocks of block_size={block_size}")
    numbers = unpacked(packed, bits, columns, centred=zeros is None).floating()
    numbers = numbers.reshape((count, rows, blocks, columns // blocks))
    if zeros is not None:
        zeros = unpacked(_of(experts, zeros, scales.rank), bits, scales.shape[-1])
        numbers = numbers - zeros.floating().reshape((count, rows, blocks, 1))
    steps = _of(experts, scales, scales.rank).floating().reshape((count, rows, blocks, 1))
    return (numbers * steps).reshape((count, rows, columns))


def _linear(weights_of: Callable[[Tensor], Tensor], bias: Optional[Tensor]) -> Layer:
    def layer(experts: Tensor, x: Tensor) -> Tensor:
        y = weights_of(experts) @ x
        return y if bias is None else y + _of(experts, bias, 2).floating()[..., None]

    return layer


def _network(
    first: Layer, last: Layer, third: Optional[Layer], activation: str, fusion: int, swiglu: tuple[Any, ...]
) -> Layer:
    is_fused = activation in ("swiglu", "geglu") and fusion > 0
    if activation in ("swiglu", "geglu") and is_fused == (third is not None):
        raise Declined(f"{activation} needs either swiglu_fusion or fc3_experts_weights")

    def network(experts: Tensor, x: Tensor) -> Tensor:
        gate, up = first(experts, x), None if third is None else third(experts, x)
        if is_fused:
            gate, up = (gate[:, ::2], gate[:, 1::2]) if fusion == 1 else gate.split(2, 1)
        if activation == "swiglu" and up is not None:
            return last(experts, _swiglu(gate, up, *swiglu))
        return last(
            experts, _activated(gate, activation) if up is None else _activated(gate, activation) * up
        )

    return network


def _swiglu(gate: Tensor, up: Tensor, alpha: float, beta: float, limit: float, limits_last: int) -> Tensor:
    def capped(x: Tensor, applies: object = True) -> Tensor:
        return minimum(x, limit) if applies and limit < inf else x

    gate = capped(gate, not limits_last)
    up = maximum(capped(up), -limit) if limit < inf else up
    return capped(gate * standard("Sigmoid", gate * alpha), limits_last) * (up + beta)


def _activated(x: Tensor, activation: str) -> Tensor:
    if activation in ("gelu", "geglu"):
        return standard("Gelu", x, approximate="tanh")
    if activation == "silu":
        return x * standard("Sigmoid", x)
    y = x if activation == "identity" else standard("Relu", x)
    return y * y if activation == "relu2" else y
