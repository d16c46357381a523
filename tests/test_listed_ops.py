"""A fused op that the target lists is used inside other ops, forward and under grad."""

import json

import numpy as np
import pytest

import expanders
from expanders.expansion import targets
from expanders.expansion.dispatch import expansion_of
from expanders.expansion.options import Options

from .support import DATA, assert_close, names, numpy_dtype, request

SMALL = json.loads((DATA / "small-target.json").read_text())["primitives"]
ATTENTION = "ScaledDotProductAttention f32[1,2,3,4] f32[1,2,5,4] f32[1,2,5,4]"


def expanded(text, listed, backward=False):
    target = targets.resolve({"primitives": listed})
    return expansion_of(request(text), Options(target=target, backward=backward)).graph.dump()


def assert_same_values(graph, plain):
    random = np.random.default_rng(0)
    inputs = [
        np.maximum(random.normal(size=x["shape"]), 0 if x["data_type"] == "bool" else -np.inf).astype(
            numpy_dtype(x["data_type"])
        )
        for (x,) in plain["input_desc"]
    ]
    results = zip(expanders.run(graph, inputs).outputs, expanders.run(plain, inputs).outputs)
    for (got, want), described in zip(results, plain["output_desc"]):
        assert_close(got, want.astype(np.float64), described["data_type"])


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        (ATTENTION, ["BatchMatMul", "Mul", "Softmax", "BatchMatMul"]),
        ("Swiglu f32[2,8]", ["StridedSlice", "StridedSlice", "SiLU", "Mul"]),
        ("GLU f32[2,8]", ["StridedSlice", "StridedSlice", "Sigmoid", "Mul"]),
        ("AddRmsNorm f32[2,8] f32[2,8] f32[8] epsilon=0.5", ["Add", "RmsNorm"]),
        ("LogSigmoid f32[4]", ["Neg", "Softplus", "Neg"]),
        ("HSwish f32[4]", ["Maximum", "HSigmoid", "Mul"]),
        ("GeLU f32[4]", ["GeluExt"]),
        (
            "RmsNorm f32[2,8] f32[8]",
            ["Mul", "ReduceMean", "Greater", "Select", "RealDiv", "Add", "Rsqrt", "Mul", "Mul"],
        ),
        ("SoftmaxGradExt f32[2,4] f32[2,4] f32[1] axis=0", ["SoftmaxBackward", "Mul"]),
    ],
)
def test_an_op_is_made_of_the_listed_ops(text, steps):
    graph = expanded(text, steps)
    assert names(graph) == steps
    assert_same_values(graph, expanded(text, SMALL))


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        ("Softmax f32[2,4] axis=0", ["Softmax", "SoftmaxBackward"]),
        ("LogSoftmax f32[2,4]", ["LogSoftmax", "LogSoftmaxGrad"]),
        ("SiLU f32[4]", ["SiLUGrad"]),
        ("FastGeLU f32[4]", ["FastGeLUGrad"]),
        ("GeLU f32[4]", ["GeLU", "GeLUGrad"]),
        ("GeluExt f32[4]", ["GeluGradExt"]),
        ("Softplus f32[4]", ["SoftplusGrad"]),
        ("ReLU f32[4]", ["ReLU", "ReluGrad"]),
    ],
)
def test_a_gradient_is_made_of_the_listed_ops(text, steps):
    graph = expanded(text, steps, backward=True)
    assert names(graph) == steps
    assert_same_values(graph, expanded(text, SMALL, backward=True))


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize(
    ("text", "forward_ops", "gradient_ops"),
    [
        (f"{ATTENTION} bool[3,5] is_causal=true", ["Softmax"], ["SoftmaxBackward"]),
        (ATTENTION.replace("f32", "f16"), ["Softmax"], []),
        ("AddRmsNorm f16[2,8] f16[2,8] f16[8]", ["RmsNorm"], ["RmsNormGrad"]),
        ("LayerNorm f32[2,8] f32[8] f32[8] epsilon=0.5", ["LayerNorm"], ["LayerNormGrad"]),
        ("SoftmaxCrossEntropyWithLogits f32[2,4] f32[2,4]", ["Softmax", "LogSoftmax"], ["LogSoftmaxGrad"]),
    ],
)
def test_listed_ops_stand_among_primitives(text, forward_ops, gradient_ops, backward):
    graph = expanded(text, [*SMALL, *forward_ops, *gradient_ops], backward)
    assert set(names(graph)) >= {*forward_ops, *gradient_ops * backward}
    assert_same_values(graph, expanded(text, SMALL, backward))


def test_a_query_that_sees_no_key_gives_0_through_a_listed_softmax():
    text, listed = "ScaledDotProductAttention f32[1,1,2,1] f32[1,1,2,1] f32[1,1,2,1] bool[2,2]", ["Softmax"]
    ones, mask = np.ones((1, 1, 2, 1)), [[False, False], [True, False]]
    (y,) = expanders.run(expanded(text, SMALL + listed), [ones, ones, 3 * ones, mask]).outputs
    assert y.ravel().tolist() == [0, 3]
    backward = expanded(text, SMALL + listed, backward=True)
    gradients = expanders.run(backward, [ones, ones, 3 * ones, mask, ones]).outputs
    assert [each.ravel().tolist() for each in gradients] == [[0, 0], [0, 0], [1, 0]]


def test_a_slice_stands_for_a_strided_slice_of_stride_1():
    graph = expanded("Swiglu f32[2,8]", ["Slice", "SiLU", "Mul"])
    assert names(graph) == ["Slice", "Slice", "SiLU", "Mul"]
    assert_same_values(graph, expanded("Swiglu f32[2,8]", SMALL))
    with pytest.raises(expanders.Declined, match="StridedSlice"):
        expanded("MaxPool2D f32[1,1,4,4] kernel_size=2", ["Slice", "Maximum"])


def test_a_listed_op_outside_its_limits_gives_way_to_its_body():
    text = "AddRmsNorm f32[2,8] f32[2,8] f32[8]"
    graph = expanded(text, [*SMALL, {"name": "RmsNorm", "dtypes": ["float16"]}])
    assert graph == expanded(text, SMALL)
