"""Whole models on targets with limits, whether those list primitives or ONNX ops."""

import json

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper, parser

from expanders import Declined
from expanders.onnx import expand_model

from ..rules.legal import assert_legal
from ..support import DATA, gkernel, messages, needs_shared, save
from . import whole_models
from .models import op_types, run

STRICT = DATA / "chips" / "strict.json"
OPS = json.loads((DATA / "small-onnx-target.json").read_text())["ops"]
BROADCASTING = {"Add", "Sub", "Mul", "Div", "Max", "Less", "Equal", "And", "Where"}


def onnx_file(entries=(), **limits):
    entries = dict(entries)
    return {"opset": 13, **limits, "ops": [{"name": op, **entries.get(op, {})} for op in {*OPS, *entries}]}


NPU = onnx_file(
    {
        "ReduceSum": {"max_axes": 1, "only": {"keepdims": 1}},
        "ReduceMax": {"max_axes": 1},
        "Slice": {"only": {"steps": 1}},
        "MatMul": {"max_rank": 3},
        "Conv": {"only": {"strides": 1, "group": 1}},
    },
    dtypes=["float32", "int32", "bool"],
    max_rank=4,
    broadcast="none",
)


def assert_within_npu(model):
    """By ONNX's own inference, and the model's initializers."""
    graph = onnx.shape_inference.infer_shapes(model, strict_mode=True, data_prop=True).graph
    constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    constants.update(
        {n.output[0]: numpy_helper.to_array(n.attribute[0].t) for n in graph.node if n.op_type == "Constant"}
    )
    types = {name: (array.dtype.name, array.shape) for name, array in constants.items()}
    for each in (*graph.input, *graph.value_info, *graph.output):
        tensor = each.type.tensor_type
        types[each.name] = (
            helper.tensor_dtype_to_np_dtype(tensor.elem_type).name,
            tuple(d.dim_value for d in tensor.shape.dim),
        )
    for node in graph.node:
        op, attrs = node.op_type, {each.name: helper.get_attribute_value(each) for each in node.attribute}
        if op == "Constant":
            continue
        assert op in OPS
        shape_input = node.input[1:2] if op in ("Reshape", "Expand", "ReduceSum", "Pad") else []
        for name in {*node.input, *node.output} - {"", *shape_input}:
            assert types[name][0] in NPU["dtypes"] and len(types[name][1]) <= (3 if op == "MatMul" else 4), (
                node
            )
        if op in BROADCASTING:
            assert (
                len({types[x][1] for x in node.input if x not in constants or constants[x].size > 1}) <= 1
            ), node
        if op == "ReduceSum":
            assert constants[node.input[1]].size == attrs.get("keepdims", 1) == 1
        assert op != "ReduceMax" or len(attrs["axes"]) == 1
        assert op != "Slice" or all(set(constants[steps]) == {1} for steps in node.input[4:])
        assert op != "Conv" or {*attrs.get("strides", ()), attrs.get("group", 1)} == {1}


def as_int32(feed):
    return {name: x.astype("int32") if x.dtype == np.int64 else x for name, x in feed.items()}


@needs_shared
@pytest.mark.parametrize("name", [folder.name for folder in whole_models.folders("standard")])
def test_a_model_is_legal_and_right_on_a_strict_chip(name, tmp_path):
    folder = whole_models.MODELS / "standard" / name
    feed, wanted = whole_models.samples(folder)[0]
    path = whole_models.expanded(folder, tmp_path / "m.json", "--target", STRICT, *whole_models.fixing(feed))
    assert_legal(json.loads(path.read_text()), json.loads(STRICT.read_text()))
    whole_models.assert_right(whole_models.in_the_interpreter(path, as_int32(feed)), wanted)


@needs_shared
@pytest.mark.parametrize("name", ["bert-23", "resnet-23"])
def test_a_model_is_legal_and_right_on_onnx_ops_with_limits(name, tmp_path):
    folder, target = whole_models.MODELS / "standard" / name, save(tmp_path / "npu.json", NPU)
    feed, wanted = whole_models.samples(folder)[0]
    path = whole_models.expanded(folder, tmp_path / "m.onnx", "--target", target, *whole_models.fixing(feed))
    assert_within_npu(onnx.load(path))
    whole_models.assert_right(whole_models.in_a_session(path, as_int32(feed)), wanted)


def parsed(text):
    return parser.parse_model(f'<ir_version: 8, opset_import: ["": 13]> g {text}')


@pytest.mark.parametrize(
    "text",
    [
        "(float[2,3,4] x, float[3,1] b, float s) => (float[2,3,4] y) { t = Add(x, b) y = Mul(t, s) }",
        "(float[2,3,4] x) => (float[3] y) <int64[2] a = {0, 2}> { y = ReduceSum<keepdims=0>(x, a) }",
        "(float[2,3,4] x) => (float[1,1,1] y) { y = ReduceMax(x) }",
        "(float[2,7] x) => (float[2,3] y) <int64[1] s={-1}, int64[1] e={-9223372036854775807}, "
        "int64[1] a={1}, int64[1] k={-3}> { y = Slice(x, s, e, a, k) }",
        "(float[2,7] x) => (float[2,5] y) <int64[1] s={2}, int64[1] e={9223372036854775807}, "
        "int64[1] a={1}> { y = Slice(x, s, e, a) }",
        "(float[2,3,4,5] a, float[3,5,2] b) => (float[2,3,4,2] y) { y = MatMul(a, b) }",
        "(float[48] x) => (float[48] y) <int64[5] s={2,2,2,3,2}, int64[1] f={48}> "
        "{ r = Reshape(x, s) t = Transpose<perm=[4,2,0,3,1]>(r) y = Reshape(t, f) }",
        "(float[5,2] x) => (float[2,2] y) <int64[2] i={4,-2}> { y = Gather(x, i) }",
    ],
)
def test_a_node_that_the_target_lists_is_brought_within_its_limits(text):
    model, random = parsed(text), np.random.default_rng(0)
    feed = {
        x.name: np.array(
            random.integers(-9, 9, [d.dim_value for d in x.type.tensor_type.shape.dim]), "float32"
        )
        for x in model.graph.input
    }
    limited = expand_model(model, NPU)
    onnx.checker.check_model(limited, full_check=True)
    assert_within_npu(limited)
    np.testing.assert_array_equal(run(limited, feed)[0], run(model, feed)[0], strict=True)


def test_a_node_within_the_limits_stays_one_node():
    model = parsed("(float[2,3] x) => (float[2,3] y) { y = Softmax(x) }")
    assert list(op_types(expand_model(model, onnx_file({"Softmax": {"only": {"axis": -1}}})))) == ["Softmax"]
    assert "Softmax" not in op_types(expand_model(model, onnx_file({"Softmax": {"max_rank": 1}})))


LOOKUP = (
    "(int64[2] ids) => (float[2] y, int64[2] next) <float[3] t={5,6,7}, int64[2] k={%d,1}> "
    "{ y = Gather(t, ids) next = Add(ids, k) }"
)


@pytest.mark.parametrize("suffix", ["json", "onnx"])
def test_int64_is_narrowed_with_a_line_that_says_so(suffix, tmp_path):
    onnx.save(parsed(LOOKUP % 7), tmp_path / "m.onnx")
    target, output = (
        STRICT if suffix == "json" else save(tmp_path / "npu.json", NPU),
        tmp_path / f"o.{suffix}",
    )
    done = gkernel("expand", tmp_path / "m.onnx", "--target", target, "-o", output)
    (line,) = messages(done.stderr, "WARNING")
    assert line.endswith("indices are narrowed to int32, and so are these inputs: ids")
    runner = whole_models.in_the_interpreter if suffix == "json" else whole_models.in_a_session
    got = runner(output, {"ids": np.int32([2, -3])})
    assert (got["y"].tolist(), got["next"].tolist(), got["next"].dtype) == ([7, 5], [9, -2], np.int32)
    verified = gkernel("verify", tmp_path / "m.onnx", "--target", target)
    assert verified.returncode == 0, verified.stdout


def test_a_constant_that_does_not_fit_is_not_narrowed():
    with pytest.raises(Declined, match="constant 4294967296 does not fit the target's int32"):
        expand_model(parsed(LOOKUP % 2**32), NPU)


def test_an_entry_must_name_attrs_that_the_op_has(tmp_path):
    onnx.save(parsed(LOOKUP % 1), tmp_path / "m.onnx")
    target = save(tmp_path / "t.json", onnx_file({"Slice": {"only": {"strides": 1}}}))
    done = gkernel("expand", tmp_path / "m.onnx", "--target", target, "-o", tmp_path / "o.onnx")
    assert done.returncode == 2 and "Slice has no attr or input 'strides'" in done.stderr


def test_advice_names_onnx_ops():
    model = parsed("(float[2,3] x) => (float[2,3] y) { y = Softmax(x) }")
    with pytest.raises(Declined, match="adding ReduceMax or ReduceMin would unblock it"):
        expand_model(model, onnx_file(), without=["ReduceMax"])


def test_coverage_is_reported_for_a_list_of_onnx_ops():
    done = gkernel("ops", "softmax", "--target", DATA / "small-onnx-target.json", "--without", "ReduceMax")
    assert done.stdout.startswith("3 of 6 ops come out") and "Adding ReduceMax would unlock" in done.stdout


@pytest.mark.parametrize("length", [1, 5])
def test_limits_are_met_with_sizes_that_are_read_at_run_time(length):
    model = parsed(
        "(float[2,n,4] x, float[4] b, float[4,3] w) => (float[n] y) <int64[2] a = {0, 2}> "
        "{ t = Add(x, b) u = MatMul(t, w) y = ReduceSum<keepdims=0>(u, a) }"
    )
    entries = {"Shape": {}, "ReduceSum": {"max_axes": 1}, "MatMul": {"max_rank": 2}}
    limited = expand_model(model, onnx_file(entries, broadcast="none"))
    assert {"Expand", "MatMul"} <= set(op_types(limited)) and list(op_types(limited)).count("MatMul") == 1
    random = np.random.default_rng(0)
    shapes = {"x": (2, length, 4), "b": 4, "w": (4, 3)}
    feed = {name: random.integers(-9, 9, shape).astype("float32") for name, shape in shapes.items()}
    np.testing.assert_array_equal(run(limited, feed)[0], run(model, feed)[0], strict=True)


def test_arithmetic_that_needs_64_bits_is_not_narrowed():
    model = parsed("(int64[2] x) => (int64[2] y) <int64 k={100000}> { t = Mul(x, k) y = Mul(t, k) }")
    with pytest.raises(Declined, match="what Mul gives may not fit int32"):
        expand_model(model, NPU)
