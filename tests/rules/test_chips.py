"""PyTorch's values on three back ends with limits."""

import json

import numpy as np
import pytest

import expanders
from expanders import Declined

from ..support import DATA, assert_meets_case, case_inputs, described, jsonl, numbers
from .legal import assert_legal
from .sweeping import CHIPS
from .test_reduced_targets import EVERY_CASE

FILES = {name: json.loads((DATA / "chips" / f"{name}.json").read_text()) for name in CHIPS}
BLOCKS = {block["id"]: block for block in jsonl(DATA / "blocks.jsonl")}


def fits(document, file):
    return all(
        tensor["data_type"] in file.get("dtypes", [tensor["data_type"]])
        and len(tensor["shape"]) <= file.get("max_rank", 99)
        for key in ("input_desc", "output_desc")
        for tensor in described(document, key)
    )


@pytest.mark.parametrize(
    ("chip", "share", "tolerance"), [("strict", 0.95, None), ("explicit", 0.95, None), ("half", 0.8, 2e-2)]
)
def test_a_case_that_fits_is_legal_and_right_or_declined(chip, share, tolerance):
    cases, declined = [each for each in EVERY_CASE.values() if fits(each["request"], FILES[chip])], []
    for case in cases:
        try:
            graph = expanders.expand(case["request"], target=CHIPS[chip]).dump()
        except Declined:
            declined.append(case["id"])
            continue
        assert_legal(graph, FILES[chip])
        # No chip has Assign, so the written values follow the outputs.
        outputs, count = expanders.run(graph, case_inputs(case)).outputs, len(case["outputs"])
        written = sorted(map(int, case.get("writes", {})))
        assert len(outputs) == count + len(written)
        assert_meets_case(case, outputs[:count], dict(zip(written, outputs[count:])), tolerance)
    assert len(declined) <= (1 - share) * len(cases), declined


@pytest.mark.parametrize("chip", ["strict", "explicit"])
@pytest.mark.parametrize(
    "name", [name for name in BLOCKS if "float16" not in json.dumps(BLOCKS[name]["graph"])]
)
def test_a_float32_block_is_right(name, chip):
    block = BLOCKS[name]
    graph = expanders.expand(block["graph"], target=CHIPS[chip]).dump()
    assert_legal(graph, FILES[chip])
    outputs = expanders.run(graph, case_inputs({**block, "request": block["graph"]})).outputs
    for got, values in zip(outputs, block["outputs"]):
        want = numbers(values, "float32")
        np.testing.assert_allclose(got.ravel(), want, rtol=0, atol=1e-4 * abs(want).max())
