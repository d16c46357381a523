"""Whole models: what changes, what does not, and what is nested or untidy."""

from math import erf

import numpy as np
import onnx
import pytest
from onnx import helper, parser

from expanders import Declined, ExpanderError
from expanders.onnx import adapter, expand_model
from expanders.onnx.adapting import ADAPTERS

from .models import assert_expands, assert_same, floats, one_node, op_types, run, value, weights


def parsed(text, opset=17, imports=""):
    return parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1{imports}]> {text}'
    )


def test_everything_else_is_untouched():
    model = parsed(
        """g (float[batch, length, 2] x) => (float[batch, length, 2] y)
        <float[2] w = {1, 2}, float[batch, length, 2] a> {
            [first] a = Softmax(x)
            [fused] b = com.microsoft.BiasGelu(a, w)
            [last] y = Relu(b)
        }""",
        imports=', "ai.onnx.ml": 3',
    )
    model.producer_name, model.doc_string = "somebody", "words"
    helper.set_model_props(model, {"licence": "MIT"})
    before = model.SerializeToString()
    expanded = assert_expands(model, {"x": floats(2, 3, 2)})
    assert model.SerializeToString() == before
    first, *middle, last = expanded.graph.node
    assert [first, last] == [model.graph.node[0], model.graph.node[2]]
    assert all(node.name.startswith("fused/") for node in middle)
    assert expand_model(expanded) == expanded
    for each in (model, expanded):
        del each.graph.node[:], each.opset_import[1:]
    assert expanded == model


@pytest.mark.parametrize(
    ("opset", "target", "wanted"),
    [(17, "onnx", True), (16, "onnx", False), (17, "onnx-core", False)],
)
def test_a_standard_op_is_used_where_the_target_has_it(opset, target, wanted):
    x = floats(2, 3, 4)
    model, feed = one_node("com.microsoft.SkipLayerNormalization", [x, -2 * x, weights(4)], opset=opset)
    assert (op_types(assert_expands(model, feed, target)) == {"Add", "LayerNormalization"}) == wanted


@pytest.mark.parametrize(
    "without", ["Softmax,Erf", "Tanh", "Sub,Neg", "Sqrt", "Clip", "RealDiv", "Max", "maximum"]
)
def test_without(without):
    model = parsed(
        """g (float[n, 4] x) => (float[n, 4] y) <float low = {-0.5}, float[4] w = {1, 2, 3, 4}> {
            a = Softmax(x)  b = Erf(x)  c = Tanh(x)  d = Sub(a, b)
            e = Clip(d, low)  f = Neg(c)  g = Max(e, f, x)
            h = com.microsoft.Gelu(g)  y = SimplifiedLayerNormalization(h, w)
        }""",
        opset=18,
    )
    expanded = assert_expands(model, {"x": floats(3, 4)}, without=without.split(","))
    spelled = {"RealDiv": "Div", "maximum": "Max"}
    assert not op_types(expanded) & {spelled.get(name, name) for name in without.split(",")}


def test_a_misspelt_name_is_refused_with_the_nearest():
    model = one_node("Relu", [floats(2)])[0]
    with pytest.raises(ExpanderError, match="Softmax"):
        expand_model(model, without=["Sofmax"])
    with pytest.raises(ExpanderError, match="lists ONNX ops"):
        expand_model(model, "akg")


def test_if_and_loop_bodies():
    model = parsed(
        """g (float[n, 4] x, bool c, int64 turns) => (float[n, 4] y) <float[4] w = {1, 2, 3, 4}> {
            a = com.microsoft.QuickGelu(x)
            b = If(c) <
                then_branch = t () => (float[n, 4] same) { same = com.microsoft.QuickGelu(x) },
                else_branch = e () => (float[n, 4] other) { other = SimplifiedLayerNormalization(a, w) }>
            d = Loop(turns, , b)
                <body = l (int64 i, bool go, float[n, 4] state) => (bool on, float[n, 4] new) {
                on = Identity(go)
                new = com.microsoft.SkipLayerNormalization(state, a, w)
            }>
            y = SimplifiedLayerNormalization(d, w)
        }""",
        opset=16,
    )
    for condition in (True, False):
        assert_expands(model, {"x": floats(3, 4), "c": np.array(condition), "turns": np.array(3)})


def test_a_body_may_give_an_outer_name_to_another_value():
    model = parsed(
        """g (float[n] x, float[m] z, int64 turns) => (float[n] a, float[m] y) {
            a = MeanVarianceNormalization<axes = [0]>(x)
            y = Loop(turns, , z) <body = l (int64 i, bool go, float[k] x) => (bool on, float[k] new) {
                on = Identity(go)
                new = MeanVarianceNormalization<axes = [0]>(x)
            }>
        }"""
    )
    assert_expands(model, {"x": floats(3), "z": floats(5), "turns": np.array(1)}, "onnx-core")


def test_local_functions_are_inlined_only_where_they_hold_something_to_expand():
    header = '<domain: "mine", opset_import: ["": 16, "com.microsoft": 1, "mine": 1]>'
    model = parsed(
        f"""g (float[n] x, float16[n] h) => (float[n] y, float16[n] z) {{
            a = mine.Outer(x)  y = mine.Plain(a)  z = mine.Gate<slope = 0.5>(h)
        }}
        {header} Gate <slope: float = 3.0> (x) => (y)
            {{ y = com.microsoft.QuickGelu<alpha: float = @slope>(x) }}
        {header} Outer <s> (x) => (y) {{ a = mine.Gate<slope: float = @s>(x)  y = mine.Plain(a) }}
        {header} Plain (x) => (y) {{ y = Neg(x) }}""",
        imports=', "mine": 1',
    )
    expanded = expand_model(model)
    onnx.checker.check_model(expanded, full_check=True)
    assert [each.name for each in expanded.functions] == ["Plain"]
    assert "com.microsoft" not in [
        each.domain for each in (*expanded.opset_import, *expanded.functions[0].opset_import)
    ]
    x, h = floats(5), floats(5, dtype="float16")
    wanted = [x / (1 + np.exp(-3 * x)), h / (1 + np.exp(-0.5 * h))]
    assert_same(run(expanded, {"x": x, "h": h}), wanted)


def test_a_function_at_another_opset_keeps_its_meaning():
    model = parsed(
        """g (float[n, 2, 3] x) => (float[n, 2, 3] y) { y = mine.Old(x) }
        <domain: "mine", opset_import: ["": 11, "com.microsoft": 1]>
        Old (x) => (y) { a = Softmax(x)  y = com.microsoft.Gelu(a) }""",
        imports=', "mine": 1',
    )
    x = floats(2, 2, 3)
    a = np.exp(x) / np.exp(x).sum((1, 2), keepdims=True)
    assert_same(run(expand_model(model), {"x": x}), [a * (1 + np.vectorize(erf, "f")(a / 2**0.5)) / 2])


def test_what_follows_an_unknown_op_is_expanded_where_a_weight_tells_its_type():
    model = parsed(
        """g (float[n] x) => (float[n] y) <float[1] w = {2}> {
            a = mine.Cube(x)  b = Mul(a, w)  c = com.microsoft.Gelu<odd = 1>(b)  y = com.microsoft.FastGelu(c)
        }""",
        imports=', "mine": 1',
    )
    assert {node.op_type for node in expand_model(model, partial=True).graph.node if node.domain} == {
        "Cube",
        "Gelu",
    }


def test_types_are_carried_past_private_ops_and_computed_shapes():
    model = parsed(
        """g (float[b, s, 8] x) => (float[b, s, 2, 4] y)
        <int64[1] zero = {0}, int64[1] two = {2}, int64[2] heads = {2, 4}> {
            a = com.microsoft.Gelu(x)
            all = Shape(a)  some = Slice(all, zero, two)  shape = Concat<axis = 0>(some, heads)
            b = Reshape(a, shape)
            y = Softmax<axis = 2>(b)
        }""",
        opset=11,
    )
    assert_expands(model, {"x": floats(2, 3, 8)}, "onnx-core")


def test_one_name_for_sizes_that_differ_is_not_believed():
    model = parsed(
        """g (float[n, n] x, float[n, n] z) => (float[a, b] y, float[c, d] w) {
            y = MeanVarianceNormalization<axes = [1]>(x)  w = MeanVarianceNormalization<axes = [0]>(z)
        }"""
    )
    assert_expands(model, {"x": floats(2, 3), "z": floats(4, 5)}, "onnx-core")


def test_value_info_is_never_used_and_stays_only_where_it_was_derived():
    model = parsed(
        """g (float[n, m] x) => (float[n, m] y)
        <int64 k, double[n, m] a, float[n, m] b, float[2, 7] c, float[1] gone> {
            k = Constant<value = int64[1] {1}>()
            a = Neg(x)  b = com.microsoft.Gelu(a)  c = Abs(b)  y = MeanVarianceNormalization<axes = [1]>(c)
        }"""
    )
    expanded = expand_model(model, "onnx-core")
    assert [each.name for each in expanded.graph.value_info] == ["b"]
    del model.graph.value_info[:], expanded.graph.value_info[:]
    feed = {"x": floats(3, 4)}
    assert_same(run(expanded, feed), run(model, feed))


def test_nodes_out_of_order_are_sorted():
    model = parsed("g (float[n] x) => (float[n] y) { y = com.microsoft.Gelu(a)  a = Neg(x) }")
    assert_expands(model, {"x": floats(3)})


@pytest.mark.parametrize(
    ("body", "cause"), [("y = Neg(a)  a = Neg(y)", "depends on its own result"), ("y = Neg(z)", "reads 'z'")]
)
def test_a_broken_graph_is_an_error_and_not_a_refusal(body, cause):
    with pytest.raises(ExpanderError, match=cause) as caught:
        expand_model(parsed(f"g (float[n] x) => (float[n] y) {{ {body} }}"))
    assert caught.value.exit_status == 1


UNKNOWN = """g (float[n] x) => (float[n] y) <float[n] b> {
    a = mine.Cube(x)  b = mine.Cube(a)  y = com.microsoft.Gelu(b)
}"""


def test_partial_leaves_in_what_has_no_adapter():
    model = parsed(UNKNOWN, imports=', "mine": 1')
    with pytest.raises(Declined, match=r"2 x mine\.Cube: .*no adapter"):
        expand_model(model)
    expanded = expand_model(model, partial=True)
    assert expanded.graph.node[:2] == model.graph.node[:2]
    assert [each.domain for each in expanded.opset_import] == ["", "mine"]


def test_a_plugin_adds_an_adapter(monkeypatch):
    monkeypatch.setitem(ADAPTERS, ("mine", "Cube"), None)
    adapter("Cube", "mine")(lambda x: x * x * x)
    expanded = expand_model(parsed(UNKNOWN, imports=', "mine": 1'))
    (got,) = run(expanded, {"x": np.array([2, -2], "float32")})
    np.testing.assert_allclose(got, [512, 0])


def test_a_model_of_private_ops_alone_gains_the_standard_opset():
    model, feed = one_node("com.microsoft.Gelu", [floats(3)])
    del model.opset_import[0]
    model.graph.output[0].CopyFrom(value("y", shape=["n"]))
    assert_expands(model, feed)


def test_layers_share_the_steps_that_they_have_in_common():
    model = parsed(
        """g (float[b, s, 8] x, int32[b, s] mask) => (float[b, s, 8] y) {
            a = com.microsoft.MultiHeadAttention<num_heads = 2>(x, x, x, , mask)
            y = com.microsoft.MultiHeadAttention<num_heads = 2>(a, a, a, , mask)
        }"""
    )
    expanded = assert_expands(
        model, {"x": floats(2, 3, 8), "mask": np.array([[1, 1, 0], [1, 0, 0]], "int32")}
    )
    assert [node.op_type for node in expanded.graph.node].count("Where") == 1
