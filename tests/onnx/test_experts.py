"""MoE and QMoE, against onnxruntime's kernels, and against NumPy where it has none."""

from math import prod

import numpy as np
import pytest

from expanders import Declined
from expanders.onnx import expand_model

from .models import Weight, assert_expands, assert_same, floats, integers, one_node, op_types, run, value

MOE, QMOE = "com.microsoft.MoE", "com.microsoft.QMoE"
HIDDEN, INNER = 32, 64
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}


def small(*shape, dtype="float32"):
    return Weight((floats(*shape) / 4).astype(dtype))


def mixture(tokens, experts, widening=1, dtype="float32"):
    return [
        floats(*tokens, HIDDEN, dtype=dtype),
        floats(prod(tokens), experts, dtype=dtype),
        *(small(experts, widening * INNER, *last, dtype=dtype) for last in ([HIDDEN], [])),
        *(small(experts, HIDDEN, *last, dtype=dtype) for last in ([INNER], [])),
    ]


@pytest.mark.parametrize("sizes", ["known", "named"])
@pytest.mark.parametrize(
    ("tokens", "experts", "attrs"),
    [
        ((1,), 8, {}),
        ((5,), 3, {"k": 3, "activation_type": "gelu"}),
        ((2, 7), 4, {"k": 2, "activation_type": "silu", "normalize_routing_weights": 1}),
        ((1, 9), 16, {"k": 2, "activation_type": "identity"}),
        ((3, 2), 5, {"k": 2, **SWIGLU}),
        ((40,), 4, {"k": 2, **SWIGLU, "activation_alpha": 1.7, "activation_beta": 1.0, "swiglu_limit": 0.9}),
    ],
)
def test_floats(tokens, experts, attrs, sizes):
    assert_expands(
        *one_node(MOE, mixture(tokens, experts, 1 + ("swiglu_fusion" in attrs)), sizes=sizes, **attrs)
    )


def test_half_precision():
    assert_expands(*one_node(MOE, mixture((6,), 4, 2, "float16"), k=2, **SWIGLU))


@pytest.mark.parametrize("without", [[], ["Loop"]])
def test_any_count_of_tokens_and_any_routing(without):
    """With ties, also of the weights alone, and with all the tokens but a few sent to the same experts."""
    model, _ = one_node(MOE, mixture((1,), 6), k=2)
    expanded = expand_model(model, without=without)
    assert ("Loop" in op_types(expanded)) != bool(without)
    for tokens in range(1, 30):
        for logits in (integers(3, tokens, 6), floats(tokens, 6) + np.arange(6), floats(tokens, 6) / 1e12):
            feed = {"x0": floats(tokens, HIDDEN), "x1": logits.astype("float32")}
            assert_same(run(expanded, feed), run(model, feed))


def quantized(bits, block_size, has_zeros):
    def layer(rows, columns):
        shape = (4, rows, columns // block_size) if block_size else (4, rows)
        zeros = Weight(integers(256, *shape[:-1], -(-shape[-1] * bits // 8), dtype="uint8"))
        packed = Weight(integers(256, 4, rows, columns * bits // 8, dtype="uint8"))
        return [packed, Weight(floats(*shape) / 2**bits), small(4, rows)], zeros if has_zeros else None

    (first, first_zeros), (last, last_zeros) = layer(2 * INNER, HIDDEN), layer(HIDDEN, INNER)
    inputs = [floats(2, 3, HIDDEN), floats(6, 4), *first, *last, None, None, None, first_zeros, last_zeros]
    attrs = {
        "k": 2,
        "expert_weight_bits": bits,
        **SWIGLU,
        **({"block_size": block_size} if block_size else {}),
    }
    return inputs, attrs


def in_floats(inputs, bits):
    """MoE's inputs for the same experts."""

    def numbers(packed):
        fields = packed.array[..., None] >> np.arange(0, 8, bits) & (2**bits - 1)
        return fields.reshape(*fields.shape[:-2], -1)

    def layer(packed, scales, bias, zeros):
        steps = scales.array.reshape(*packed.array.shape[:2], -1, 1)
        zero = (
            2 ** (bits - 1)
            if zeros is None
            else numbers(zeros)[..., : scales.array.shape[-1]].reshape(steps.shape)
        )
        matrix = (numbers(packed).reshape(*steps.shape[:3], -1) - zero) * steps
        return Weight(matrix.reshape(*steps.shape[:2], -1).astype("float32")), bias

    return [*inputs[:2], *layer(*inputs[2:5], inputs[11]), *layer(*inputs[5:8], inputs[12])]


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("block_size", [0, 16, pytest.param(32, marks=pytest.mark.sweep)])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_integers(bits, block_size, has_zeros):
    inputs, attrs = quantized(bits, block_size, has_zeros)
    model, feed = one_node(QMOE, inputs, **attrs)
    got = run(expand_model(model), feed)
    assert_same(got, run(*one_node(MOE, in_floats(inputs, bits), k=2, normalize_routing_weights=1, **SWIGLU)))
    # Some of the kernel's paths round the activations to 8 bits.
    assert_same(got, run(model, feed), 3e-2)


@pytest.mark.parametrize("normalizes", [0, 1])
def test_weights_of_their_own_for_mixing(normalizes):
    inputs, attrs = quantized(4, 32, False)
    inputs += [None, abs(floats(6, 4))]
    assert_expands(*one_node(QMOE, inputs, normalize_routing_weights=normalizes, **attrs))


@pytest.mark.parametrize("fusion", [0, 2])
def test_the_layouts_of_swiglu_mean_the_same(fusion):
    x, logits, first, bias, *last = inputs = mixture((5,), 4, 2)
    gate, up = ([Weight(each.array[:, at::2]) for each in (first, bias)] for at in (0, 1))
    joined = [Weight(np.concatenate([a.array, b.array], 1)) for a, b in zip(gate, up)]
    given = [x, logits, *joined, *last] if fusion else [x, logits, *gate, *last, *up]
    model, feed = one_node(MOE, given, k=2, activation_type="swiglu", swiglu_fusion=fusion)
    assert_same(run(expand_model(model), feed), run(*one_node(MOE, inputs, k=2, **SWIGLU)))


@pytest.mark.parametrize(
    ("attrs", "formula"),
    [
        (
            {"activation_type": "geglu"},
            lambda g, u: g / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (g + 0.044715 * g**3))) * u,
        ),
        (
            {"activation_type": "swiglu", "swiglu_limit": 0.5, "swiglu_limit_after_activation": 1},
            lambda g, u: np.minimum(g / (1 + np.exp(-g)), 0.5) * np.clip(u, -0.5, 0.5),
        ),
    ],
)
def test_activations_that_only_a_gpu_has(attrs, formula):
    x, _, first, first_bias, last, last_bias = inputs = mixture((5,), 1, 2)
    inner = x @ first.array[0].T + first_bias.array[0]
    wanted = formula(inner[:, ::2], inner[:, 1::2]) @ last.array[0].T + last_bias.array[0]
    model, feed = one_node(MOE, inputs, swiglu_fusion=1, **attrs)
    assert_same(run(expand_model(model), feed), [wanted])


@pytest.mark.parametrize(("tokens", "most_copies"), [(1, 2), (300, 2 * 16)])
def test_a_token_pays_for_its_own_experts_and_a_prompt_for_few_copies(tokens, most_copies):
    model, feed = one_node(MOE, mixture((tokens,), 16), k=2)
    expanded = expand_model(model, without="Loop")
    first = next(node for node in expanded.graph.node if node.op_type == "MatMul")
    expanded.graph.output.extend(value(name) for name in first.input)
    _, matrices, columns = run(expanded, feed)
    copies, block = len(matrices), columns.shape[2]
    assert matrices.shape[1:] == (INNER, HIDDEN)
    assert 0 < copies <= most_copies
    assert 2 * tokens <= copies * block <= 2 * (2 * tokens + 16)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"use_sparse_mixer": 1}, "use_sparse_mixer=1"),
        ({"quant_type": "fp4"}, "quant_type='fp4'"),
        ({"weights_prepacked": 1}, "weights_prepacked=1"),
        ({"k": 5}, "more than the 4 experts"),
        ({"block_size": 16}, "block_size=16"),
        ({"swiglu_fusion": 0}, "either swiglu_fusion or fc3_experts_weights"),
    ],
)
def test_what_is_declined(change, reason):
    inputs, attrs = quantized(4, 32, False)
    with pytest.raises(Declined, match=reason):
        expand_model(one_node(QMOE, inputs, **{**attrs, **change})[0])
