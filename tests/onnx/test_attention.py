"""Attention as language models have it: caches, padding, and rows that see nothing."""

import numpy as np
import pytest

from expanders import Declined
from expanders.onnx import expand_model

from .models import Weight, assert_expands, assert_same, floats, int32, integers, one_node, run, weights

GQA = "com.microsoft.GroupQueryAttention"
NAMES = "query key value past_key past_value seqlens_k total cos sin ids bias sink _ _ q_norm k_norm counts"
SIZES = pytest.mark.parametrize("sizes", ["known", pytest.param("named", marks=pytest.mark.sweep)])
HEADS = {"num_heads": 4, "kv_num_heads": 2}


def step(length, capacity, lengths, **more):
    """GroupQueryAttention's inputs by name, for rows that have these lengths after the step."""
    batch = len(lengths)
    return {
        **{name: floats(batch, length, heads * 16) for name, heads in zip(NAMES.split(), (4, 2, 2))},
        **{name: floats(batch, 2, capacity, 16) for name in ("past_key", "past_value")},
        **{"seqlens_k": int32(lengths) - 1, "total": int32(max(lengths))},
        **{"cos": weights(24, 8), "sin": weights(24, 8)},
        **more,
    }


def grouped(inputs, sizes="known", **attrs):
    listed = [inputs.get(name) for name in NAMES.split()]
    return one_node(GQA, listed, "y,k,v", 22, sizes, **{**HEADS, "do_rotary": 1, **attrs})


def resident(tokens, capacity, window):
    """How many slots of a windowed cache are in use, as the schema states it."""
    spare = capacity - window + 1
    return tokens if tokens <= capacity else tokens - spare * -((capacity - tokens) // spare)


@SIZES
@pytest.mark.parametrize("capacity", [3, 5])
@pytest.mark.parametrize(
    ("length", "lengths"),
    [(1, [1]), (2, [2, 2]), (9, [9, 9]), (1, [6, 2]), (1, [5, 9]), (3, [8]), (2, [6]), (7, [11])],
)
def test_a_windowed_cache(length, lengths, capacity, sizes):
    bias = floats(1, 4, length, max(lengths)) if capacity == 5 else None
    inputs = step(length, capacity, lengths, bias=bias)
    for row, tokens in enumerate(lengths):
        for name in ("past_key", "past_value"):
            inputs[name][row, :, resident(tokens - length, capacity, 3) :] = np.nan
    model, feed = grouped(inputs, sizes, local_window_size=3, sliding_window_cache=1)
    wanted = run(model, feed)
    for row, tokens in enumerate(lengths):
        for cache in wanted[1:]:
            cache[row, :, resident(tokens, capacity, 3) :] = 0
    assert np.isfinite(wanted[0]).all()
    assert_same(run(expand_model(model), feed), wanted)


@SIZES
@pytest.mark.parametrize("attrs", [{}, {"local_window_size": 7, "sliding_window_cache": 1}])
def test_a_padded_chunk(attrs, sizes):
    counts, lengths = [3, 1, 0], [6, 4, 2]
    inputs = step(3, 7, lengths, counts=int32(counts))
    for row, count in enumerate(counts):
        inputs["key"][row, count:] = inputs["value"][row, count:] = np.nan
    model, feed = grouped(inputs, sizes, **attrs)
    got, wanted = run(expand_model(model), feed), run(model, feed)
    for y, k, v in (got, wanted):
        for row, (count, tokens) in enumerate(zip(counts, lengths)):
            y[row, count:] = k[row, :, tokens:] = v[row, :, tokens:] = 0
    assert_same(got, wanted)


@pytest.mark.parametrize("fault", [np.nan, np.inf, 3e38])
@pytest.mark.parametrize("is_packed", [False, True])
def test_padding_is_never_read(fault, is_packed):
    inputs = step(4, 6, [4, 2])
    wanted = run(*grouped(inputs))[0]
    for name in ("query", "key", "value"):
        inputs[name][1, 2:] = fault
    inputs["past_key"][:] = inputs["past_value"][:] = fault
    if is_packed:
        inputs["query"] = np.concatenate([inputs.pop(name) for name in ("query", "key", "value")], -1)
    model, feed = grouped(inputs, "named")
    got = run(expand_model(model), feed)[0]
    assert_same([got[0], got[1, :2]], [wanted[0], wanted[1, :2]])


def test_nan_in_a_token_is_not_hidden():
    inputs = step(3, 0, [3])
    inputs["value"][0, 0] = np.nan
    model, feed = grouped(inputs)
    assert np.isnan(run(expand_model(model), feed)[0]).all()


@pytest.mark.parametrize("hidden", [-np.inf, np.finfo("float32").min])
def test_a_left_padded_prompt(hidden):
    bias = np.zeros((2, 1, 4, 4), "float32")
    bias[1, :, :, :2] = hidden
    assert_expands(*grouped(step(4, 0, [4, 4], bias=bias), "named"))


@pytest.mark.parametrize(
    ("attrs", "epsilons"),
    [({}, (1e-6, 1e-6)), ({"qk_norm_epsilon": 1e-5, "k_norm_epsilon": 1e-4}, (1e-5, 1e-4))],
)
def test_norms_of_queries_and_keys(attrs, epsilons):
    """No CPU kernel has them, so the kernel is given heads that NumPy has normalized."""
    inputs, scales = step(3, 2, [5]), {"q_norm": weights(16), "k_norm": weights(16)}
    normalized = dict(inputs)
    for name, scale, epsilon in zip(("query", "key"), scales.values(), epsilons):
        inputs[name] = inputs[name] * np.float32(1e-3)
        heads = inputs[name].reshape(1, 3, -1, 16).astype("float64")
        heads = heads / np.sqrt((heads**2).mean(-1, keepdims=True) + epsilon) * scale.array
        normalized[name] = heads.reshape(1, 3, -1).astype("float32")
    model, feed = grouped({**inputs, **scales}, **attrs)
    assert_same(run(expand_model(model), feed), run(*grouped(normalized)))


@pytest.mark.parametrize(
    ("more", "attrs", "reason"),
    [
        ({"q_norm": weights(16)}, {}, "q_norm_weight and k_norm_weight must be given together"),
        ({}, {"do_rotary": 2}, "do_rotary=2"),
        ({}, {"rotary_interleaved": -1}, "rotary_interleaved=-1"),
        ({}, {"local_window_size": 4, "sliding_window_cache": 1}, "past_key has 2 slots"),
    ],
)
def test_what_is_declined(more, attrs, reason):
    with pytest.raises(Declined, match=reason):
        expand_model(grouped(step(1, 2, [3], **more), **attrs)[0])


@pytest.mark.parametrize("opset", [13, 22])
@pytest.mark.parametrize("hidden", [False, -np.inf, np.finfo("float32").min])
def test_a_query_of_the_standard_op_that_sees_no_key_gives_zero(hidden, opset):
    mask = np.ones((2, 1, 3, 5), bool) if hidden is False else floats(2, 1, 3, 5)
    mask[0, :, 1] = mask[1, :, :, 0] = hidden
    inputs = [floats(2, 4, 3, 8), floats(2, 2, 5, 8), floats(2, 2, 5, 6), mask]
    assert_expands(*one_node("Attention", inputs, opset=23), opset=opset)


def test_the_lowest_float16_hides_a_key():
    x, mask = floats(1, 1, 3, 8, dtype="float16"), np.zeros((3, 3), "float16")
    mask[0] = np.finfo("float16").min
    assert_expands(*one_node("Attention", [x, x, x, mask], opset=23), opset=13)


def test_the_standard_op_never_reads_past_the_stated_lengths():
    q, k, v = floats(2, 2, 1, 8), floats(2, 2, 5, 8), floats(2, 2, 5, 8)
    model, feed = one_node("Attention", [q, k, v, None, None, None, np.array([5, 2])], opset=24)
    wanted = run(model, feed)
    k[1, :, 2:] = v[1, :, 2:] = np.nan
    assert_same(run(expand_model(model, opset=17), feed), wanted)


def test_a_query_and_a_key_whose_lengths_share_a_name_may_have_a_bias():
    inputs = [floats(1, 3, 8), floats(1, 5, 8), floats(1, 5, 8), weights(24)]
    model, feed = one_node("com.microsoft.MultiHeadAttention", inputs, sizes="known", num_heads=2)
    wanted = run(model, feed)
    for each in model.graph.input:
        each.type.tensor_type.shape.dim[1].dim_param = "length"
    assert_same(run(expand_model(model), feed), wanted)


@SIZES
@pytest.mark.parametrize("shape", [(2, 3, 32), (2, 2, 3, 16)])
@pytest.mark.parametrize(
    "attrs",
    [
        {"mrope_section": [2, 3, 3]},
        {"mrope_section": [4, 3, 1], "mrope_layout": 1, "interleaved": 1},
        {"mrope_section": [1, 2, 2], "mrope_layout": 1, "rotary_embedding_dim": 10},
        {"mrope_section": [8, 0, 0], "scale": 0.5},
    ],
)
def test_rotation_by_three_positions(attrs, shape, sizes):
    tables = [Weight(floats(9, sum(attrs["mrope_section"]))) for _ in "cs"]
    inputs = [floats(*shape), integers(9, 3, 2, 3, dtype="int64"), *tables]
    assert_expands(*one_node("com.microsoft.MRotaryEmbedding", inputs, sizes=sizes, num_heads=2, **attrs))
