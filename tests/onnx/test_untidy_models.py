"""Small models of kinds that people really have, each right in a session with default settings."""

import numpy as np
import onnx
import pytest
from onnx import parser

from tests.support import DATA, gkernel, jsonl

from .whole_models import in_a_session


def array(tensor):
    return (
        np.array([float(each) for each in tensor["values"]]).astype(tensor["dtype"]).reshape(tensor["shape"])
    )


@pytest.mark.parametrize("case", jsonl(DATA / "onnx-cases.jsonl"), ids=lambda case: case["id"])
def test_it_is_right_or_declined(workdir, case):
    onnx.save(parser.parse_model(case["model"]), "m.onnx")
    done = gkernel("expand", "m.onnx", "-o", "out.onnx", *case["options"])
    if case["may_decline"] and done.returncode == 3:
        assert [each.name for each in workdir.iterdir()] == ["m.onnx"]
        return
    assert done.returncode == 0, done.stderr
    onnx.checker.check_model("out.onnx", full_check=True)
    results = in_a_session("out.onnx", {name: array(each) for name, each in case["inputs"].items()})
    assert len(results) == len(case["outputs"])
    for got, wanted in zip(results.values(), map(array, case["outputs"])):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-3 * abs(wanted).max())
