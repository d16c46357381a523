"""Linear attention and the ops around it, against onnxruntime's kernels."""

import numpy as np
import pytest

from expanders import Declined
from expanders.onnx import expand_model

from .models import assert_expands, assert_same, floats, one_node, op_types, run, run_reference, weights

SIZES = pytest.mark.parametrize("sizes", ["known", "named"])
ATTENTION = "com.microsoft.LinearAttention"


def tokens(length, q_heads=2, k_heads=2, heads=2, rule="gated_delta", decays=1, rates=None, state=True):
    return [
        floats(2, length, q_heads * 4),
        floats(2, length, k_heads * 4) / 2,
        floats(2, length, heads * 6),
        floats(2, heads, 4, 6) if state else None,
        -abs(floats(2, length, heads * decays)) if "gated" in rule else None,
        abs(floats(2, length, rates or heads)) / 3 if "delta" in rule else None,
    ]


@SIZES
@pytest.mark.parametrize(
    ("shape", "attrs"),
    [
        ({}, {}),
        ({"rule": "linear", "state": False}, {"scale": 0.3}),
        ({"rule": "gated", "decays": 4}, {}),
        ({"rule": "delta", "rates": 1}, {}),
        ({"q_heads": 6, "decays": 4}, {}),
        ({"heads": 4}, {}),
        ({"heads": 4, "k_heads": 4}, {}),
        ({"q_heads": 4, "heads": 4}, {}),
    ],
)
def test_each_rule_and_each_way_to_share_heads(shape, attrs, sizes):
    attrs = {"q_num_heads": shape.get("q_heads", 2), "kv_num_heads": shape.get("heads", 2), **attrs}
    attrs.update({"update_rule": shape["rule"]} if "rule" in shape else {})
    expanded = assert_expands(*one_node(ATTENTION, tokens(5, **shape), "y,state", sizes=sizes, **attrs))
    assert ("Loop" in op_types(expanded)) == (sizes == "named")


def test_a_free_length_needs_a_loop():
    model, feed = one_node(ATTENTION, tokens(3), "y,state", q_num_heads=2, kv_num_heads=2)
    assert "Scan" in op_types(assert_expands(model, feed, without="Loop"))
    with pytest.raises(Declined, match="--dim x0_1=N"):
        expand_model(model, without="Loop,Scan")


@pytest.mark.parametrize("length", [0, 3])
def test_the_standard_op_with_more_heads_of_values_and_every_state(length):
    attrs = {"q_num_heads": 2, "kv_num_heads": 2, "v_num_heads": 6}
    model, feed = one_node("LinearAttention", tokens(length, heads=6), "y,state,states", 29, **attrs)
    assert_same(run(expand_model(model, opset=17), feed), run_reference(model, feed))


@SIZES
@pytest.mark.parametrize("length", [1, 7])
@pytest.mark.parametrize("has_state", [False, True])
@pytest.mark.parametrize("attrs", [{}, {"activation": "silu", "dilation": 2}, {"channels_last": 1}])
def test_causal_convolution(attrs, has_state, length, sizes):
    x, state = (
        floats(2, count, 2, 3) if "channels_last" in attrs else floats(2, 6, count)
        for count in (length, 3 * attrs.get("dilation", 1))
    )
    inputs = [x, weights(6, 1, 4), *([weights(6), state] if has_state else [])]
    assert_expands(*one_node("com.microsoft.CausalConvWithState", inputs, "y,state", sizes=sizes, **attrs))


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_gates(dtype):
    x, y, gate = (floats(2, 3, 8, dtype=dtype) for _ in range(3))
    inputs = [x * 30, weights(8), weights(8), y]
    assert_expands(*one_node("com.microsoft.LinearAttentionGate", inputs, "decay,beta"))
    assert_expands(*one_node("com.microsoft.LinearAttentionGate", inputs[:3]))
    assert_expands(*one_node("com.microsoft.GatedAdd", [x, y, gate[..., :1]]))
    for attrs in ({}, {"activation": "sigmoid", "epsilon": 1e-4}):
        inputs = [x / 256, weights(4, dtype=dtype), gate]
        assert_expands(*one_node("com.microsoft.GatedRMSNorm", inputs, **attrs))


def test_a_projected_gate():
    x, y, gate, weight = floats(3, 8), floats(3, 8), floats(3, 5), weights(5, 1)
    model, feed = one_node("com.microsoft.GatedAdd", [x, y, gate, weight])
    assert_same(run(expand_model(model), feed), [x + y / (1 + np.exp(-gate @ weight.array))])


@pytest.mark.parametrize(
    ("inputs", "attrs", "reason"),
    [
        (tokens(2, rule="gated"), {}, "needs the input beta"),
        (tokens(2), {"state_window": 2}, "build the model with state_window=0"),
        (tokens(2, q_heads=3), {"q_num_heads": 3}, "3 heads cannot be shared among 2"),
    ],
)
def test_what_is_declined(inputs, attrs, reason):
    attrs = {"q_num_heads": 2, "kv_num_heads": 2, **attrs}
    with pytest.raises(Declined, match=reason):
        expand_model(one_node(ATTENTION, inputs, "y,state", **attrs)[0])
