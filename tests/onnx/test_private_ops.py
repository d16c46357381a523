"""onnxruntime's private ops, against its own kernels."""

import ml_dtypes
import numpy as np
import pytest

from expanders import Declined
from expanders.onnx import expand_model

from .models import Weight, assert_expands, assert_same, floats, int32, integers, one_node, run, weights

CASES = {}


def case(name, op, inputs, outputs="y", **attrs):
    private = (
        op
        if op.endswith("LayerNormalization") and not op.startswith(("Skip", "Embed"))
        else f"com.microsoft.{op}"
    )
    assert f"{op}-{name}" not in CASES
    CASES[f"{op}-{name}"] = (private, inputs, outputs, attrs)


for dtype in ("float32", "float16"):
    x, vector = floats(2, 3, 8, dtype=dtype), weights(8, dtype=dtype)
    case(dtype, "Gelu", [3 * x])
    case(dtype, "FastGelu", [x, vector])
    case(dtype, "QuickGelu", [x], alpha=1.3)
    case(dtype, "SkipLayerNormalization", [x, x * x, vector, vector, vector], "y,,,sum", epsilon=1e-2)
    case(dtype, "SkipSimplifiedLayerNormalization", [x, x * x, vector], "y,,,sum")
    case(dtype, "SimplifiedLayerNormalization", [x, vector], epsilon=1e-2)
x = floats(2, 3, 8)
case("", "BiasGelu", [x, weights(8)])
case("no-bias", "FastGelu", [x])
case("default", "QuickGelu", [x])
case("statistics", "SkipLayerNormalization", [x, floats(1, 3, 8), weights(8)], "y,mean,rstd")
case("flat-skip", "SkipLayerNormalization", [x, floats(3, 8), floats(8), floats(8)])
case("statistics", "SkipSimplifiedLayerNormalization", [x, x, weights(8), weights(8)], "y,mean,rstd,sum")
case("statistics", "LayerNormalization", [x, weights(8), weights(8)], "y,mean,rstd")
case("two-axes", "LayerNormalization", [x, weights(3, 8)], axis=-2)
case("two-axes", "SimplifiedLayerNormalization", [x, weights(3, 8)], "y,rstd", axis=-2)
case("plain", "FusedMatMul", [x, weights(8, 5)], alpha=0.5)
WITHOUT_RANK = sorted(CASES)

case("transposed", "FusedMatMul", [floats(2, 4, 3), floats(1, 5, 4)], transA=1, transB=1, alpha=2.0)
case(
    "batches", "FusedMatMul", [floats(3, 2, 6, 4), floats(5, 2, 6, 4)], transBatchA=1, transBatchB=1, transB=1
)
case("vector", "FusedMatMul", [floats(4), floats(2, 4, 3)], transA=1)
for activation in (
    "Relu",
    "LeakyRelu",
    "Elu",
    "HardSigmoid",
    "Selu",
    "Sigmoid",
    "Softplus",
    "Softsign",
    "Tanh",
    "ThresholdedRelu",
    "ScaledTanh",
    "ParametricSoftplus",
    "Celu",
):
    case(
        activation,
        "FusedGemm",
        [floats(4, 3), weights(5, 4), weights(5)],
        **{"activation": activation, "transA": 1, "transB": 1, "alpha": 0.5, "beta": 2.0},
        **{"activation_alpha": 0.3, "activation_beta": 0.4, "activation_gamma": 1.5},
    )
image, kernel = floats(2, 4, 6, 5), weights(6, 2, 3, 3)
for activation, params in {
    "Relu": [],
    "Clip": [-1.0, 2.0],
    "LeakyRelu": [0.1],
    "HardSigmoid": [0.2, 0.5],
    "HardSwish": [],
}.items():
    given = {"activation_params": params} if params else {}
    case(
        activation,
        "FusedConv",
        [image, kernel, weights(6)],
        group=2,
        pads=[1, 0, 1, 2],
        strides=[2, 1],
        activation=activation,
        **given,
    )
case(
    "sum",
    "FusedConv",
    [image, kernel, None, floats(2, 6, 6, 5)],
    group=2,
    auto_pad="SAME_UPPER",
    activation="Tanh",
)

ids, tables, norm = integers(9, 2, 4), [weights(9, 8), weights(6, 8)], [weights(8), weights(8)]
case(
    "all",
    "EmbedLayerNormalization",
    [
        ids,
        integers(2, 2, 4),
        *tables,
        weights(2, 8),
        *norm,
        int32([[1, 1, 0, 0], [0, 1, 1, 1]]),
        integers(6, 1, 4),
    ],
    "y,lengths,sum",
)
case("least", "EmbedLayerNormalization", [ids, None, *tables, None, *norm], "y,lengths")

positions, angles = integers(7, 2, 3, dtype="int64"), [weights(7, 4), weights(7, 4)]
for interleaved in (0, 1):
    case(
        f"flat-{interleaved}",
        "RotaryEmbedding",
        [floats(2, 3, 16), positions, *angles],
        interleaved=interleaved,
    )
    case(
        f"offset-{interleaved}",
        "RotaryEmbedding",
        [floats(2, 5, 3, 8), np.array([2]), *angles],
        interleaved=interleaved,
    )
    case(
        f"partial-{interleaved}",
        "RotaryEmbedding",
        [floats(2, 3, 24), positions, *angles],
        interleaved=interleaved,
        num_heads=2,
        rotary_embedding_dim=8,
    )

MASKS = {
    "none": lambda keys: None,
    "lengths": lambda keys: int32([keys - 1, 0]),
    "packed-lengths": lambda keys: int32([keys, 1, 0, 3, 6, 0, keys, 2 * keys]),
    "keys": lambda keys: int32([[0] + [1] * (keys - 1), [1] * (keys - 1) + [0]]),
    "each-query": lambda keys: integers(2, 2, 3, keys),
}
projection = [floats(2, 3, 6), weights(6, 24), weights(24)]
for name, mask in {**MASKS, "both-ends": lambda keys: int32([keys, keys - 1, 1, 0])}.items():
    case(name, "Attention", [*projection, mask(3)], num_heads=2, scale=0.2, mask_filter_value=-2.0)
    case(
        f"causal-{name}",
        "Attention",
        [*projection, mask(5), floats(2, 2, 2, 2, 4)],
        "y,present",
        num_heads=2,
        unidirectional=1,
        mask_filter_value=-3.0,
    )
case(
    "lowest-filter",
    "Attention",
    [*projection, MASKS["keys"](3)],
    num_heads=2,
    unidirectional=1,
    mask_filter_value=-3.4028234663852886e38,
)
case(
    "empty-past",
    "Attention",
    [*projection, None, floats(2, 2, 2, 0, 4)],
    "y,present",
    num_heads=2,
    unidirectional=1,
)
case(
    "sizes",
    "Attention",
    [floats(2, 3, 6), weights(6, 28), weights(28), None, None, floats(1, 2, 3, 3)],
    num_heads=2,
    qkv_hidden_sizes=[8, 8, 12],
)
for name, mask in MASKS.items():
    case(
        name,
        "MultiHeadAttention",
        [x, floats(2, 4, 8), floats(2, 4, 6), weights(22), mask(4), floats(2, 1, 3, 4)],
        num_heads=2,
        mask_filter_value=-2.0,
    )
for past in (0, 2):
    case(
        f"past-{past}",
        "MultiHeadAttention",
        [
            x,
            -x,
            x * x,
            weights(24),
            MASKS["keys"](3 + past),
            None,
            floats(2, 2, past, 4),
            floats(2, 2, past, 4),
        ],
        "y,k,v",
        num_heads=2,
        unidirectional=1,
        mask_filter_value=-3.0,
    )
case(
    "by-head",
    "MultiHeadAttention",
    [x, floats(2, 2, 5, 4), floats(2, 2, 5, 4), weights(24)],
    num_heads=2,
    scale=0.1,
)
case("more-keys", "MultiHeadAttention", [x, floats(2, 5, 8), floats(2, 5, 8)], num_heads=2, unidirectional=1)
case("no-past", "MultiHeadAttention", [x, -x, x * x], "y,k,v", num_heads=2)


def grouped(
    name, length, capacity, lengths, extra=(), packed=False, dtype="float32", size=16, keys=None, **attrs
):
    batch, total = len(lengths), max(lengths)
    new = [floats(batch, length, heads * size, dtype=dtype) for heads in (4, 2, 2)]
    new[1:] = [each[:, :keys] for each in new[1:]]
    past = [None if capacity is None else floats(batch, 2, capacity, size, dtype=dtype) for _ in "kv"]
    tables = [weights(12, 8, dtype=dtype) if attrs.get("do_rotary") else None for _ in "cs"]
    inputs = [
        *([np.concatenate(new, -1), None, None] if packed else new),
        *past,
        int32(lengths) - 1,
        int32(total),
    ]
    case(
        name, "GroupQueryAttention", [*inputs, *tables, *extra], "y,k,v", num_heads=4, kv_num_heads=2, **attrs
    )


for name, step in {
    "no-cache": (4, None, [4, 2]),
    "prompt": (5, 0, [5, 1]),
    "one-token": (1, 0, [1]),
    "token": (1, 4, [5, 3]),
    "chunk": (3, 2, [5]),
    "prompt-in-buffer": (3, 7, [3, 2]),
    "token-in-buffer": (1, 7, [2, 4]),
}.items():
    batch, length, total = len(step[2]), step[0], max(step[2])
    grouped(name, *step)
    grouped(f"{name}-rotary", *step, packed=True, do_rotary=1, scale=0.2)
    grouped(
        f"{name}-window", *step, local_window_size=2, softcap=1.5, do_rotary=1, rotary_interleaved=1, size=32
    )
    grouped(
        f"{name}-extras",
        *step,
        [integers(6, batch, length, dtype="int64"), floats(1, 4, length, total), weights(4)],
        do_rotary=1,
    )
grouped("padded-window", 5, 0, [5, 2], local_window_size=2)
grouped("shared-cache", 2, 5, [5], keys=0, do_rotary=1)
grouped("half", 1, 4, [5, 3], dtype="float16", do_rotary=1)
grouped("smooth", 3, 0, [3, 2], smooth_softmax=1)
grouped("both-ways", 3, 0, [3, 2], causal=0)

for bits in (2, 4, 8):
    sizes = {"K": 40, "N": 5, "block_size": 16, "bits": bits, "accuracy_level": 1}
    packed = [floats(2, 3, 40), Weight(integers(256, 5, 3, 2 * bits, dtype="uint8")), weights(5, 3)]
    zeros = Weight(integers(256, 5, -(-3 * bits // 8), dtype="uint8"))
    case(f"{bits}", "MatMulNBits", packed, **sizes)
    case(f"{bits}-zero-points", "MatMulNBits", [*packed, zeros, None, weights(5)], **sizes)
    table = [
        Weight(integers(256, 5, 6 * bits, dtype="uint8")),
        np.array([[4, -1, 0], [2, 5, -6]]),
        weights(5, 3),
    ]
    case(f"{bits}", "GatherBlockQuantized", table, bits=bits, block_size=16)
    case(f"{bits}-zero-points", "GatherBlockQuantized", [*table, zeros], bits=bits, block_size=16)
case(
    "float-zero-points",
    "MatMulNBits",
    [floats(32), Weight(integers(256, 5, 2, 8, dtype="uint8")), weights(10), weights(10)],
    K=32,
    N=5,
    block_size=16,
)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(
    ("opset", "sizes", "target"), [(11, "named", "onnx"), (13, "known", "onnx-core"), (23, "named", "onnx")]
)
def test_matches_onnxruntime(name, opset, sizes, target):
    op, inputs, outputs, attrs = CASES[name]
    assert_expands(*one_node(op, inputs, outputs, opset, sizes, **attrs), target)


@pytest.mark.parametrize("name", WITHOUT_RANK)
@pytest.mark.parametrize("opset", [11, 18])
def test_elementwise_and_last_axis_ops_need_no_rank(name, opset):
    op, inputs, outputs, attrs = CASES[name]
    assert_expands(*one_node(op, inputs, outputs, opset, "unranked", **attrs), "onnx-core")


def test_a_transposed_product_needs_no_rank():
    inputs = [floats(2, 3, 4), floats(2, 5, 4)]
    assert_expands(*one_node("com.microsoft.FusedMatMul", inputs, sizes="unranked", transB=1))


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize(("gather_axis", "quantize_axis"), [(0, 1), (1, 0), (0, 0), (1, -1)])
def test_gather_of_four_bit_types(dtype, gather_axis, quantize_axis):
    blocks = [40, 40]
    blocks[quantize_axis] = 3
    data, zeros = (Weight(integers(16, *shape).astype(dtype)) for shape in ((40, 40), blocks))
    inputs = [data, int32([[39, -2], [17, 0]]), weights(*blocks), zeros]
    attrs = {"gather_axis": gather_axis, "quantize_axis": quantize_axis, "block_size": 16}
    assert_expands(*one_node("com.microsoft.GatherBlockQuantized", inputs, opset=21, **attrs))


@pytest.mark.parametrize("count", [2, 3])
def test_packed_heads_mean_what_separate_ones_do(count):
    """onnxruntime runs the packed forms only on a GPU."""
    parts = [floats(2, 3, 8) for _ in "qkv"]
    stacked = np.stack([each.reshape(2, 3, 2, 4) for each in parts[-count:]], axis=3)
    op = "com.microsoft.MultiHeadAttention"
    model, feed = one_node(op, [*parts[:-count], stacked], num_heads=2)
    assert_same(run(expand_model(model), feed), run(*one_node(op, parts, num_heads=2)))


@pytest.mark.parametrize(
    ("name", "change", "reason"),
    [
        ("Gelu-float32", {"approximate": "tanh"}, "the attr 'approximate' is not supported"),
        ("QuickGelu-default", {"alpha": "big"}, "alpha='big' is not supported"),
        ("FusedGemm-Relu", {"activation": "Cube"}, "activation=Cube is not supported"),
        ("FusedConv-Relu", {"activation": "Clip"}, "needs its min and max"),
        ("Attention-none", {"do_rotary": 1}, "do_rotary=1 is not supported"),
        ("Attention-none", {"past_present_share_buffer": 1}, "past_present_share_buffer=1"),
        ("Attention-none", {"num_heads": 0}, "cannot be split into 0 heads"),
        ("Attention-none", {"num_heads": None}, "the attr num_heads is missing"),
        ("GroupQueryAttention-token", {"k_quant_type": "PER_TENSOR"}, "k_quant_type='PER_TENSOR'"),
        ("GroupQueryAttention-token", {"sliding_window_cache": 1}, "sliding_window_cache=1"),
        ("GroupQueryAttention-token", {"do_rotary": 1}, "needs cos_cache and sin_cache"),
        ("RotaryEmbedding-flat-0", {"is_packed_batching": 1}, "is_packed_batching=1"),
        ("MatMulNBits-4", {"weight_prepacked": 1}, "weight_prepacked=1"),
        ("MatMulNBits-4", {"bits": 3}, "bits=3"),
        ("MatMulNBits-4", {"N": 6}, "MatMulNBits"),
    ],
)
def test_what_cannot_be_honoured_is_declined(name, change, reason):
    op, inputs, outputs, attrs = CASES[name]
    with pytest.raises(Declined, match=reason):
        expand_model(one_node(op, inputs, outputs, **{**attrs, **change})[0])


def test_an_input_or_an_output_that_is_not_known_is_declined():
    op, inputs, outputs, attrs = CASES["GroupQueryAttention-token"]
    with pytest.raises(Declined, match="k_scale is not supported; build the model with a cache of floats"):
        expand_model(one_node(op, [*inputs, *[None] * 3, weights(1), weights(1)], outputs, **attrs)[0])
    with pytest.raises(Declined, match="output 3 is not supported"):
        expand_model(one_node(op, inputs, "y,k,v,scores", **attrs)[0])
