"""Every node test of ONNX, on a small target and at an old opset."""

import json

import numpy as np
import onnx
import pytest

from expanders import Declined
from expanders.onnx import expand_model
from tests.support import DATA

from .models import op_types, run, run_reference
from .node_tests import cases

SMALL = DATA / "small-onnx-target.json"
WAYS = {"small target": {"target": SMALL}, "opset 13": {"opset": 13}}
# Each with a part of the reason that is given.
DECLINED = dict.fromkeys(("test_not_2d", "test_not_3d", "test_not_4d"), "opset 1 is older than 7")
# onnx.reference lacks the older versions of these, or runs them as the newest. So onnxruntime is the judge.
NOT_IN_THE_REFERENCE = {"AveragePool", "BatchNormalization", "DequantizeLinear", "RoiAlign"}


def assert_close(got, wanted):
    assert len(got) == len(wanted)
    for ours, theirs in zip(map(np.asarray, got), wanted):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        if theirs.dtype.kind in "biu":
            np.testing.assert_array_equal(ours, theirs)
            continue
        # As ONNX's own test runner does: the expected values were rounded to bfloat16 at every step.
        bound = 2**-6 if theirs.dtype.name == "bfloat16" else 1e-3
        np.testing.assert_allclose(ours.astype("float64"), theirs.astype("float64"), rtol=bound, atol=1e-5)


def fault(model, feed, wanted, options):
    """None where the expansion is legal and right."""
    try:
        expanded = expand_model(model, **options)
        onnx.checker.check_model(expanded, full_check=True)
        imports = [(each.domain, each.version) for each in expanded.opset_import]
        assert imports == [("", options.get("opset", 13))]
        if "target" in options:
            assert op_types(expanded) <= {"Constant", *json.loads(SMALL.read_text())["ops"]}
        judge = run if op_types(expanded) & NOT_IN_THE_REFERENCE else run_reference
        assert_close(judge(expanded, feed), wanted)
    except Exception as error:
        return error
    return None


@pytest.fixture(scope="module")
def node_tests():
    return list(cases())


@pytest.mark.sweep
@pytest.mark.parametrize("way", WAYS)
def test_each_is_right_or_is_known_to_be_declined(way, node_tests):
    assert len(node_tests) > 1000
    faults = {name: fault(model, feed, wanted, WAYS[way]) for name, _, model, feed, wanted in node_tests}
    for name, reason in DECLINED.items():
        error = faults.pop(name)
        assert isinstance(error, Declined)
        assert reason in str(error)
    assert {name: repr(error)[:300] for name, error in faults.items() if error} == {}
