"""Whole layers whose weights onnxruntime's dynamic quantizer has made integers."""

from typing import Any, Literal, Optional

from expanders.onnx.adapting import adapter
from expanders.onnx.ops.embedding import lengths_of
from expanders.onnx.ops.heads import split_heads
from expanders.onnx.ops.integer import matmul_integer_to_float
from expanders.onnx.ops.multi_head import self_attention
from expanders.onnx.ops.normalization import SKIP_EPSILON
from expanders.onnx.ops.quantized import dequantized
from expanders.onnx.protos import MICROSOFT
from expanders.onnx.steps import Switch, rows_of, shaped, standard, standard_results
from expanders.ops import Declined, Positive, Tensor, iota


@adapter("QAttention", MICROSOFT)
def quantized_attention(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    input_scale: Tensor,
    weight_scale: Tensor,
    mask_index: Optional[Tensor] = None,
    input_zero_point: Optional[Tensor] = None,
    weight_zero_point: Optional[Tensor] = None,
    past: Optional[Tensor] = None,
    *,
    num_heads: Positive,
    scale: float = 0.0,
    unidirectional: Switch = 0,
    mask_filter_value: float = -10000.0,
    do_rotary: Literal[0] = 0,
    past_present_share_buffer: Literal[0] = 0,
) -> tuple[Tensor, Optional[Tensor]]:
    x, weight = shaped(x, None, None, None), shaped(weight, None, None)
    projected = matmul_integer_to_float(
        x, weight, input_scale, weight_scale, input_zero_point, weight_zero_point, bias
    )
    q, k, v = (split_heads(each, num_heads) for each in projected.split(3, 2))
    return self_attention(q, k, v, past, mask_index, None, scale, unidirectional, mask_filter_value)


@adapter("QEmbedLayerNormalization", MICROSOFT)
def quantized_embed_layer_normalization(
    input_ids: Tensor,
    segment_ids: Optional[Tensor],
    word_embedding: Tensor,
    position_embedding: Tensor,
    segment_embedding: Optional[Tensor],
    gamma: Tensor,
    beta: Tensor,
    mask: Optional[Tensor],
    word_scale: Tensor,
    position_scale: Tensor,
    segment_scale: Optional[Tensor],
    gamma_scale: Tensor,
    beta_scale: Tensor,
    word_zero_point: Tensor,
    position_zero_point: Tensor,
    segment_zero_point: Optional[Tensor],
    gamma_zero_point: Tensor,
    beta_zero_point: Tensor,
    *,
    epsilon: float = SKIP_EPSILON,
) -> tuple[Tensor, Tensor]:
    """Only the rows that are asked for are dequantized."""
    batch, length = (input_ids := shaped(input_ids, None, None)).shape
    total = dequantized(rows_of(word_embedding, input_ids), word_scale, word_zero_point)
    shape = total.shape
    total += dequantized(
        rows_of(position_embedding, iota(length, "int64")), position_scale, position_zero_point
    )
    if segment_ids is not None and segment_embedding is not None and segment_scale is not None:
        segments = rows_of(segment_embedding, shaped(segment_ids, batch, length))
        total += dequantized(segments, segment_scale, segment_zero_point)
    elif segment_ids is not None or segment_embedding is not None:
        raise Declined("segment_ids, segment_embedding and its scale must be given together")
    affine = dequantized(gamma, gamma_scale, gamma_zero_point), dequantized(beta, beta_scale, beta_zero_point)
    y = standard("LayerNormalization", shaped(total, *shape), *affine, axis=-1, epsilon=epsilon)
    return y, lengths_of(mask, batch, length)


def _gate_weights(numbers: Tensor, scale: Tensor, zero_point: Tensor) -> Tensor:
    """From [directions, inputs, gates], with a scale for each direction or each gate, to LSTM's layout."""
    directions, inputs, gates = shaped(numbers, None, None, None).shape
    scale, zero_point = (
        each.reshape((directions, -1)).broadcast_to((directions, gates)).reshape((directions * gates,))
        for each in (scale, zero_point)
    )
    rows = numbers.swap_axes(1, 2).reshape((directions * gates, inputs))
    return dequantized(rows, scale, zero_point, axis=0).reshape((directions, gates, inputs))


@adapter("DynamicQuantizeLSTM", MICROSOFT)
def dynamic_quantize_lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Optional[Tensor],
    sequence_lens: Optional[Tensor],
    initial_h: Optional[Tensor],
    initial_c: Optional[Tensor],
    peepholes: Optional[Tensor],
    w_scale: Tensor,
    w_zero_point: Tensor,
    r_scale: Tensor,
    r_zero_point: Tensor,
    **attrs: Any,
) -> tuple[Tensor, ...]:
    """An LSTM, with its attrs. The input is rounded to 8 bits, but not the hidden state."""
    x = dequantized(*standard_results(3, "DynamicQuantizeLinear", shaped(x, None, None, None)))
    weights = _gate_weights(w, w_scale, w_zero_point), _gate_weights(r, r_scale, r_zero_point)
    return standard_results(
        3, "LSTM", x, *weights, bias, sequence_lens, initial_h, initial_c, peepholes, **attrs
    )
