"""The network cases, and running a request on a target."""

import numpy as np
import pytest

import expanders
from expanders.expansion.dispatch import expansion_of
from expanders.expansion.options import Options
from expanders.expansion.targets import resolve
from expanders.verify.expansions import verify

from ..support import DATA, described, jsonl, numpy_dtype, request

SMALL = str(DATA / "small-target.json")
CASES = {case["id"]: case for path in sorted(DATA.glob("networks/*.jsonl")) for case in jsonl(path)}

each_target = pytest.mark.parametrize("target", ["akg", SMALL], ids=["akg", "small"])


def graph_for(document, target="akg", backward=False):
    document = request(document) if isinstance(document, str) else document
    return expansion_of(document, Options(backward=backward, target=resolve(target))).graph.dump()


def assert_verifies(document, target=SMALL, backward=False):
    document = request(document) if isinstance(document, str) else document
    options = Options(backward=backward, target=resolve(target))
    verdict = verify("request", expansion_of(document, options), options=options)
    assert verdict.status == 0, "\n".join([str(document), *verdict.details])


def run(graph, *values):
    """The graph's outputs, on values of any nesting."""
    inputs = [
        np.array(each, dtype=float).astype(numpy_dtype(tensor["data_type"])).reshape(tensor["shape"])
        for each, tensor in zip(values, described(graph, "input_desc"))
    ]
    return expanders.run(graph, inputs).outputs
