"""`gkernel ops --target`, and whether its advice is true."""

import json
import re

import pytest

import expanders
from expanders import Declined
from expanders.expansion import catalogue
from expanders.expansion.examples import requests_of

from ..composites import composite
from ..support import DATA, gkernel, save

FEW = [
    "Add",
    "Mul",
    "Neg",
    "Exp",
    "Reciprocal",
    "Less",
    "Select",
    "Cast",
    "Reshape",
    "BroadcastTo",
    "ReduceSum",
]


def comes_out(name, primitives):
    try:
        for request in requests_of(catalogue.find(name.lower())):
            expanders.expand(request, target={"primitives": primitives})
    except Declined:
        return False
    return True


@pytest.mark.sweep
def test_every_piece_of_advice_is_true_and_the_best_one_is_counted(tmp_path):
    report = json.loads(
        gkernel("ops", "--json", "--target", save(tmp_path / "t.json", {"primitives": FEW})).stdout
    )
    blocked = {op["name"]: op for op in report["ops"] if not op["comes_out"]}
    assert {"Softmax", "LayerNorm"} <= set(blocked) and "SiLU" not in blocked
    for name, op in blocked.items():
        assert op["reason"] and op["remedies"], name
        for added in (op["remedies"][0], op["remedies"][-1])[: len(op["remedies"])]:
            assert comes_out(name, FEW + added), (name, added)
    best = report["unlocks"][0]
    assert best["ops"] == sum(comes_out(name, [*FEW, best["primitive"]]) for name in blocked)


def test_the_report_names_what_comes_out_and_what_blocks_the_rest():
    done = gkernel("ops", "softmax", "--target", DATA / "small-target.json", "--without", "ReduceMax")
    assert done.returncode == 0
    assert re.match(
        r"3 of 6 ops come out on .*\n  LogSoftmaxGrad SoftmaxBackward SoftmaxGradExt\n", done.stdout
    )
    assert re.search(
        r"\n  Softmax +the target does not take ReduceMax.*adding ReduceMax or ReduceMin", done.stdout
    )
    assert "Adding ReduceMax would unlock the most: 3 op(s)." in done.stdout


def test_an_op_whose_own_tensors_do_not_fit_is_said_to_be_so():
    assert "got complex64" in gkernel("ops", "CAbs", "--target", DATA / "chips" / "strict.json").stdout


def test_advice_is_for_the_whole_graph_and_not_for_the_first_node_that_fails():
    graph = composite(
        "x:f32[2]", "a = ReduceSum x axis=[0] keep_dims=true -> f32[1]", "y = Add a a -> f32[1]", outputs="y"
    )
    with pytest.raises(Declined, match=r"not take ReduceSum.*; adding Add and ReduceSum would unblock it"):
        expanders.expand(graph, target={"primitives": ["Mul"]})
