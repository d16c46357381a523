"""What `verify` must catch, and what it must let pass."""

import json
import re
from functools import cache
from pathlib import Path

import pytest

from expanders.checks.verify import verify
from expanders.expansion import catalogue
from expanders.expansion.dispatch import expansion_of
from expanders.expansion.options import Options
from expanders.vm import reference

from .support import ROOT, assert_verifies, gkernel, graph_of, request, save
from .varied_fixtures import OPS, Draft, accepts, fixtures_of

MUTANTS = str(ROOT / "tests" / "mutants.py")
FORWARD = {
    "GeLU f32[4]": "MISMATCH",
    "GeLU f16[4]": "MISMATCH over the range of float16",
    "RmsNorm f32[4,64]": "MISMATCH on small inputs",
    "RmsNorm f16[4,64]": "MISMATCH on small inputs",
    "Tanh f32[4]": "MISMATCH on small inputs",
    "Tanh bf16[1]": "MISMATCH",
    "Softplus f32[1]": "MISMATCH",
    "Softplus bf16[4]": "MISMATCH",
    "Abs f32[4]": "MISMATCH over the range of float32",
    "Abs f64[4]": "MISMATCH over the range of float64",
    "LayerNorm f32[1,768]": "MISMATCH on constant inputs",
    "LayerNorm f32[8,24]": "MISMATCH on constant inputs",
    "Sum f16[4,32]": "ReduceSum accumulates in float16",
    "Sigmoid bf16[4]": "rounds to bfloat16, and must be widened",
    "Softmax bf16[4,8]": "rounds to bfloat16, and must be widened",
}
BACKWARD = [f"{op} {dtype}[5]" for op in ("Steep", "Slight") for dtype in ("f64", "f32", "f16", "bf16")]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """What one run of the command says of a sound or a faulty op."""

    @cache
    def reports(texts, *flags):
        folder = tmp_path_factory.mktemp("mutants")
        texts = [prefix + text for text in texts for prefix in ("Sound", "Faulty")]
        paths = [save(folder / f"{index}.json", request(text)) for index, text in enumerate(texts)]
        output = gkernel("--plugin", MUTANTS, "verify", *paths, *flags).stdout
        return dict(zip(texts, output.replace("\n  ", " ").splitlines()))

    def find(prefix, text):
        return (reports(tuple(FORWARD)) if text in FORWARD else reports(tuple(BACKWARD), "--grad"))[
            prefix + text
        ]

    return find


@pytest.mark.parametrize("text", [*FORWARD, *BACKWARD])
def test_a_plugins_fault_is_caught_and_its_sound_twin_passes(report, text):
    assert report("Sound", text).startswith("ok ")
    assert report("Faulty", text).startswith("FAIL ")
    assert FORWARD.get(text, "gradient of input 0 (x): MISMATCH on ordinary") in report("Faulty", text)


def verdict_on(text, graph, **options):
    source, options = request(text) if isinstance(text, str) else text, Options(**options)
    return verify("", expansion_of(source, options), graph, source=source, options=options)


def replaced(graph, old, new):
    text = json.dumps(graph)
    assert old in text
    return json.loads(text.replace(old, new))


def composite(inputs, *steps):
    """`composite("x:f32[4]", "y:f32[4] Add x 1")`: a number is a constant, and the last step the output."""
    tensors = {}

    def tensor(word, dtype=None):
        name, _, type_text = word.partition(":")
        if type_text:
            described = request(f"Op {type_text}")["expand_info"]["input_desc"][0]
            tensors[name] = {**described, "tensor_name": name}
        elif name not in tensors:
            return {**tensor("c:f32[1]"), "data_type": dtype, "value": json.loads(name)}
        return tensors[name]

    document = {"composite": True, "op": "main", "platform": "AKG", "process": "cuda", "op_desc": []}
    document["input_desc"] = [[tensor(word)] for word in inputs.split()]
    for step in steps:
        results, op, *words = step.split()
        outputs = [tensor(word) for word in results.split("+")]
        attrs = request(" ".join([op, *(word for word in words if "=" in word)]), flat=True)["attr"]
        operands = [[tensor(word, outputs[0]["data_type"])] for word in words if "=" not in word]
        document["op_desc"].append(
            {"name": op, "attr": attrs, "input_desc": operands, "output_desc": outputs}
        )
    return {**document, "output_desc": outputs[:1]}


@pytest.mark.parametrize(
    ("fault", "text"),
    [
        ("GeLU f32[4]", "GeLU f32[4]"),
        ("GeLU f16[4]", "GeLU f16[4]"),
        ("Tanh f32[4]", "Tanh f32[4]"),
        ("Softplus f32[4]", "Softplus f32[4]"),
        ("Sum f16[4,32]", "SumExt f16[4,32] dim=1 keepdim=true"),
        ("Sigmoid bf16[4]", "Sigmoid bf16[4]"),
        ("Softmax bf16[4,8]", "Softmax bf16[4,8]"),
    ],
)
def test_a_fault_is_caught_in_a_graph_given_for_a_built_in_op(fault, text, workdir):
    texts = [prefix + fault for prefix in ("Sound", "Faulty")]
    lines = "\n".join(json.dumps(request(each)) for each in texts)
    sound, faulty = gkernel("--plugin", MUTANTS, "expand", "--lines", stdin=lines).stdout.splitlines()
    assert verdict_on(text, json.loads(sound)).status == 0
    Path("g.json").write_text(faulty)
    done = gkernel("verify", "--graph", "g.json", stdin=request(text))
    assert (done.returncode, "MISMATCH" in done.stdout or "accumulates" in done.stdout) == (1, True)


@pytest.mark.parametrize("dtype", ["f32", "f16"])
@pytest.mark.parametrize("epsilon", ["1e-06", "1e-12"])
def test_a_graph_without_its_epsilon_is_caught(dtype, epsilon):
    text = f"RmsNorm {dtype}[4,64] {dtype}[64] epsilon="
    assert verdict_on(text + epsilon, graph_of(text + "0")).status == 1


def test_the_root_of_a_square_is_no_absolute_value():
    def softsign(*magnitude):
        return composite("x:f32[4]", *magnitude, "d:f32[4] Add a 1.0", "y:f32[4] RealDiv x d")

    assert verdict_on("Softsign f32[4]", softsign("a:f32[4] Abs x")).status == 0
    verdict = verdict_on("Softsign f32[4]", softsign("s:f32[4] Mul x x", "a:f32[4] Sqrt s"))
    assert (verdict.status, "over the range of float32" in verdict.details[0]) == (1, True)


def test_a_layer_norm_that_amplifies_the_rounding_of_its_mean_is_caught():
    row, whole, axis = "f32[1,1]", "f32[1,768]", "axis=[1] keep_dims=true"
    graph = composite(
        f"x:{whole} gamma:f32[768] beta:f32[768]",
        *(f"s:{row} ReduceSum x {axis}", f"mean:{row} RealDiv s 768.0", f"c:{whole} Sub x mean"),
        *(f"q:{whole} Mul c c", f"t:{row} ReduceSum q {axis}", f"variance:{row} RealDiv t 768.0"),
        *(f"e:{row} Add variance 1e-12", f"r:{row} Rsqrt e", f"n:{whole} Mul c r"),
        *(f"g:{whole} Mul n gamma", f"y:{whole} Add g beta"),
    )
    graph["output_desc"] += [graph["op_desc"][index]["output_desc"][0] for index in (1, 5)]
    details = verdict_on(f"LayerNorm {whole} f32[768] f32[768] epsilon=1e-12", graph).details
    assert [line.split(" at ")[0] for line in details if "MISMATCH" in line] == [
        "output 0 (y): MISMATCH on constant inputs"
    ]


def test_a_graph_that_needs_its_shape_is_swept_in_parts():
    def square(*steps):
        flip = "Transpose {} perm=[1,0]"
        return composite(
            "x:f32[2,3]", f"t:f32[3,2] {flip.format('x')}", *steps, f"y:f32[2,3] {flip.format('s')}"
        )

    assert verdict_on("Square f32[2,3]", square("s:f32[3,2] Mul t t")).status == 0
    clipped = square("m:f32[3,2] Minimum t 1e6", "s:f32[3,2] Mul m m")
    assert "MISMATCH over the range" in verdict_on("Square f32[2,3]", clipped).details[0]


@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16"])
@pytest.mark.parametrize("factor", [1000, 1.005, 0.995])
@pytest.mark.parametrize(
    "text", ["LayerNorm {0}[4,16] {0}[16] {0}[16]", "Softmax {0}[64,256]", "SiLU {0}[1]"]
)
def test_a_gradient_that_is_off_by_a_factor_is_caught(text, factor, dtype):
    text = text.format(dtype)
    graph = expansion_of(request(text), Options(backward=True)).graph.dump()
    assert verdict_on(text, graph, backward=True).status == 0
    # The factor goes in before the first gradient is rounded to its dtype.
    name = graph["output_desc"][0]["tensor_name"]
    index, last = next(
        each for each in enumerate(graph["op_desc"]) if each[1]["output_desc"][0]["tensor_name"] == name
    )
    if last["name"] != "Cast":
        index, last = index + 1, {"input_desc": [graph["output_desc"]]}
    operand = last["input_desc"][0][0]
    scaled = last["input_desc"][0][0] = {**operand, "tensor_name": "scaled"}
    constant = {**operand, "tensor_name": "factor", "shape": [1], "value": float(factor)}
    step = {"name": "Mul", "attr": [], "input_desc": [[operand], [constant]], "output_desc": [scaled]}
    graph["op_desc"].insert(index, step)
    first, *others = verdict_on(text, graph, backward=True).details
    assert first.startswith("gradient of input 0 (x): MISMATCH")
    got, wanted = (float(part.split()[-1]) for part in first.rsplit(":", 1)[1].split(","))
    assert got / wanted == pytest.approx(factor, rel=1e-3)
    assert not any("MISMATCH" in line for line in others)


def test_a_gradient_that_is_nan_where_the_op_is_smooth_is_caught():
    steps = "s:f32[64] Mul x x", "q:f32[64] RealDiv s x", "d:f32[64] Add q q", "dx:f32[64] Mul d dy"
    (line,) = verdict_on("Square f32[64]", composite("x:f32[64] dy:f32[64]", *steps), backward=True).details
    assert ("MISMATCH on tied inputs" in line, "got nan, wanted 0" in line) == (True, True)


@pytest.mark.parametrize("op", OPS)
def test_scalars_verify_wherever_an_op_takes_them(op):
    draft = Draft(fixtures_of(op)[0], flat=False)
    for attrs in (draft.attrs, {}, dict.fromkeys(("axis", "dim"), 0)):
        document = draft.document(draft.with_shapes(lambda shape: []), attrs)
        if accepts(document):
            assert_verifies(document)


def test_only_two_ops_are_held_to_an_absolute_bound_near_0():
    absolute = [op for op in OPS if reference.is_absolute_near_zero(catalogue.require(op))]
    assert absolute == ["LogSoftmax", "SoftmaxCrossEntropyWithLogits"]


def test_a_line_of_the_report_has_the_inputs_kind_and_both_values():
    graph = replaced(graph_of("Muls i32[8] other=2"), '"value": 2', '"value": 3')
    (line,) = verdict_on("Muls i32[8] other=2", graph).details
    match = re.fullmatch(
        r"output 0 \(y\): MISMATCH on ordinary inputs at \[\d\]: got (.+), wanted (.+)", line
    )
    assert 2 * int(match[1]) == 3 * int(match[2]) != 0
