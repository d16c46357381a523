"""Values and gradients computed by PyTorch, for single ops and for whole blocks."""

import json

import numpy as np
import pytest

import expanders
from expanders.expansion.dispatch import expansion_of
from expanders.expansion.options import Options
from expanders.expansion.targets import resolve
from expanders.ir.arrays import rounded
from expanders.vm import definitions

from ..support import DATA, assert_close, assert_meets_case, case_inputs, jsonl, names, numbers
from .support import CASES, SMALL, assert_verifies, each_target, graph_for, run

WITH_GRADIENTS = {name: case for name, case in CASES.items() if "gradients" in case}
BLOCKS = {block["id"]: block for block in jsonl(DATA / "blocks.jsonl")}
SMALL_PRIMITIVES = set(json.loads((DATA / "small-target.json").read_text())["primitives"])

each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def graph_unless_declined(case, target, backward=False):
    if target == "akg" and case.get("default_target_declines"):
        with pytest.raises(expanders.Declined):
            graph_for(case["request"], target, backward)
        return None
    graph = graph_for(case["request"], target, backward)
    assert target == "akg" or set(names(graph)) <= SMALL_PRIMITIVES
    return graph


def test_there_are_189_cases_and_8_blocks():
    assert (len(CASES), len(WITH_GRADIENTS), len(BLOCKS)) == (189, 40, 8)


@each_target
@each_case
def test_the_graph_gives_the_right_values(case, target):
    if graph := graph_unless_declined(case, target):
        assert_meets_case(case, *expanders.run(graph, case_inputs(case)))


@each_target
@pytest.mark.parametrize("case", WITH_GRADIENTS.values(), ids=WITH_GRADIENTS)
def test_the_backward_graph_gives_the_right_gradients(case, target):
    if graph := graph_unless_declined(case, target, backward=True):
        gradients = run(graph, *case["inputs"], *case["output_gradients"])
        assert len(gradients) == len(case["gradients"])
        for got, want in zip(gradients, case["gradients"]):
            assert_close(got, numbers(want, "float32"), "float32")


@each_case
def test_the_reply_is_the_same_from_the_cache(case):
    if graph := graph_unless_declined(case, "akg"):
        for _ in range(3):
            assert json.loads(expanders.get_op_expander(json.dumps(case["request"]))) == graph


@each_case
def test_the_definition_gives_the_right_values_and_the_graph_verifies(case):
    expansion = expansion_of(case["request"], Options(target=resolve(SMALL)))
    inputs = [array.reshape(tensor.shape) for array, tensor in zip(case_inputs(case), expansion.call.inputs)]
    outputs, writes = definitions.evaluate(expansion.call, inputs)
    outputs = [rounded(x, node.dtype) for x, node in zip(outputs, expansion.graph.outputs)]
    assert_meets_case(case, outputs, writes)
    assert_verifies(case["request"])


def assert_block_close(outputs, wanted):
    assert len(outputs) == len(wanted)
    for got, want in zip(outputs, wanted):
        bound = (2e-2 if got.dtype == np.float16 else 1e-4) * np.abs(want).max()
        np.testing.assert_allclose(got.astype(float).ravel(), want, rtol=0, atol=bound)


@pytest.mark.parametrize(
    ("name", "target"),
    # akg declines a ResNet's convolutions, which are NCHW.
    [
        pytest.param(name, target, id=f"{name}-{label}")
        for name in BLOCKS
        for label, target in (("akg", "akg"), ("small", SMALL))
        if not (name.startswith("resnet") and target == "akg")
    ],
)
def test_a_block_is_right_forward_and_backward(name, target):
    block = BLOCKS[name]
    graph = graph_for(block["graph"], target)
    assert target == "akg" or set(names(graph)) <= SMALL_PRIMITIVES
    assert_block_close(run(graph, *block["inputs"]), block["outputs"])
    if "gradients" in block:
        backward = graph_for(block["graph"], target, backward=True)
        assert_block_close(run(backward, *block["inputs"], *block["output_gradients"]), block["gradients"])
