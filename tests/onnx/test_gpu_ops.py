"""onnxruntime's ops that have no CPU kernel, against PyTorch."""

import json

import numpy as np
import pytest
from onnx import helper

from expanders.onnx import expand_model
from tests.onnx.models import MICROSOFT, Weight, assert_same, assert_valid, model_of, one_node, run, value
from tests.support import DATA

STORED = dict(np.load(DATA / "gpu-ops.npz"))
CASES = json.loads(STORED["cases"].item())
SMALL = DATA / "small-onnx-target.json"


def arrays(name, role):
    return [STORED[f"{name}/{role}{at}"] for at in range(CASES[name][f"{role}s"])]


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(
    ("opset", "sizes", "target"), [(11, "named", "onnx"), (21, "named", "onnx"), (18, "known", SMALL)]
)
def test_matches_pytorch(name, opset, sizes, target):
    op, inputs, wanted = name.split("-")[0], arrays(name, "input"), arrays(name, "output")
    if op == "RelativePositionBias":
        inputs = [Weight(each) if target == SMALL or each.ndim else each for each in inputs]
    outputs = ",".join("yz"[: len(wanted)])
    model, feed = one_node(f"{MICROSOFT}.{op}", inputs, outputs, opset, sizes, **CASES[name]["attrs"])
    expanded = expand_model(model, target)
    assert_valid(expanded, feed, wanted)
    assert_same(run(expanded, feed), wanted)


def test_a_position_bias_follows_the_length_of_an_input():
    name = "RelativePositionBias-decoder"
    nodes = [
        helper.make_node("Size", ["x"], ["n"]),
        helper.make_node(name.split("-")[0], ["t", "n", "n"], ["y"], domain=MICROSOFT, max_distance=20),
    ]
    model = model_of(nodes, [value("x", shape=["n"])], [value("y")], {"t": arrays(name, "input")[0]})
    (wanted,) = arrays(name, "output")
    assert_same(run(expand_model(model), {"x": np.zeros(9, "float32")}), [wanted[..., :9, :9]])
