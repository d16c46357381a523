"""Mixtures of experts. A token pays only for the experts that it is routed to.

The tokens are sorted into blocks of one size, each for one expert, whose weights are gathered for it. One
token makes a block for each of its experts, and the longest prompt at most two for each expert there is.
"""

from functools import wraps
from math import inf, prod
from typing import Annotated, Any, Callable, Literal, NamedTuple, Optional

from expanders import primitives as p
from expanders.ir import sizes
from expanders.onnx.adapting import adapter
from expanders.onnx.loops import scan
from expanders.onnx.ops.packed import Bits, unpacked
from expanders.onnx.protos import MICROSOFT
from expanders.onnx.steps import Number, Switch, refused, shaped, standard, standard_results
from expanders.ops import Declined, Positive, Tensor, full, iota, maximum, minimum, where

Activation = Literal["relu", "relu2", "gelu", "silu", "identity", "swiglu", "geglu"]
OfSmallFloats = Annotated[Optional[Tensor], refused("quantize the experts to integers")]
# Takes the blocks' experts, and their tokens as [blocks, tokens, features].
Layer = Callable[[Tensor, Tensor], Tensor]


class Routed(NamedTuple):
    """`chosen` and `shares` are [tokens, k]."""

    x: Tensor
    chosen: Tensor
    shares: Tensor
    experts: int
    network: Layer


def _mixture(op_type: str) -> Callable[[Callable[..., Routed]], None]:
    """Declares an op by its routing. A target that has Loop holds one block's weights at a time."""

    def declare(route: Callable[..., Routed]) -> None:
        def expansion(in_turns: bool) -> Callable[..., Tensor]:
            return wraps(route)(lambda *inputs, **attrs: _mixed(route(*inputs, **attrs), in_turns))

        adapter(op_type, MICROSOFT)(expansion(in_turns=False))
        adapter(op_type, MICROSOFT, needs=("Loop", "Range", "Shape"))(expansion(in_turns=True))

    return declare


@_mixture("MoE")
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
) -> Routed:
    """Only the chosen experts' weights are gathered and multiplied."""

    def layer(weights: Tensor, bias: Optional[Tensor]) -> Layer:
        def product(experts: Tensor, x: Tensor) -> Tensor:
            """The tokens are transposed, so that the weights need not be."""
            return (_of(experts, weights, 3).floating() @ x.swap_axes(1, 2)).swap_axes(1, 2)

        return _with_bias(product, bias)

    network = _network(
        layer(fc1_experts_weights, fc1_experts_bias),
        layer(fc2_experts_weights, fc2_experts_bias),
        None if fc3_experts_weights is None else layer(fc3_experts_weights, fc3_experts_bias),
        activation_type,
        swiglu_fusion,
        (activation_alpha, activation_beta, swiglu_limit, swiglu_limit_after_activation),
    )
    x, logits = _sized(x, router_probs, fc2_experts_weights)
    shares, chosen = _top(standard("Softmax", logits, axis=-1), k)
    shares = shares / shares.sum(1) if normalize_routing_weights else shares
    return Routed(x, chosen, shares, logits.shape[1], network)


@_mixture("QMoE")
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
) -> Routed:
    """Of integers in the CPU's layout, which are stored a byte each: Gather has no narrower type."""

    def layer(
        packed: Tensor, scales: Tensor, bias: Optional[Tensor], zeros: Optional[Tensor], bits: Optional[int]
    ) -> Layer:
        return _with_bias(_quantized(packed, scales, zeros, bits or expert_weight_bits, block_size), bias)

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
    return Routed(x, chosen, shares, logits.shape[1], network)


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


def _mixed(routed: Routed, in_turns: bool) -> Tensor:
    x, chosen, shares, experts, network = routed
    (tokens, k), hidden = chosen.shape, x.shape[-1]
    if in_turns and isinstance(tokens, int):
        raise Declined("a model of fixed sizes is to have no loop")
    owners, members, places = _blocks(chosen, experts, in_turns)
    inputs = p.Gather(x.reshape((tokens, hidden)), members, axis=0)
    if in_turns:
        _, (outputs,) = scan(lambda _, block: ([], [network(*block)]), [], [owners[:, None], inputs[:, None]])
    else:
        outputs = network(owners, inputs)
    rows = outputs.reshape((prod(members.shape), hidden))
    return (shares.reshape((tokens, 1, k)) @ p.Gather(rows, places, axis=0)).reshape(x.shape)


def _blocks(chosen: Tensor, experts: int, exactly: bool = False) -> tuple[Tensor, Tensor, Tensor]:
    """Each block's expert; its tokens, as [blocks, size]; and where among them all each choice stands.

    A place that is left over holds token 0, and its result is not read. Unless there are to be
    `exactly` the blocks that this routing needs, there are as many as any could.
    """
    tokens, k = chosen.shape
    choices = tokens * k
    size = sizes.maximum((choices + experts - 1) // experts, 1)
    is_chosen = (chosen[..., None] == iota(experts, "int64")).astype("int64").sum(1, keep_dims=False)
    needed = p.Div(is_chosen.sum(0) + (size - 1), size)
    ends = p.CumSum(needed, axis=1)
    # Each expert may leave one block all but empty.
    blocks = iota((choices + experts * (size - 1)) // size, "int64")
    if exactly:
        blocks = standard("Range", full((), 0, "int64"), ends[0, -1], full((), 1, "int64"))
    (count,) = blocks.shape
    owners = (ends <= blocks[:, None]).astype("int64").sum(1, keep_dims=False)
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


def _quantized(packed: Tensor, scales: Tensor, zeros: Optional[Tensor], bits: int, block_size: int) -> Layer:
    """The weights are repacked with their rows last, along which a runtime broadcasts the scales fastest."""
    total, rows, stored = (packed := shaped(packed, None, None, None)).shape
    columns, blocks = stored * 8 // bits, scales.shape[2] if scales.rank == 3 else 1
    if not sizes.agree(scales.shape[1], rows):
        raise Declined("its weights are packed for a GPU; build the model with qmoe_weights_prepacked=0")
    size = block_size if scales.rank == 3 and block_size > 0 else columns // blocks
    if not sizes.agree(blocks * size, columns):
        raise Declined(f"{columns} columns are not {blocks} blocks of block_size={block_size}")

    def repacked(x: Tensor, each: int) -> Tensor:
        return x.reshape((total, rows, blocks, each)).transpose((0, 2, 3, 1))

    numbers = repacked(unpacked(packed, bits, columns, centred=zeros is None), size)
    steps = repacked(scales.source, 1)
    offsets = None if zeros is None else repacked(unpacked(zeros, bits, scales.shape[-1]), 1)

    def product(experts: Tensor, x: Tensor) -> Tensor:
        weights = _of(experts, numbers, 4).floating()
        weights = weights if offsets is None else weights - _of(experts, offsets, 4).floating()
        return x @ (weights * _of(experts, steps, 4).floating()).reshape((x.shape[0], columns, rows))

    return product


def _with_bias(product: Layer, bias: Optional[Tensor]) -> Layer:
    if bias is None:
        return product
    return lambda experts, x: product(experts, x) + _of(experts, bias, 2).floating()[:, None]


def _network(
    first: Layer, last: Layer, third: Optional[Layer], activation: str, fusion: int, swiglu: tuple[Any, ...]
) -> Layer:
    is_fused = activation in ("swiglu", "geglu") and fusion > 0
    if activation in ("swiglu", "geglu") and is_fused == (third is not None):
        raise Declined(f"{activation} needs either swiglu_fusion or fc3_experts_weights")

    def network(experts: Tensor, x: Tensor) -> Tensor:
        gate, up = first(experts, x), None if third is None else third(experts, x)
        if is_fused:
            gate, up = (gate[..., ::2], gate[..., 1::2]) if fusion == 1 else gate.split(2, 2)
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
