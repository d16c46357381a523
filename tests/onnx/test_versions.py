"""A node at another opset: one node where that opset can say it, and never another meaning."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from expanders import Declined
from expanders.onnx import expand_model

from .models import (
    Weight,
    assert_expands,
    assert_same,
    assert_valid,
    floats,
    model_of,
    one_node,
    run,
    run_reference,
    value,
    weights,
)

X = floats(2, 4, 6)
STATISTICS = [weights(4), weights(4), weights(4), Weight(abs(floats(4)))]
PLACES, UPDATES = np.array([[[0, 1, 1]]]), floats(1, 1, 3)


def steps(model):
    return [node.op_type for node in model.graph.node if node.op_type != "Constant"]


def at(op, inputs, own, other, **options):
    return steps(assert_expands(*one_node(op, inputs, opset=own, **options), opset=other))


@pytest.mark.parametrize(
    ("op", "inputs", "own", "other", "options"),
    [
        ("ArgMax", [X], 13, 11, {"select_last_index": 0}),
        ("BatchNormalization", [X, *STATISTICS], 15, 11, {"training_mode": 0}),
        ("BatchNormalization", [X, *STATISTICS], 7, 15, {"spatial": 1}),
        ("Cast", [X], 24, 11, {"to": TensorProto.INT32, "round_mode": "up"}),
        ("Clip", [X], 7, 13, {"max": 0.5}),
        ("Dropout", [X, np.array(0.3, "float32"), Weight(False)], 13, 11, {"seed": 3}),
        ("Dropout", [X], 7, 13, {"ratio": 0.3}),
        ("GatherND", [X, Weight([[1, -1]])], 13, 11, {"batch_dims": 0}),
        ("Gemm", [X[0], X[1]], 13, 11, {"transB": 1}),
        ("Hardmax", [X[0]], 11, 13, {"sizes": "known"}),
        ("MeanVarianceNormalization", [X[None]], 13, 11, {}),
        ("OneHot", [np.array([1, -1, 3]), Weight(3), Weight([0, 1])], 9, 11, {}),
        ("ReduceMax", [X, Weight([-1])], 20, 11, {"noop_with_empty_axes": 1}),
        ("ReduceMean", [X], 11, 18, {"axes": [0, 2], "keepdims": 0}),
        ("ReduceSum", [X, Weight(np.zeros(0, "int64"))], 13, 11, {}),
        ("Reshape", [X, Weight([-1, 3])], 14, 11, {"allowzero": 1}),
        ("ScatterElements", [X, PLACES, UPDATES], 18, 16, {"axis": 2, "reduction": "mul"}),
        ("Shape", [X], 15, 11, {"start": 0}),
        ("Slice", [X], 9, 13, {"starts": [1], "ends": [-1], "axes": [2]}),
        ("Softmax", [X], 13, 11, {}),
        ("Split", [X], 11, 18, {"axis": 1, "outputs": "a,b"}),
        ("Split", [X], 18, 11, {"axis": 2, "num_outputs": 2, "outputs": "a,b", "sizes": "known"}),
        ("Split", [floats(7)], 18, 11, {"num_outputs": 3, "outputs": "a,b,c", "sizes": "known"}),
        ("Squeeze", [X[:1], Weight([0])], 13, 11, {}),
        ("TopK", [X], 9, 13, {"k": 2, "outputs": "y,i"}),
        ("Unsqueeze", [X, Weight([4, 0])], 13, 11, {}),
    ],
)
def test_it_stays_one_node(op, inputs, own, other, options):
    assert at(op, inputs, own, other, **options) == [op]


@pytest.mark.parametrize(
    ("op", "inputs", "own", "other", "options", "wanted"),
    [
        ("ArgMax", [X.round()], 13, 11, {"select_last_index": 1}, "ArgMax"),
        ("BatchNormalization", [X, *STATISTICS], 15, 13, {"training_mode": 1, "outputs": "y,m,v"}, "Sqrt"),
        (
            "BatchNormalization",
            [X, *[Weight(abs(floats(4, 6))) for _ in range(4)]],
            7,
            13,
            {"spatial": 0},
            "Mul",
        ),
        ("Clip", [X.astype("float64"), Weight(0.5)], 13, 11, {}, "Max"),
        ("GatherND", [X, Weight([[1], [-1]])], 13, 11, {"batch_dims": 1}, "Gather"),
        (
            "GroupNormalization",
            [X, weights(4), weights(4)],
            21,
            19,
            {"num_groups": 2},
            "InstanceNormalization",
        ),
        ("Hardmax", [X], 11, 13, {}, "Hardmax"),
        ("LogSoftmax", [X], 13, 11, {"axis": 1}, "LogSoftmax"),
        ("ReduceL1", [X], 18, 13, {"noop_with_empty_axes": 1}, "Abs"),
        ("ReduceMax", [X > 1, Weight([1])], 20, 13, {}, "ReduceMax"),
        ("ReduceMin", [X < 1, Weight([1])], 20, 13, {}, "ReduceMax"),
        ("Scatter", [X, PLACES, UPDATES], 9, 13, {"axis": 1}, "ScatterElements"),
        ("ScatterElements", [X, PLACES, UPDATES], 18, 16, {"axis": 2, "reduction": "max"}, "TopK"),
        ("Shape", [X], 15, 13, {"start": -2, "end": 9, "sizes": "unranked"}, "Slice"),
        ("Softmax", [X], 11, 13, {}, "Softmax"),
        ("Softmax", [X], 13, 11, {"axis": 0}, "Softmax"),
        ("Split", [floats(7)], 18, 11, {"num_outputs": 3, "outputs": "a,b,c"}, "Slice"),
    ],
)
def test_it_is_expanded_where_the_opset_cannot_say_it(op, inputs, own, other, options, wanted):
    found = at(op, inputs, own, other, **options)
    assert wanted in found
    assert found != [op]


def test_a_size_of_zero_stays_zero():
    model, feed = one_node("Reshape", [floats(3, 0), Weight([0, 5])], allowzero=1)
    assert run(expand_model(model, opset=13), feed)[0].shape == (0, 5)


@pytest.mark.parametrize("length", [0, 5])
def test_a_size_that_is_read_may_be_zero(length):
    x = floats(2, 3, length, 4)
    assert_expands(*one_node("Reshape", [x, np.array([6, length, 4])], allowzero=1), opset=13)
    assert_expands(*one_node("Flatten", [x], axis=2), opset=13, without=["Flatten"])


def test_an_identity_of_a_sequence_is_not_written_before_opset_14():
    x, y = (helper.make_tensor_sequence_value_info(name, TensorProto.FLOAT, None) for name in "xy")
    with pytest.raises(Declined, match="Identity"):
        expand_model(model_of([helper.make_node("Identity", ["x"], ["y"])], [x], [y], domains=()), opset=13)


def test_a_constant_row_keeps_its_epsilon():
    model, feed = one_node("MeanVarianceNormalization", [np.float32([7, 7])], opset=29, axes=[0])
    assert run(expand_model(model, opset=13), feed)[0].tolist() == [0, 0]


def test_a_scale_for_each_group_is_repeated_for_opset_21():
    scale, bias = floats(2), floats(2)
    model, feed = one_node("GroupNormalization", [X, scale, bias], opset=18, num_groups=2)
    moved, groups = expand_model(model, opset=21), X.reshape(2, 2, -1)
    normal = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 1e-5)
    assert "GroupNormalization" in steps(moved)
    assert_same(run(moved, feed), [(normal * scale[:, None] + bias[:, None]).reshape(X.shape)])


@pytest.mark.parametrize(
    ("op", "inputs", "options"),
    [
        ("Gemm", [X, floats(6, 3), floats(3)], {"alpha": 2.0}),
        ("Gemm", [X[0, 0], floats(6, 3)], {"transA": 1}),
        ("Gemm", [X[0], floats(6, 3), np.float32([np.inf])], {"beta": 0.0}),
        ("Mod", [X, floats(6)], {}),
        ("GatherND", [X, Weight(np.int32([[1, -1]]))], {}),
        ("ScatterND", [X, np.int32([[1], [-1]]), floats(2, 4, 6)], {"reduction": "mean"}),
        ("ScatterElements", [X, PLACES, UPDATES], {"reduction": "mean", "axis": 2}),
        ("ScatterND", [X, Weight(np.zeros((1, 0), "int64")), X[None] + 1], {"reduction": "add"}),
        ("MeanVarianceNormalization", [X], {"axes": [1], "epsilon": 0.5}),
        (
            "GroupedMatMul",
            [floats(9, 4), X, np.random.default_rng(0).integers(2, size=(9, 3)), floats(2, 6)],
            {},
        ),
        ("LogCumSumExp", [X * 50], {"axis": -1}),
    ],
)
@pytest.mark.parametrize("opset", [11, 19])
def test_what_only_the_newest_opset_can_say(op, inputs, options, opset):
    if onnx.defs.onnx_opset_version() < 29:
        pytest.skip("this release of onnx has no opset 29")
    model, feed = one_node(op, inputs, opset=29, **options)
    moved, wanted = expand_model(model, opset=opset), run_reference(model, feed)
    assert_valid(moved, feed, wanted)
    assert_same(run(moved, feed), wanted)


@pytest.mark.parametrize(
    ("op", "inputs", "own", "other", "options"),
    [
        ("Dropout", [X, None, Weight(True)], 13, 11, {}),
        ("BatchNormalization", [X, *STATISTICS], 9, 15, {"outputs": "y,a,b,c,d"}),
        ("Cast", [X], 24, 21, {"to": TensorProto.FLOAT8E4M3FNUZ}),
    ],
)
def test_it_is_declined_where_nothing_would_mean_the_same(op, inputs, own, other, options):
    with pytest.raises(Declined, match=op):
        expand_model(one_node(op, inputs, opset=own, **options)[0], opset=other)


def test_a_dropouts_mask_was_of_floats_before_opset_10():
    model, feed = one_node("Dropout", [X], "y,mask", opset=7)
    assert_same(run(expand_model(model, opset=13), feed), [X, np.ones_like(X)])


SPARSE = helper.make_sparse_tensor(
    numpy_helper.from_array(np.float32([5])), numpy_helper.from_array(np.array([1])), [3]
)


@pytest.mark.parametrize(
    ("attr", "wanted"),
    [
        ({"value_int": 3}, np.array(3)),
        ({"value_floats": [1.0, 2.0]}, np.float32([1, 2])),
        ({"value_strings": ["a", "b"]}, np.array(["a", "b"], object)),
        ({"sparse_value": SPARSE}, np.float32([0, 5, 0])),
    ],
)
def test_each_form_of_a_constant(attr, wanted):
    declared = value("y", wanted.dtype, wanted.shape)
    moved = expand_model(
        model_of([helper.make_node("Constant", [], ["y"], **attr)], [], [declared], domains=()), opset=11
    )
    onnx.checker.check_model(moved, full_check=True)
    (node,) = moved.graph.node
    # Opset 11 has the sparse form too, which onnx.reference cannot run.
    is_kept = "sparse_value" in attr and node.attribute[0].sparse_tensor == SPARSE
    assert is_kept or run_reference(moved, {})[0].tolist() == wanted.tolist()


def test_a_constant_of_a_later_dtype_is_declined():
    node = helper.make_node(
        "Constant", [], ["y"], value=helper.make_tensor("", TensorProto.BFLOAT16, [1], [2.0])
    )
    with pytest.raises(Declined, match="bfloat16"):
        expand_model(model_of([node], [], [onnx.ValueInfoProto(name="y")], domains=()), opset=11)
