"""Whatever is done to a valid request or graph, only our own errors come out."""

import copy
import json
from contextlib import suppress
from functools import partial
from random import Random

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import expanders
from expanders import ExpanderError, InvalidRequest
from expanders.expansion.dispatch import expansion_of
from expanders.expansion.options import Options
from expanders.render import picture, text
from expanders.verify import equivalence, rules, samples, stand_ins
from expanders.verify.expansions import verify
from expanders.vm.interpreter import execute
from expanders.vm.planning import plan
from expanders.wire import schema
from expanders.wire.loading import load

from .composites import composite
from .random_requests import random_request
from .varied_fixtures import OPS
from .verifying import verdict_on

MEMORY = 2**24
ODD_VALUES = [
    *(
        None,
        True,
        False,
        0,
        1,
        -1,
        -2,
        -3,
        2,
        3,
        5,
        16,
        2.0,
        0.5,
        -0.5,
        1e300,
        1e-300,
        2**31,
        2**53 + 2,
        2**63,
        2**64 - 1,
    ),
    *(
        "",
        "x",
        "t0",
        "t1",
        "a\nb",
        "FLOAT16",
        "float16\n",
        "float32",
        "float64",
        "int32",
        "uint8",
        "bool",
        "complex64",
    ),
    *(
        "NHWC",
        "NCHW",
        "FRACTAL_NZ",
        "NC1HWC0",
        "Add",
        "Select",
        "ReduceSum",
        "Gather",
        "Reshape",
        "Assign",
        "Concat",
    ),
    *(
        [],
        {},
        [[]],
        [0],
        [1],
        [-1],
        [-2],
        [-2, 3],
        [1, 1],
        [-1, -1],
        [3, 0],
        [2**40, 2**40],
        [1] * 40,
        [1, 1, 16, 16],
    ),
    *([2.0, 3], ["a"], [None], [True], {"a": 1}, [{}]),
]


def places(value):
    keys = range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


def mutated(document, random):
    document = copy.deepcopy(document)
    for _ in range(random.choice((1, 1, 2, 3))):
        everywhere = list(places(document))
        if not everywhere:
            break
        # Most of a document is beside the point, so the keys that carry meaning get more than their share.
        telling = [
            place for place in everywhere if place[1] in ("shape", "value", "data_type", "format", "name")
        ]
        parent, key = random.choice(telling if telling and random.random() < 0.5 else everywhere)
        action = random.random()
        if action < 0.1:
            del parent[key]
        elif action < 0.2 and isinstance(parent, list):
            parent.append(copy.deepcopy(parent[key]))
        elif action < 0.3:
            other, other_key = random.choice(everywhere)
            parent[key] = copy.deepcopy(other[other_key])
        else:
            alike = [value for value in ODD_VALUES if type(value) is type(parent[key])]
            parent[key] = copy.deepcopy(random.choice(alike if alike and action < 0.8 else ODD_VALUES))
    return document


def ours_only(function, *arguments):
    try:
        return function(*arguments)
    except ExpanderError as error:
        assert str(error)
        return None


def try_request(document):
    expansion = ours_only(expansion_of, document)
    reply = expanders.get_op_expander(json.dumps(document))
    assert bool(reply) == (expansion is not None)
    if expansion:
        graph = json.loads(reply)
        assert list(rules.violations(graph, load(graph), zero_factor_is_asked_for=True)) == []
        ours_only(verify, "", expansion, None, 0, MEMORY)
        ours_only(expansion_of, document, Options(backward=True))


def try_graph(expansion, document):
    graph = ours_only(load, document)
    if graph:
        assert text.lines(graph)
        assert picture.dot(graph)
        ours_only(verify, "", expansion, document, 0, MEMORY)
        ours_only(equivalence.difference, graph, load(expansion.graph.dump()), None, 0, MEMORY)
        planned = ours_only(plan, graph, [stand_ins.sized(node.shape) for node in graph.inputs])
        if planned and planned.peak_bytes < MEMORY:
            ours_only(execute, planned, samples.for_plan(planned, "positive", 0))


@pytest.mark.parametrize("op", OPS)
@pytest.mark.sweep
def test_a_mutated_request_gives_a_sound_graph_or_our_error(op):
    random = Random(op)
    for _ in range(25):
        try_request(mutated(random_request(op, random), random))


@pytest.mark.parametrize("op", OPS)
@pytest.mark.sweep
def test_a_mutated_graph_runs_or_gives_our_error(op):
    random = Random(op)
    expansion = expansion_of(random_request(op, random))
    for _ in range(10):
        try_graph(expansion, mutated(expansion.graph.dump(), random))


@pytest.mark.parametrize("name", schema.NAMES)
@settings(max_examples=150)
@given(random=st.randoms(use_true_random=False), op=st.sampled_from(["Square", "Softmax", "BiasAdd", "AddN"]))
def test_the_quick_validator_and_the_explaining_one_agree(name, random, op):
    document = random_request(op, Random(random.random()))
    document = mutated(expanders.expand(document).dump() if name == "graph" else document, random)
    violations = list(jsonschema.Draft202012Validator(schema.load(name)).iter_errors(document))
    # The quick one may be unable to read a document, but must never contradict the other.
    with suppress(ValueError):
        assert schema.validator(name).is_valid(document) == (not violations)
    if not violations:
        assert schema.validate(name, document, InvalidRequest) is None
    else:
        with pytest.raises(InvalidRequest) as raised:
            schema.validate(name, document, InvalidRequest)
        assert raised.value.path in [violation.json_path for violation in violations]
        assert "does not fit" not in raised.value.reason


@settings(max_examples=100)
@given(st.one_of(st.text(), st.binary(), st.none(), st.integers()))
def test_get_op_expander_never_raises(anything):
    assert expanders.get_op_expander(anything) is None


@pytest.mark.parametrize("backward", [False, True])
def test_a_mutated_composite_graph_gets_a_verdict_or_our_error(backward):
    source = composite(
        "x:f32[2,4] gamma:f32[4] i:i32[3]",
        "n, rstd = RmsNorm x gamma -> f32[2,4] f32[2,1]",
        "g = Gather n i axis=1 -> f32[2,3]",
        "y = Softmax g axis=1 -> f32[2,3]",
        outputs="y",
    )
    random, options = Random(backward), {"backward": backward, "max_memory": MEMORY}
    graph = expansion_of(source, Options(backward=backward)).graph.dump()
    for _ in range(60):
        ours_only(partial(verdict_on, mutated(source, random), **options))
        ours_only(partial(verdict_on, source, mutated(graph, random), **options))
