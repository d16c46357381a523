"""What the tests share: requests in shorthand, the command, and the conformance cases."""

import json
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import expanders
from expanders.expansion.dispatch import expansion_of
from expanders.expansion.options import Options
from expanders.ops import AnyTensor
from expanders.verify.expansions import verify
from expanders.wire import shorthand

from .commands import BIN, GKERNEL, gkernel  # noqa: F401

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
DATA = ROOT / "tests" / "data"
PLUGIN = str(ROOT / "examples" / "plugin.py")

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is not beside this checkout")

RECORD = re.compile(
    r"\[(DEBUG|INFO|WARNING|ERROR)\] ME\(\d+:\d+,[\w-]+\):\d{4}-\d\d-\d\d-\d\d:\d\d:\d\d\.\d{3}\.\d{3} "
    r"\[expanders/[\w/]+\.py:\d+\] (.*)"
)


def jsonl(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


CASES = {case["id"]: case for path in sorted(DATA.glob("conformance/*.jsonl")) for case in jsonl(path)}
ORIGINAL_REPLIES = jsonl(SHARED / "original" / "replies.jsonl")


def request(text, results="", flat=False, process="cuda"):
    """`request("Softmax f32[4,8] axis=0")`, as `gkernel request` takes it."""
    name, *words = text.split()
    inputs = [shorthand.tensor(word) for word in words if "=" not in word]
    pairs = [word.split("=") for word in words if "=" in word]
    attrs = {key: shorthand.attr_value(value) for key, value in pairs}
    return shorthand.request(name, process, inputs, attrs, list(map(shorthand.tensor, results.split())), flat)


def graph_of(text, **options):
    return expanders.expand(request(text, **options)).dump()


def names(graph):
    return [op["name"] for op in graph["op_desc"]]


def outputs_of(text, *inputs, **options):
    return expanders.run(graph_of(text, **options), inputs).outputs


def assert_verifies(document, precision=None, seed=0):
    verdict = verify("request", expansion_of(document, Options(precision)), seed=seed)
    assert verdict.status == 0, "\n".join(verdict.details)


def save(path, document):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document))
    return path


def messages(log, level="ERROR"):
    return [match[2] for match in map(RECORD.fullmatch, log.splitlines()) if match and match[1] == level]


def numpy_dtype(name):
    return np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)


def numbers(values, dtype):
    array = np.array([float(value) for value in values])
    return array.view(np.complex128) if dtype.startswith("complex") else array


def described(document, key):
    info = document.get("expand_info", document)
    return [each for item in info[key] for each in (item if isinstance(item, list) else [item])]


def case_inputs(case):
    return [
        numbers(values, tensor["data_type"])
        .astype(numpy_dtype(tensor["data_type"]))
        .reshape(tensor["shape"] or 1)
        for values, tensor in zip(case["inputs"], described(case["request"], "input_desc"))
    ]


TOLERANCES = {
    **{"float64": 1e-10, "float32": 2e-5, "float16": 2e-3, "bfloat16": 1.6e-2},
    **{"complex128": 1e-10, "complex64": 2e-5},
}


def assert_close(got, want, dtype, t=None):
    """|got - want| <= t |want| + t min(1, largest finite |want|); NaN and infinities must match."""
    t = TOLERANCES.get(dtype, 0) if t is None else t
    want = np.asarray(want).ravel()
    got = np.asarray(got).ravel().astype(np.complex128 if dtype.startswith("complex") else np.float64)
    largest = np.abs(want[np.isfinite(want)]).max(initial=0)
    np.testing.assert_allclose(got, want, rtol=t, atol=t * min(1, largest), equal_nan=True)


def assert_meets_case(case, outputs, writes, t=None):
    assert len(outputs) == len(case["outputs"])
    for got, want, tensor in zip(outputs, case["outputs"], described(case["request"], "output_desc")):
        if want is not None:
            assert_close(got, numbers(want, tensor["data_type"]), tensor["data_type"], t)
    inputs = described(case["request"], "input_desc")
    assert sorted(writes) == sorted(map(int, case.get("writes", {})))
    for position, want in case.get("writes", {}).items():
        dtype = inputs[int(position)]["data_type"]
        assert_close(writes[int(position)], numbers(want, dtype), dtype, t)


class Applying(expanders.Cell):
    """Any function of tensors as an op, outside the catalogue."""

    def __init__(self, function):
        super().__init__("Applying")
        self.function = function

    def construct(self, *tensors: AnyTensor):
        return self.function(*tensors)


def to_blocks(logical):
    """A matrix, or a stack of them, as FRACTAL_NZ stores it."""
    *batch, height, width = logical.shape
    return np.moveaxis(logical.reshape(*batch, height // 16, 16, width // 16, 16), -2, -4)
