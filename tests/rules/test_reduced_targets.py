"""PyTorch's values on the small target, and on targets that lack one primitive."""

from functools import cache

import numpy as np
import pytest

import expanders
from expanders.expansion.dispatch import expansion_of
from expanders.expansion.options import Options
from expanders.ir import dtypes
from expanders.support.errors import Declined
from expanders.targets.akg import AKG
from expanders.verify import rules
from expanders.wire.loading import load

from ..networks.support import CASES as NETWORK_CASES
from ..support import CASES, assert_close, assert_meets_case, case_inputs, names, numpy_dtype
from .sweeping import SMALL

EVERY_CASE = {**{f"network {name}": case for name, case in NETWORK_CASES.items()}, **CASES}
DISPENSABLE = [
    *("Sub", "Neg", "Abs", "Sqrt", "Rsqrt", "Reciprocal", "RealDiv", "Tanh", "Erf", "Pow"),
    *("Maximum", "Minimum", "Greater", "ReduceMin", "Argmax", "Tile", "IsNan"),
]
REDUCED = {
    f"{label} without {name}": (whole, name)
    for label, whole in (("akg", AKG), ("small", SMALL))
    for name in DISPENSABLE
    if name in whole.primitives
}

each_case = pytest.mark.parametrize("name", CASES)


def reply(name, target, backward=False):
    graph = expansion_of(EVERY_CASE[name]["request"], Options(target=target, backward=backward)).graph.dump()
    assert set(names(graph)) <= target.primitives
    assert list(rules.violations(graph, load(graph), False, target)) == []
    return graph


@cache
def primitives_used(name, target):
    case = EVERY_CASE[name]
    if target is not SMALL and case.get("default_target_declines"):
        return set()
    return set(names(expanders.expand(case["request"], target=target).dump()))


@each_case
def test_a_case_is_right_on_the_small_target(name):
    assert_meets_case(CASES[name], *expanders.run(reply(name, SMALL), case_inputs(CASES[name])))


@each_case
def test_a_gradient_on_the_small_target_is_that_on_akg(name):
    try:
        wanted = reply(name, AKG, backward=True)
    except Declined:
        with pytest.raises(Declined):
            reply(name, SMALL, backward=True)
        return
    inputs, random = case_inputs(CASES[name]), np.random.default_rng(0)
    for (seed,) in wanted["input_desc"][len(inputs) :]:
        inputs.append(random.uniform(-1, 1, seed["shape"]).astype(numpy_dtype(seed["data_type"])))
    got = expanders.run(reply(name, SMALL, backward=True), inputs).outputs
    for gradient, want in zip(got, expanders.run(wanted, inputs).outputs):
        dtype = want.dtype.name
        assert_close(gradient, want.astype(complex if dtype in dtypes.COMPLEXES else float), dtype)


@pytest.mark.parametrize(("whole", "missing"), REDUCED.values(), ids=REDUCED)
@pytest.mark.sweep
def test_the_cases_that_used_a_primitive_are_right_without_it(whole, missing):
    target = whole.without([missing])
    for name, case in EVERY_CASE.items():
        if missing in primitives_used(name, whole):
            assert_meets_case(case, *expanders.run(reply(name, target), case_inputs(case)))
