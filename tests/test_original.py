"""Against what MindSpore and AKG really produced. These need ../shared."""

import json

import numpy as np
import pytest

import expanders
from expanders.expansion.dispatch import expansion_of
from expanders.verify import samples
from expanders.verify.equivalence import difference
from expanders.verify.expansions import verify
from expanders.vm import memory
from expanders.wire.loading import load

from .support import (
    CASES,
    ORIGINAL_REPLIES,
    SHARED,
    assert_close,
    assert_verifies,
    jsonl,
    names,
    needs_shared,
)

pytestmark = needs_shared

RIGHT = [row for row in ORIGINAL_REPLIES if row["verdict"] == "right"]
OVERFLOWING = ("GeLUGrad-7", "ReduceMean-10")
WRONG = [
    row for row in ORIGINAL_REPLIES if "declares shape" in row.get("why", "") or row["id"] in OVERFLOWING
]
CAPTURED = jsonl(SHARED / "original" / "captured.jsonl")


def by_id(rows):
    return pytest.mark.parametrize("row", rows, ids=[row["id"] for row in rows])


@by_id(RIGHT)
def test_a_right_graph_of_the_original_is_equivalent_to_ours(row):
    call, ours, _ = expansion_of(CASES[row["id"]]["request"])
    found = difference(load(row["reply"]), load(ours.dump()), call, 0, memory.DEFAULT_LIMIT)
    # The original's Gather has the right values, but declares x with the result's size on the axis.
    misdeclared = {
        "Gather-0": "input 0 is f32[2,6,4] and f32[2,5,4]",
        "Gather-1": "input 0 is i32[3,6,2] and i32[3,5,2]",
    }
    if row["id"].startswith("SoftmaxCrossEntropyWithLogits"):
        # The original adds 1e-6 to each probability, so its loss never passes -log(1e-6).
        assert " is 13.81" in found and found.endswith("on wide inputs")
        return
    assert found == misdeclared.get(row["id"])


@by_id(WRONG)
def test_verify_fails_a_wrong_shape_or_a_float16_overflow(row):
    verdict = verify("", expansion_of(CASES[row["id"]]["request"]), row["reply"])
    assert verdict.status == 1
    assert ("MISMATCH" if row["id"] in OVERFLOWING else "interface") in "".join(verdict.details)


@by_id(RIGHT)
def test_no_op_needs_more_reductions_than_the_original(row):
    used = names(expanders.expand(CASES[row["id"]]["request"]).dump())
    assert sum(name.startswith(("Reduce", "Arg")) for name in used) <= row["reductions"]


@pytest.mark.parametrize("row", CAPTURED, ids=[row["request"]["name"] for row in CAPTURED])
def test_what_mindspore_really_sent(row):
    name = row["request"]["name"]
    if name not in ("MatMul", "BatchMatMul", "Conv2D", "CAbs"):
        assert_verifies(row["request"])
        return
    assert not row["original_expands"]
    reasons = {"Conv2D": "other than NHWC", "CAbs": "must be of float type, got complex64"}
    with pytest.raises(expanders.ExpanderError, match=reasons.get(name, "inner dimension of 1")):
        expanders.expand(row["request"])


@pytest.mark.parametrize("path", sorted(SHARED.glob("public-graphs/*.json")), ids=lambda path: path.name[:3])
def test_a_public_graph_runs_and_agrees_with_akg(path):
    text = path.read_text()
    document = json.loads(text)
    recorded = path.with_suffix(".outputs.npz")
    if recorded.exists():
        given = np.load(path.with_suffix(".inputs.npz"))
        inputs = [given[f"arr_{position}"] for position in range(len(given.files))]
    else:
        inputs = samples.for_graph(load(document), "positive", 0)
    outputs = expanders.run(document, inputs).outputs
    assert [(list(x.shape), x.dtype.name) for x in outputs] == [
        (tensor["shape"], tensor["data_type"]) for tensor in document["output_desc"]
    ]
    if recorded.exists():
        for position, got in enumerate(outputs):
            want = np.load(recorded)[f"arr_{position}"].astype(np.float64)
            assert_close(got, want, "float32", 2e-2 if "float16" in text else 1e-3)
