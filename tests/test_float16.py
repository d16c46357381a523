"""Computing in float16 alone: no float32 appears, and nothing overflows whose result fits."""

import json

import numpy as np
import pytest

import expanders
from expanders import Declined
from expanders.expansion.dispatch import expansion_of
from expanders.expansion.options import Options
from expanders.expansion.targets import resolve
from expanders.ir.tensor import BUILT_IN
from expanders.verify import rules
from expanders.vm import definitions
from expanders.wire.loading import load

from .networks.support import CASES as NETWORK_CASES
from .rules.sweeping import EVERYTHING, SMALL, assert_right, operands
from .rules.test_each_rule import RULES, applies
from .support import (
    CASES,
    DATA,
    ROOT,
    Applying,
    assert_close,
    assert_meets_case,
    case_inputs,
    described,
    jsonl,
    request,
)

CHIP = resolve(DATA / "chips" / "half.json")
WAYS = {"chip": Options(target=CHIP), "forced": Options("float16", target=SMALL)}
TOLERANCE = 2e-2
ALL_CASES = {**CASES, **NETWORK_CASES}
RANDOM = np.random.default_rng(0)
NOISE = RANDOM.standard_normal(2**17)

each_way = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)


def in_half(document, way, backward=False, cell=None):
    document = request(document) if isinstance(document, str) else document
    graph = expansion_of(document, way._replace(backward=backward), cell=cell).graph.dump()
    assert "float32" not in json.dumps(graph)
    return graph


def as_float16(document):
    return json.loads(json.dumps(document).replace("float32", "float16"))


def run(graph, values):
    tensors = described(graph, "input_desc")
    arrays = [
        np.resize(np.float16(x), each["shape"]).astype(each["data_type"]) for x, each in zip(values, tensors)
    ]
    return arrays, expanders.run(graph, arrays)


def assert_holds(got, want):
    """Within the tolerance of the true value as float16 has it."""
    with np.errstate(over="ignore"):
        assert_close(got, np.float16(want).astype(float), "float16", TOLERANCE)


def fits_the_chip(case):
    tensors = described(case["request"], "input_desc") + described(case["request"], "output_desc")
    return all(x["data_type"] in ("float16", "int32", "bool") and len(x["shape"]) <= 4 for x in tensors)


def test_on_the_chip_each_case_is_right_or_declined_and_most_get_a_graph():
    cases, declined = list(filter(fits_the_chip, ALL_CASES.values())), []
    for case in cases:
        try:
            graph = in_half(case["request"], WAYS["chip"])
        except Declined:
            declined.append(case["id"])
            continue
        assert list(rules.violations(graph, load(graph), True, CHIP)) == [], case["id"]
        outputs, count = expanders.run(graph, case_inputs(case)).outputs, len(case["outputs"])
        assert_meets_case({**case, "writes": {}}, outputs[:count], {}, TOLERANCE)
    assert len(declined) <= 0.2 * len(cases), declined


@pytest.mark.parametrize("way", [*WAYS.values(), Options("float16")], ids=[*WAYS, "akg"])
def test_no_op_or_gradient_holds_float32(way):
    made = 0
    for path in sorted(ROOT.glob("fixtures/*/float16.json")):
        for backward in (False, True):
            try:
                made += bool(in_half(as_float16(json.loads(path.read_text())), way, backward))
            except Declined:
                continue
    assert made > 180


ROWS = "f16[2,512]"
ADAM = "FusedAdam " + "f16[1] " * 6 + "f16[8] " * 4
EXTREMES = [
    (f"RmsNorm {ROWS} f16[512]", [12, 1]),
    (f"RmsNorm {ROWS} f16[512]", [1e4 * NOISE, 1]),
    (f"RmsNorm {ROWS} f16[512] epsilon=1e-12", [3e-4 * NOISE, 1]),
    (f"AddRmsNorm {ROWS} {ROWS} f16[512]", [300, 300 * NOISE, 1]),
    (f"LayerNorm {ROWS} f16[512] f16[512]", [1000 + NOISE, 1, 0]),
    (f"LayerNorm {ROWS} f16[512] f16[512]", [[60000, -60000, 50000], 1, 0]),
    (f"LayerNorm {ROWS} f16[512] f16[512] epsilon=1e-12", [100.2, 1, 0.5]),
    (f"LayerNorm {ROWS} f16[512] f16[512]", [3e-4 * NOISE, 1, 0]),
    ("GroupNorm f16[1,2,256,256] num_groups=1", [300 + 300 * NOISE]),
    ("BatchNorm f16[512,2] f16[2] f16[2] f16[2] f16[2] is_training=true", [400 * NOISE, 1, 0, 0, 1]),
    ("BatchNorm f16[4,2] f16[2] f16[2] f16[2] f16[2] epsilon=1e-8", [1e-3 * NOISE, 1, 0, 0, [0, 6e4]]),
    ("BatchNormStats f16[512,2]", [300 + 400 * NOISE]),
    ("L2Normalize f16[100000]", [300 * NOISE]),
    ("L2Normalize f16[512] epsilon=1e-12", [1e-4 * NOISE]),
    ("ClipByNorm f16[100000] f16[1]", [300 * NOISE, 1]),
    (f"ReduceMean {ROWS} axis=1", [300]),
    ("ReduceMean f16[100000]", [60000]),
    ("MeanExt f16[100000]", [1e-4]),
    (f"Var {ROWS} dim=1", [200 * NOISE]),
    ("SquareSumV1 f16[100000]", [1e-4]),
    ("MSELossExt f16[512] f16[512]", [[1000, *[0] * 511], 0]),
    ("AvgPool2D f16[1,1,32,32] kernel_size=16", [300]),
    ("AddN f16[1] f16[1] f16[1]", [6e4, 6e4, -6e4]),
    ("Addcmul f16[2] f16[2] f16[2] f16[1]", [0, [300, 1e-2], [1e-2, 300], 300]),
    ("Muls f16[2] other=1e-7", [[6e4, -3e3]]),
    ("Muls f16[2] other=1e6", [[0.01, -0.003]]),
    *[
        (f"{op} f16[8]", [x])
        for op in ("MishExt", "SiLU", "FastGeLU", "GeLU", "GeluExt", "Softplus", "LogSigmoid", "Softsign")
        for x in ([12], [-6e4, -300, -12, -1, 0, 1, 300, 6e4])
    ],
    ("SiLU f16[2]", [-12]),
    ("MishExt f16[2]", [-12]),
    ("HShrink f16[2] lambd=0.3", [[0.30005, 0.2998]]),
    ("LogSoftmax f16[100000]", [0.1 * NOISE]),
    ("Softmax f16[100000]", [0.1 * NOISE]),
    ("LogSumExp f16[100000]", [0.1 * NOISE]),
    ("CrossEntropyLoss f16[512,2] i32[512]", [[300, 0], 1]),
    (
        "ScaledDotProductAttention f16[1,1,2,8] f16[1,1,512,8] f16[1,1,512,8]",
        [NOISE, NOISE, 300 + 300 * NOISE],
    ),
    ("Conv2D f16[1,1,12,12] f16[1,1,3,3]", [200, [200, 200, -200, -200, 1, 1, 1, 1, 1]]),
    ("Conv2D f16[1,2,12,12] f16[2,1,3,3] groups=2", [200, [200, 200, -200, -200, 1, 1, 1, 1, 1]]),
    ("BatchNormElemt f16[4,2] f16[2] f16[2] f16[2] f16[2]", [0.1 * NOISE, 300, 0, 0, 300]),
    (ADAM, [0.9, 0.1, 0.999, 0.001, 1e-7, 0.01, 0, 0, 0, [1e-3, -1e-3, 1, 300, 3000]]),
]


@each_way
@pytest.mark.parametrize(("text", "values"), EXTREMES, ids=[text for text, _ in EXTREMES])
def test_nothing_overflows_or_vanishes_whose_result_fits(text, values, way):
    arrays, got = run(in_half(text, way), values)
    want = definitions.evaluate(expansion_of(request(text), way).call, arrays)
    for ours, theirs in [
        *zip(got.outputs, want.outputs),
        *[(got.writes[at], want.writes[at]) for at in got.writes],
    ]:
        if theirs is not None:
            assert_holds(ours, theirs)


# Adam and training write their inputs. The other gradients here are subnormal, or cancel.
DIFFERENTIATED = [
    (text, values)
    for text, values in EXTREMES
    if not text.startswith(("FusedAdam", "Softmax", "Scaled", "Conv2D")) and "is_training" not in text
]


@pytest.mark.parametrize(("text", "values"), DIFFERENTIATED, ids=[text for text, _ in DIFFERENTIATED])
def test_nor_in_a_gradient(text, values):
    """Against the gradient in float64, which other tests hold to finite differences."""
    graph = in_half(text, WAYS["chip"], backward=True)
    arrays, got = run(graph, [*values, *[NOISE[::-1] / 8] * 5])
    exact = expansion_of(request(text), Options("float64", backward=True)).graph.dump()
    for ours, theirs in zip(got.outputs, expanders.run(exact, arrays).outputs):
        largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
        np.testing.assert_allclose(ours, theirs, TOLERANCE, TOLERANCE * float(largest) + 2.0**-23)


def test_a_float32_output_is_kept_where_the_request_asks_for_it():
    for document in (
        request("RmsNorm f16[2,4] f16[4]", "f16[2,4] f32[2,1]"),
        request("RmsNorm f32[2,4] f32[4]"),
    ):
        assert expansion_of(document, WAYS["forced"]).graph.dump()["output_desc"][1]["data_type"] == "float32"


@each_way
@pytest.mark.parametrize("block", jsonl(DATA / "blocks.jsonl"), ids=lambda block: block["id"])
def test_a_block_and_its_gradient_hold_no_float32(block, way):
    graph = as_float16(block["graph"])
    inputs = [
        np.float16(x).reshape(each["shape"])
        for x, each in zip(block["inputs"], described(graph, "input_desc"))
    ]
    for got, want in zip(expanders.run(in_half(graph, way), inputs).outputs, block["outputs"]):
        np.testing.assert_allclose(got.ravel(), want, 0, TOLERANCE * np.abs(want).max())
    in_half(graph, way, backward=True)


@pytest.mark.parametrize(
    "text", ["DivMod i32[2] i32[2]", "Muls i32[2] other=0.5", "MeanExt i32[2] dtype=float16"]
)
def test_integers_that_float16_cannot_hold_are_declined(text):
    with pytest.raises(Declined, match="cannot hold every int32"):
        in_half(text, WAYS["forced"])


def test_a_wider_float_is_not_narrowed_for_a_target_that_has_it():
    target = resolve({"dtypes": ["float16", "float64"], "primitives": ["Mul", "Cast"]})
    graph = expansion_of(request("Square f64[1]"), Options(target=target)).graph.dump()
    assert expanders.run(graph, [[1000]]).outputs[0].tolist() == [1e6]


LOWERED = [
    each
    for each in BUILT_IN.values()
    if each.elementwise and each.lowerings and "float16" in each.signatures[-1].dtypes
]
# Rules of several steps round at each of them.
ULP = {"Pow": 12, "Erfc": 6, "FloorDiv": 2, "Mod": 0, "FloorMod": 0.5}


def assert_right_in_half(primitive, function, way):
    arity = len(primitive.signatures)
    every_value = np.arange(2**16, dtype=np.uint16).view(np.float16)
    arrays = [every_value] if arity == 1 else operands("float16", arity)
    text = "Applying " + f"f16[{arrays[0].size}] " * arity
    (got,) = expanders.run(in_half(text, way, cell=Applying(function)), arrays).outputs
    # Next to the largest float16, rounding decides whether a result is infinite.
    is_clear = ~(abs(abs(got.astype(float)) - 65000) < 600) if primitive.name == "Pow" else slice(None)
    assert_right(
        primitive,
        [x[is_clear] for x in arrays],
        got[is_clear],
        ULP.get(primitive.name, 5 if primitive.rounds else 0),
    )


@pytest.mark.parametrize("primitive", LOWERED, ids=lambda each: each.name)
def test_every_primitive_is_lowered_on_the_chip(primitive):
    assert_right_in_half(primitive, primitive, WAYS["chip"])


INEXACT_RULES = {
    name: (primitive, rule)
    for name, (primitive, rule) in RULES.items()
    if not rule.exact
    and primitive in LOWERED
    and applies(rule, "float16", [None] * len(primitive.signatures))
}


@pytest.mark.parametrize(("primitive", "rule"), INEXACT_RULES.values(), ids=INEXACT_RULES)
def test_every_rule_by_itself_in_float16(primitive, rule):
    assert_right_in_half(primitive, rule.apply, Options("float16", target=EVERYTHING))
