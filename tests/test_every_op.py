import json
from random import Random

import pytest

import expanders
from expanders.expansion import catalogue

from .random_requests import TEMPLATE, random_request
from .support import ROOT, assert_verifies, gkernel

OPS = expanders.get_expander_op_list().split()
FIXTURES = sorted(path for path in ROOT.glob("fixtures/*/*.json") if "expected" not in path.name)


def test_there_are_108_ops_and_each_has_a_file_fixtures_and_random_requests():
    assert len(OPS) == 108
    assert sorted(TEMPLATE) == sorted(OPS)
    assert {path.parent.name for path in FIXTURES} == {op.lower() for op in OPS} == set(catalogue.all_keys())


@pytest.mark.parametrize("op", OPS)
def test_random_shapes_axes_and_dtypes_verify(op):
    random = Random(op)
    for seed in range(12):
        assert_verifies(random_request(op, random), seed=seed)


@pytest.mark.parametrize("op", OPS)
def test_an_unknown_size_verifies_or_is_declined_with_a_reason(op):
    random = Random(op)
    for _ in range(4):
        document = json.dumps(random_request(op, random)).replace('"shape": [3', '"shape": [-1')
        try:
            assert_verifies(json.loads(document))
        except expanders.Declined as declined:
            assert "-1" in str(declined)


def test_the_fixtures_match_and_verify_through_the_command():
    for command in ("check", "verify"):
        done = gkernel(command, ROOT / "fixtures", "--jobs", 2)
        assert (done.returncode, done.stdout.splitlines()[-1]) == (0, f"{len(FIXTURES)} passed, 0 failed")
