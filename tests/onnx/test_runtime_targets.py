"""The targets that name a runtime, and the script that writes them. No such runtime is needed here."""

import json
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import onnx
import pytest

from benchmarks import runtime_target
from benchmarks.runtimes.child import Runtime
from benchmarks.runtimes.probes import Probe
from expanders.expansion.targets import runtimes
from expanders.onnx import expand_model
from expanders.support.errors import InvalidSetting

from ..support import DATA, gkernel, needs_shared
from . import whole_models
from .models import Weight, assert_expands, floats, integers, one_node, op_types, run, weights

RUNTIMES = ["opencv", "openvino", "tract"]
SMALL = json.loads((DATA / "small-onnx-target.json").read_text())["ops"]


def file_of(runtime):
    return json.loads(Path(runtimes()[runtime]).read_text())


def listed(runtime):
    return {each if isinstance(each, str) else each["name"] for each in file_of(runtime)["ops"]} | {
        "Constant"
    }


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_target_records_its_runtime_and_prints_as_it_is_stored(runtime):
    stored, printed = file_of(runtime), json.loads(gkernel("targets", runtime).stdout)
    assert stored["runtime"] == runtime and stored["version"][0].isdigit()
    assert printed["opset"] == stored["opset"]
    assert [each for each in printed["ops"] if each != "Constant"] == stored["ops"]


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_private_op_comes_out_in_ops_that_the_runtime_has(runtime):
    inputs = [floats(2, 3, 8), floats(2, 3, 8), weights(8), weights(8)]
    model, feed = one_node("com.microsoft.SkipLayerNormalization", inputs, sizes="known")
    assert op_types(assert_expands(model, feed, runtime)) <= listed(runtime)


def test_tract_gets_plain_floats_for_blocked_weights():
    inputs = [floats(2, 32), Weight(integers(256, 4, 2, 8, dtype="uint8")), weights(4, 2)]
    model, feed = one_node(
        "com.microsoft.MatMulNBits", inputs, sizes="known", K=32, N=4, bits=4, block_size=16
    )
    assert "DequantizeLinear" not in op_types(assert_expands(model, feed, "tract"))


@needs_shared
@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("name", ["standard/vit-23", "language/llama-int4"])
def test_a_whole_model_is_legal_and_right(runtime, name, tmp_path):
    folder = whole_models.MODELS / name
    feed, wanted = whole_models.samples(folder)[0]
    path = whole_models.expanded(folder, tmp_path / "m.onnx", "--target", runtime, *whole_models.fixing(feed))
    assert op_types(onnx.load(path, load_external_data=False)) <= listed(runtime)
    whole_models.assert_right(whole_models.in_a_session(path, feed, optimizes=False), wanted)


def pads(*widths):
    return Weight(np.array(widths, "int64"))


def target_with(op, **limits):
    return {"opset": 18, "ops": [*[each for each in SMALL if each != op], {"name": op, **limits}]}


X = floats(2, 3)
STATISTICS = [floats(3), floats(3), floats(3), abs(floats(3))]


@pytest.mark.parametrize("opset", [13, 18])
@pytest.mark.parametrize(
    ("op", "never", "kept", "left_out"),
    [
        ("Pad", {"pads": ["negative"]}, ([X, pads(0, 1, 0, 1)], {}), ([X, pads(0, -1, 0, 0)], {})),
        (
            "Pad",
            {"mode": ["edge"]},
            ([X, pads(0, 1, 0, 1)], {"mode": "reflect"}),
            ([X, pads(0, 1, 0, 1)], {"mode": "edge"}),
        ),
        (
            "BatchNormalization",
            {"B": ["variable"]},
            ([X, *map(Weight, STATISTICS)], {}),
            ([X, *STATISTICS], {}),
        ),
        ("Gemm", {"C": ["given"]}, ([X, floats(3, 2)], {}), ([X, floats(3, 2), floats(2)], {})),
        ("ReduceMax", {"data": ["empty"]}, ([X], {}), ([floats(2, 0)], {})),
        ("Relu", {"X": ["float16"]}, ([X], {}), ([X.astype("float16")], {})),
        ("Relu", {"X": ["scalar", "vector"]}, ([X], {}), ([floats(3)], {})),
    ],
)
def test_never_leaves_out_one_form_of_an_op(op, never, kept, left_out, opset):
    for (inputs, attrs), stays in ((kept, True), (left_out, False)):
        model, feed = one_node(op, inputs, opset=opset, sizes="known", **attrs)
        assert (op in op_types(assert_expands(model, feed, target_with(op, never=never)))) == stays


@pytest.mark.parametrize(
    ("never", "words"),
    [
        ({"widths": ["negative"]}, "no attr, input or output 'widths'"),
        ({"pads": ["negativ"]}, "cannot be 'negativ'"),
        ({"mode": [1]}, "not a value that Pad's mode can have"),
        ({"pads": "negative"}, "never.pads"),
    ],
)
def test_a_mistyped_never_is_refused(never, words):
    with pytest.raises(InvalidSetting, match=words):
        expand_model(one_node("Relu", [X])[0], target_with("Pad", never=never))


def test_a_where_of_floats_need_not_list_its_condition_even_inside_another_op():
    model, feed = one_node("Elu", [X], sizes="known")
    assert "Where" in op_types(assert_expands(model, feed, target_with("Where", dtypes=["float32"])))


@pytest.mark.parametrize(
    ("op", "sizes"), [("ReduceSum", "named"), ("ReduceSum", "known"), ("ReduceMax", "known")]
)
def test_openvino_reduces_integers_exactly_without_its_reductions(op, sizes):
    x = integers(9, 3, 5, 2, dtype="int64") - 2**25
    model, feed = one_node(op, [x, Weight(np.array([0, 1]))], opset=18, sizes=sizes)
    expanded = expand_model(model, "openvino")
    assert not op_types(expanded) & {"ReduceSum", "ReduceMax", "ReduceMin"}
    wanted = (np.sum if op == "ReduceSum" else np.max)(x, (0, 1), keepdims=True)
    np.testing.assert_array_equal(run(expanded, feed)[0], wanted, strict=True)


FAULTY = """
import os, time
import onnx, onnxruntime

VERSION = "1.2"


def run(path, feed):
    (node,) = onnx.load(path).graph.node
    attrs = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    if node.op_type == "Abs" and feed["x0"].dtype == "int32":
        os.abort()
    if node.op_type == "Neg":
        time.sleep(60)
    if attrs.get("transA"):
        raise ValueError("no transA")
    (y,) = onnxruntime.InferenceSession(path).run(None, feed)
    return [y * 1.001 if node.op_type == "Exp" else y]
"""


@pytest.mark.sweep
def test_the_script_lists_no_form_that_crashes_hangs_is_refused_or_is_wrong(tmp_path):
    forms = [
        ("Abs", [integers(9, 3)], {}),
        *[(op, [X], {}) for op in ("Abs", "Neg", "Exp")],
        *[("Gemm", [floats(3, 3), floats(3, 3)], {"transA": each}) for each in (0, 1)],
    ]
    made = [one_node(op, inputs, sizes="known", **attrs) for op, inputs, attrs in forms]
    probes = [Probe("", model, feed, run(model, feed)) for model, feed in made]
    (tmp_path / "faulty.py").write_text(FAULTY)
    with closing(Runtime(tmp_path / "faulty.py", sys.executable, 10)) as runtime:
        written = json.loads(
            runtime_target.target_file(runtime, runtime_target.trials_at(runtime, probes, 17), 17)
        )
    assert (written["runtime"], written["version"], written["opset"]) == ("faulty", "1.2", 17)
    assert written["ops"] == [
        {"name": "Abs", "dtypes": ["float32"]},
        {"name": "Gemm", "dtypes": ["float32"], "only": {"transA": 0}},
    ]
