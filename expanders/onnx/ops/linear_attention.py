"""Layers that carry a state of fixed size in place of a cache: linear attention, and the steps around it."""

from collections.abc import Sequence
from typing import Literal, Optional

from expanders.ir import sizes
from expanders.onnx.adapting import Outputs, adapter
from expanders.onnx.loops import scan
from expanders.onnx.ops.heads import scaled
from expanders.onnx.protos import MICROSOFT
from expanders.onnx.steps import Switch, part, shaped, standard, trailing
from expanders.ops import Declined, Positive, Tensor, concat, exp, full

UpdateRule = Literal["linear", "gated", "delta", "gated_delta"]
Activation = Literal["none", "silu", "swish"]


def _without_window(state_window: int) -> None:
    if state_window:
        raise Declined(f"state_window={state_window} is not supported; build the model with state_window=0")


@adapter("CausalConvWithState")
def causal_convolution(
    x: Tensor,
    weight: Tensor,
    bias: Optional[Tensor] = None,
    past_state: Optional[Tensor] = None,
    *,
    activation: Activation = "none",
    dilation: Positive = 1,
) -> tuple[Tensor, Tensor]:
    """A sum over the taps: they are few, and runtimes are slow at a convolution with a group a channel."""
    channels, _, taps = (weight := shaped(weight, None, 1, None)).shape
    batch, _, length = (x := shaped(x, None, channels, None)).shape
    history = (taps - 1) * dilation
    if past_state is None:
        whole = x.pad((0, 0, history), (0, 0, 0))
    else:
        whole = concat([shaped(past_state, batch, channels, history), x], axis=2)
    y, *others = (
        part(whole, 2, tap * dilation, tap * dilation + length) * weight[:, 0, tap : tap + 1]
        for tap in range(taps)
    )
    y = sum(others if bias is None else [*others, shaped(bias, channels)[:, None]], y)
    return y if activation == "none" else y * standard("Sigmoid", y), part(whole, 2, length, length + history)


@adapter("CausalConvWithState", MICROSOFT)
def private_causal_convolution(
    x: Tensor,
    weight: Tensor,
    bias: Optional[Tensor] = None,
    past_state: Optional[Tensor] = None,
    *,
    activation: Activation = "none",
    dilation: Positive = 1,
    channels_last: Switch = 0,
    ndim: Literal[1] = 1,
    state_window: int = 0,
    state_channels_last: Literal[-1] = -1,
    state_length: Literal[0] = 0,
    state_update_capacity: Literal[0] = 0,
    input_channel_offset: Literal[0] = 0,
    input_channels: Literal[0] = 0,
) -> tuple[Tensor, ...]:
    """In one dimension, and with no window of states."""
    _without_window(state_window)
    if not channels_last:
        return causal_convolution(x, weight, bias, past_state, activation=activation, dilation=dilation)

    def channels_first(each: Tensor) -> Tensor:
        return each.reshape((*each.shape[:2], weight.shape[0])).swap_axes(1, 2)

    state = None if past_state is None else channels_first(past_state)
    results = causal_convolution(
        channels_first(x), weight, bias, state, activation=activation, dilation=dilation
    )
    return tuple(y.swap_axes(1, 2).reshape((y.shape[0], y.shape[2], *x.shape[2:])) for y in results)


def _by_token(x: Tensor, heads: int, rows: int = 1) -> Tensor:
    """From [batch, length, hidden] to [length, batch, heads, rows, size]."""
    batch, length, hidden = x.shape
    if isinstance(hidden, int) and isinstance(heads * rows, int) and hidden % (heads * rows):
        raise Declined(f"a hidden size of {hidden} cannot be split into {heads * rows} heads")
    return x.swap_axes(0, 1).reshape((length, batch, heads, rows, hidden // (heads * rows)))


def _repeated(x: Tensor, heads: int) -> Tensor:
    """Each head serves as many consecutive ones as it takes."""
    length, batch, own, rows, size = x.shape
    if sizes.same(own, heads):
        return x
    if isinstance(own, int) and (own < 1 or heads % own):
        raise Declined(f"{heads} heads cannot be shared among {own}")
    copies = x.broadcast_to((length, batch, own, heads // own, size))
    return copies.reshape((length, batch, heads, rows, size))


def _recurrence(
    inputs: Sequence[Optional[Tensor]],
    q_heads: int,
    heads: int,
    rule: str,
    scale: float,
    keeps_states: bool = False,
) -> list[Tensor]:
    """The output, the last state and, if it keeps them, all the states. Each of the `heads` has a state."""
    query, key, value, state, decay, beta = inputs
    assert query is not None and key is not None and value is not None
    for name, given, word in (("decay", decay, "gated"), ("beta", beta, "delta")):
        if given is None and word in rule:
            raise Declined(f"update_rule={rule} needs the input {name}")
    if max(q_heads, heads) % min(q_heads, heads):
        raise Declined(f"{max(q_heads, heads)} heads cannot be shared among {min(q_heads, heads)}")
    batch, length, _ = (query := shaped(query, None, None, None)).shape
    q = _repeated(_by_token(query, min(q_heads, heads), max(q_heads // heads, 1)), heads)
    key, size = shaped(key, batch, length, None), q.shape[4]
    k = _repeated(key.swap_axes(0, 1).reshape((length, batch, key.shape[2] // size, 1, size)), heads)
    v = _by_token(shaped(value, batch, length, None), heads)
    shape = batch, heads, size, v.shape[4]
    sequences = {"q": scaled(q, scale or None), "k": k, "column": k.reshape((length, *shape[:3], 1)), "v": v}
    if decay is not None and "gated" in rule:
        decay = shaped(decay, batch, length, None)
        sequences["decay"] = (
            exp(decay).swap_axes(0, 1).reshape((length, batch, heads, decay.shape[2] // heads, 1))
        )
    if beta is not None and "delta" in rule:
        sequences["beta"] = shaped(beta, batch, length, None).swap_axes(0, 1)[..., None, None]

    def step(states: Sequence[Tensor], values: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        (state,), token = states, dict(zip(sequences, values))
        state = shaped(state * token["decay"], *shape) if "decay" in token else state
        update = token["beta"] * (token["v"] - token["k"] @ state) if "beta" in token else token["v"]
        state = shaped(state + token["column"] * update, *shape)
        return [state], [token["q"] @ state, *[state] * keeps_states]

    first = full(shape, 0, q.dtype) if state is None else shaped(state, *shape)
    (last,), (y, *states) = scan(step, [first], list(sequences.values()))
    y = y.reshape((length, batch, max(q_heads, heads) * shape[3])).swap_axes(0, 1)
    return [y, last, *[each.swap_axes(0, 1) for each in states]]


@adapter("LinearAttention", dtypes=("query", "past_state", "past_state"))
def linear_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    past_state: Optional[Tensor] = None,
    decay: Optional[Tensor] = None,
    beta: Optional[Tensor] = None,
    *,
    q_num_heads: Positive,
    kv_num_heads: Positive,
    v_num_heads: int = 0,
    update_rule: UpdateRule = "gated_delta",
    scale: float = 0.0,
    chunk_size: int = 64,
    outputs: Outputs,
) -> list[Tensor]:
    """A loop over the tokens. On a target with no Scan or Loop, their count must be fixed."""
    if v_num_heads < 0 or (q_num_heads != kv_num_heads if v_num_heads else q_num_heads < kv_num_heads):
        raise Declined("q_num_heads must be a multiple of kv_num_heads, and equal to it beside v_num_heads")
    inputs = query, key, value, past_state, decay, beta
    return _recurrence(inputs, q_num_heads, v_num_heads or kv_num_heads, update_rule, scale, outputs > 2)


@adapter("LinearAttention", MICROSOFT, dtypes=("query", "past_state"))
def private_linear_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    past_state: Optional[Tensor] = None,
    decay: Optional[Tensor] = None,
    beta: Optional[Tensor] = None,
    *,
    q_num_heads: Positive,
    kv_num_heads: Positive,
    update_rule: UpdateRule = "gated_delta",
    scale: float = 0.0,
    chunk_size: int = 64,
    state_window: int = 0,
) -> list[Tensor]:
    """As the standard op, with no window of states."""
    _without_window(state_window)
    inputs = query, key, value, past_state, decay, beta
    return _recurrence(inputs, q_num_heads, kv_num_heads, update_rule, scale)


@adapter("LinearAttentionGate", MICROSOFT)
def linear_attention_gate(
    a: Tensor, dt_bias: Tensor, decay_scale: Tensor, b: Optional[Tensor] = None
) -> tuple[Tensor, Optional[Tensor]]:
    heads = shaped(dt_bias, None).shape[0]
    decay = shaped(decay_scale, heads) * standard("Softplus", shaped(a, None, None, heads) + dt_bias)
    return decay, None if b is None else standard("Sigmoid", b)


@adapter("GatedRMSNorm", MICROSOFT)
def gated_rms_norm(
    x: Tensor,
    scale: Tensor,
    gate: Tensor,
    *,
    activation: Literal["silu", "swish", "sigmoid"] = "silu",
    epsilon: float = 9.999999747378752e-06,
) -> Tensor:
    (size,), x = shaped(scale, None).shape, trailing(x, -1)
    if isinstance(size, int) and (size < 1 or (isinstance(x.shape[-1], int) and x.shape[-1] % size)):
        raise Declined(f"a last size of {x.shape[-1]} cannot be split into groups of {size}")
    groups = x.reshape((*x.shape[:-1], x.shape[-1] // size, size))
    y = standard("RMSNormalization", groups, scale, axis=-1, epsilon=epsilon).reshape(x.shape)
    opening = standard("Sigmoid", gate)
    return shaped(y * (opening if activation == "sigmoid" else gate * opening), *x.shape)


@adapter("GatedAdd", MICROSOFT)
def gated_add(x: Tensor, y: Tensor, gate: Tensor, gate_weight: Optional[Tensor] = None) -> Tensor:
    """Each step is rounded to the inputs' type, as the schema asks."""
    if gate_weight is not None:
        logit = (gate @ shaped(gate_weight, None, 1)).rounded_like(x)
        gate = standard("Sigmoid", logit).rounded_like(x)
    x = trailing(x, -1)
    return shaped(x + (y * gate).rounded_like(x), *x.shape)
