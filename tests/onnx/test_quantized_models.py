"""Whole models from onnxruntime's quantizers, and ONNX's own tests of the integer ops."""

import numpy as np
import onnx
import pytest

from expanders.onnx import expand_model
from tests.onnx import node_tests, whole_models
from tests.onnx.models import MICROSOFT, Weight, assert_same, one_node, op_types, run_reference
from tests.onnx.test_quantized import SMALL, STANDARD, built
from tests.support import DATA, gkernel, needs_shared

NAMES = ["bert-17-dynamic-session", "lstm-17-dynamic", "resnet-17-qdq-session"]
NAMES += ["vit-17-bnb4", "vit-17-qdq16", "vit-17-qoperator"]


def assert_right(got, wanted):
    whole_models.assert_right(got, wanted, 5e-2, 5e-3)


@needs_shared
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("options", [[], pytest.param(["--opset=13"], marks=pytest.mark.sweep)], ids=str)
def test_it_is_right_with_its_sizes_free(name, options, tmp_path):
    folder = whole_models.MODELS / "quantized" / name
    path = whole_models.expanded(folder, tmp_path / "m.onnx", *options)
    assert not any(node.domain for node in onnx.load(path).graph.node)
    for feed, wanted in whole_models.samples(folder):
        assert_right(whole_models.in_a_session(path, feed), wanted)


@needs_shared
@pytest.mark.sweep
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("target", "output", "run"),
    [
        ("small-onnx-target.json", "m.onnx", whole_models.in_a_session),
        ("small-target.json", "m.json", whole_models.in_the_interpreter),
    ],
    ids=["onnx", "primitives"],
)
def test_it_is_right_on_a_small_target(name, target, output, run, tmp_path):
    folder = whole_models.MODELS / "quantized" / name
    feed, wanted = whole_models.samples(folder)[0]
    options = "--target", DATA / target, *whole_models.fixing(feed)
    assert_right(run(whole_models.expanded(folder, tmp_path / output, *options), feed), wanted)


@pytest.mark.sweep
def test_node_tests_of_onnx():
    cases = [each for each in node_tests.cases() if each[1] in STANDARD]
    assert {each[1] for each in cases} == set(STANDARD)
    for name, _, model, feed, wanted in cases:
        for options in ({"target": SMALL}, {"opset": 13, "without": STANDARD}):
            expanded = expand_model(model, **options)
            onnx.checker.check_model(expanded, full_check=True)
            assert not op_types(expanded) & set(STANDARD), name
            assert_same(run_reference(expanded, feed), wanted, 1e-6)


def test_verify_is_not_misled_by_a_kernel_whose_sums_saturate(tmp_path):
    inputs = [np.ones((3, 8), "float32"), Weight(np.full((8, 4), 127, "int8")), Weight(np.float32(0.01))]
    onnx.save(one_node(f"{MICROSOFT}.DynamicQuantizeMatMul", inputs, sizes="known")[0], tmp_path / "m.onnx")
    done = gkernel("verify", tmp_path / "m.onnx", "--without", "MatMulInteger")
    assert done.returncode == 0, done.stdout


def test_verify_allows_for_the_rounded_state_of_a_quantized_lstm(tmp_path):
    model, feed, _ = built("ms.DynamicQuantizeLSTM-int8-bidirectional")
    onnx.save(model, tmp_path / "m.onnx")
    np.savez(tmp_path / "inputs.npz", **feed)
    done = gkernel("verify", tmp_path / "m.onnx", "--inputs", tmp_path / "inputs.npz")
    assert done.returncode == 0, done.stdout
