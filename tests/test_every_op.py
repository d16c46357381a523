import json
from random import Random

import pytest

import expanders

from .random_requests import random_request
from .support import ROOT, described, gkernel
from .varied_fixtures import FIXTURES, OPS, fixtures_of, varied_fixture
from .verifying import TARGETS, assert_passes


def test_each_op_has_a_fixture_with_a_graph_and_each_fixture_an_op():
    assert {path.parent.name for path in FIXTURES} == {op.lower() for op in OPS}
    assert [op for op in OPS if not fixtures_of(op)] == []


@pytest.mark.parametrize("op", OPS)
@pytest.mark.sweep
def test_random_shapes_axes_and_dtypes_verify(op):
    random = Random(op)
    for seed in range(12):
        assert_passes(random_request(op, random), seed=seed)


@pytest.mark.parametrize("op", OPS)
@pytest.mark.sweep
def test_varied_fixtures_verify(op):
    random = Random(f"varied {op}")
    for seed in range(3):
        assert_passes(varied_fixture(op, random), seed=seed)


@pytest.mark.parametrize("op", OPS)
@pytest.mark.sweep
def test_the_small_target_verifies(op):
    random = Random(f"small {op}")
    for seed in range(2):
        document = random_request(op, random)
        try:
            assert_passes(document, target=TARGETS["small"], seed=seed)
        except expanders.Declined as declined:
            # It has no source of noise and no integer division.
            assert "StandardNormal" in str(declined) or "int" in str(described(document, "input_desc"))


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
@pytest.mark.parametrize("op", OPS)
def test_the_gradient_verifies_or_there_is_none(op, target):
    random = Random(f"{target.name == 'akg'} {op}")
    for seed in range(2):
        try:
            assert_passes(random_request(op, random), target=target, backward=True, seed=seed)
        except expanders.Declined as declined:
            assert "so it has no gradient" in str(declined)


@pytest.mark.parametrize("op", OPS)
@pytest.mark.sweep
def test_an_unknown_size_verifies_or_is_declined_with_a_reason(op):
    random = Random(op)
    for _ in range(4):
        document = random_request(op, random)
        shapes = [each["shape"] for each in described(document, "input_desc") if each["shape"]]
        first = next((shape[0] for shape in shapes if shape[0] > 1), None)
        for shape in shapes:
            shape[0] = -1 if shape[0] == first else shape[0]
        try:
            assert_passes(document)
        except expanders.Declined as declined:
            assert "-1" in str(declined)


def test_the_fixtures_match_and_verify_through_the_command():
    with_graphs = [path for path in FIXTURES if json.loads(path.with_suffix(".expected.json").read_text())]
    for command, count in (("check", len(FIXTURES)), ("verify", len(with_graphs))):
        done = gkernel(command, ROOT / "fixtures", "--jobs", 2)
        assert (done.returncode, done.stdout.splitlines()[-1]) == (0, f"{count} passed, 0 failed")
