"""Standard ops at the ends of their dtypes' ranges, and on the smallest shapes."""

import json

import numpy as np
import pytest

from expanders.onnx import expand_model
from tests.support import DATA

from .models import Weight, assert_expands, assert_same, floats, one_node, run, run_reference


@pytest.mark.parametrize(
    ("op", "inputs", "options"),
    [
        ("Pow", [np.float32([-2, -1, -1]), np.array([3, 2**24 + 1, 2**24 + 2])], {}),
        ("Clip", [np.float32([np.inf, -np.inf, np.nan]), Weight(np.float32(0))], {}),
        ("ReduceMean", [np.int32([[-7, 2], [2**31 - 1, 2**31 - 1]])], {"axes": [1]}),
        ("ReduceMax", [floats(2, 0)], {"axes": [1]}),
        ("ReduceLogSumExp", [floats(2, 0)], {"axes": [1]}),
        ("BatchNormalization", [floats(5), *[Weight(abs(floats(1))) for _ in range(4)]], {}),
    ],
)
def test_at_the_edges(op, inputs, options):
    assert_expands(*one_node(op, inputs, sizes="known", **options), without=[op])


def halves(scale, *shape):
    return (floats(*shape) * scale).astype("float16")


@pytest.mark.parametrize(
    ("op", "inputs", "options"),
    [
        ("ReduceL2", [halves(200, 2, 300), Weight([1])], {}),
        ("ReduceSumSquare", [halves(1e-4, 2, 30_000), Weight([1])], {"keepdims": 0}),
        ("LpNormalization", [halves(300, 2, 900)], {}),
        ("LpNormalization", [halves(300, 2, 900)], {"p": 1}),
        ("MeanVarianceNormalization", [halves(500, 2, 3, 8, 8)], {}),
        ("LogSoftmax", [halves(0, 1, 70_000)], {}),
        ("GroupNormalization", [halves(400, 2, 4, 90), halves(1, 4), halves(1, 4)], {"num_groups": 2}),
    ],
)
def test_nothing_overflows_on_a_target_without_float32(op, inputs, options):
    model, feed = one_node(op, inputs, opset=21, sizes="known", **options)
    target = json.loads((DATA / "small-onnx-target.json").read_text())
    expanded = expand_model(model, {**target, "dtypes": ["float16", "int64", "bool"]})
    assert_same(run_reference(expanded, feed), run(model, feed), 2e-2)
