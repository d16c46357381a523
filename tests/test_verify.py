"""What `verify` must catch, and what it must let pass."""

import json
import re
from functools import cache
from pathlib import Path

import pytest

from expanders.expansion import catalogue
from expanders.expansion.dispatch import expansion_of
from expanders.expansion.options import Options
from expanders.vm import definitions

from .composites import composite
from .support import PLUGIN, ROOT, assert_verifies, gkernel, graph_of, request, save
from .varied_fixtures import OPS, Draft, accepts, fixtures_of
from .verifying import assert_passes, mismatches, verdict_on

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


def replaced(graph, old, new):
    text = json.dumps(graph)
    assert old in text
    return json.loads(text.replace(old, new))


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
        steps = "d = Add a f32:1.0 -> f32[4]", "y = RealDiv x d -> f32[4]"
        return composite("x:f32[4]", *magnitude, *steps, outputs="y")

    sound = verdict_on("Softsign f32[4]", softsign("a = Abs x -> f32[4]"))
    assert (sound.status, sound.details[1]) == (0, "output 0 (y): WARNING at input inf: got nan, wanted 1")
    faulty = softsign("s = Mul x x -> f32[4]", "a = Sqrt s -> f32[4]")
    assert "over the range of float32" in mismatches("Softsign f32[4]", faulty)[0]


def test_a_layer_norm_that_amplifies_the_rounding_of_its_mean_is_caught():
    row, whole, axis = "f32[1,1]", "f32[1,768]", "axis=[1] keep_dims=true"
    graph = composite(
        f"x:{whole} gamma:f32[768] beta:f32[768]",
        f"s = ReduceSum x {axis} -> {row}",
        f"mean = RealDiv s f32:768.0 -> {row}",
        f"c = Sub x mean -> {whole}",
        f"q = Mul c c -> {whole}",
        f"t = ReduceSum q {axis} -> {row}",
        f"variance = RealDiv t f32:768.0 -> {row}",
        f"e = Add variance f32:1e-12 -> {row}",
        f"r = Rsqrt e -> {row}",
        f"n = Mul c r -> {whole}",
        f"g = Mul n gamma -> {whole}",
        f"y = Add g beta -> {whole}",
        outputs="y mean variance",
    )
    (line,) = mismatches(f"LayerNorm {whole} f32[768] f32[768] epsilon=1e-12", graph)
    assert line.startswith("output 0 (y): MISMATCH on constant inputs")


def test_a_graph_that_needs_its_shape_is_swept_in_parts():
    def square(*steps):
        there, back = "t = Transpose x perm=1,0 -> f32[3,2]", "y = Transpose s perm=1,0 -> f32[2,3]"
        return composite("x:f32[2,3]", there, *steps, back, outputs="y")

    assert_passes("Square f32[2,3]", square("s = Mul t t -> f32[3,2]"))
    clipped = square("m = Minimum t f32:1e6 -> f32[3,2]", "s = Mul m m -> f32[3,2]")
    assert "MISMATCH over the range" in mismatches("Square f32[2,3]", clipped)[0]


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
    steps = [
        f"{each} -> f32[64]" for each in ("s = Mul x x", "q = RealDiv s x", "d = Add q q", "dx = Mul d dy")
    ]
    (line,) = mismatches(
        "Square f32[64]", composite("x:f32[64] dy:f32[64]", *steps, outputs="dx"), backward=True
    )
    assert ("MISMATCH on tied inputs" in line, "got nan, wanted 0" in line) == (True, True)


@pytest.mark.parametrize(
    ("text", "results"),
    [
        ("LayerNorm f16[64,4096,4096] f16[4096] f16[4096] begin_norm_axis=2 begin_params_axis=2", ""),
        ("BatchNorm f32[256,64,512,512] f32[64] f32[64] f32[64] f32[64] is_training=true", ""),
        ("Softmax f16[4096,48,512,16,16]@FRACTAL_NZ", "f16[4096,48,512,16,16]@FRACTAL_NZ"),
        ("FillV2 f32[1] shape=65536,65536", "f32[65536,65536]"),
        ("Tile f32[1000,1000] multiples=100,100", "f32[100000,100000]"),
        ("Slice f32[100000,100000] begin=50000,7 size=40000,-1", "f32[40000,99993]"),
        ("Gather f32[50000,4096] i32[512,4096]", ""),
        ("HShrink f32[-1,2000000000]", ""),
    ],
    ids=lambda value: value.split(" ")[0] if " " in value else "",
)
def test_a_request_too_large_to_run_is_verified_at_smaller_sizes(text, results):
    note, *lines = assert_passes(request(text, results), max_memory=2**23)
    assert note.startswith("verified at smaller sizes")
    assert lines and all(": right; " in line for line in lines)


def test_smaller_sizes_keep_heads_grouped():
    text = "ScaledDotProductAttention f16[4,32,8192,128] f16[4,8,8192,128] f16[4,8,8192,128]"
    queries, keys = re.findall(r"f16\[\d+,(\d+)", assert_passes(text, max_memory=2**23)[0])[:2]
    assert int(queries) > int(keys) > 1


def test_a_forced_half_precision_may_underflow():
    assert_passes("GeLU f32[4,8]", precision="float16")


def test_a_step_that_overflows_only_at_the_end_of_the_range_gets_a_warning():
    done = gkernel("--plugin", PLUGIN, "verify", stdin=request("CubeSide f32[8] density=0.5"))
    assert (done.returncode, "WARNING at input" in done.stdout) == (0, True)


STANDING_OVER = """
import numpy as np
from expanders import expander, vm_impl_registry

expander("SqrtGrad")(lambda y, dy: abs(y) * dy)
vm_impl_registry.register("SqrtGrad")(lambda primitive: lambda y, dy: y * dy)
expander("Sigmoid")(lambda x: 2 * x)
expander("LogSoftmax")(lambda x: (1 + x) - 1)
vm_impl_registry.register("LogSoftmax")(lambda primitive: lambda x: x)
for name in ("Log1p", "Concat", "Softplus"):
    expander(name)(lambda x: -x)
    vm_impl_registry.register(name)(lambda primitive: np.negative)


def absolute(primitive):
    return lambda x: x


absolute.absolute_near_zero = True
vm_impl_registry.register("Rounded")(absolute)
expander("Rounded")(lambda x: (1 + x) - 1)
"""


def test_a_plugins_op_answers_to_its_own_definition_domain_and_bound(workdir):
    Path("p.py").write_text(STANDING_OVER)
    labels = {
        # Right only on the built-in op's domain, only by the built-in's bound, and without a definition.
        **{"SqrtGrad f32[8]": "FAIL", "LogSoftmax": "FAIL", "Sigmoid": "DECLINED"},
        **dict.fromkeys(("Log1p", "Concat", "Softplus", "Rounded"), "ok"),
    }
    paths = [save(f"{index}.json", request(f"{text} f32[8]")) for index, text in enumerate(labels)]
    lines = gkernel("--plugin", "p.py", "verify", *paths).stdout.splitlines()[:-1]
    assert [line.split()[0] for line in lines if not line.startswith(" ")] == list(labels.values())


@pytest.mark.parametrize("op", OPS)
def test_scalars_verify_wherever_an_op_takes_them(op):
    draft = Draft(fixtures_of(op)[0], flat=False)
    for attrs in (draft.attrs, {}, dict.fromkeys(("axis", "dim"), 0)):
        document = draft.document(draft.with_shapes(lambda shape: []), attrs)
        if accepts(document):
            assert_verifies(document)


def test_only_two_ops_are_held_to_an_absolute_bound_near_0():
    absolute = [op for op in OPS if definitions.is_absolute_near_zero(catalogue.require(op))]
    assert absolute == ["LogSoftmax", "SoftmaxCrossEntropyWithLogits"]


def test_a_line_of_the_report_has_the_inputs_kind_and_both_values():
    graph = replaced(graph_of("Muls i32[8] other=2"), '"value": 2', '"value": 3')
    (line,) = verdict_on("Muls i32[8] other=2", graph).details
    match = re.fullmatch(
        r"output 0 \(y\): MISMATCH on ordinary inputs at \[\d\]: got (.+), wanted (.+)", line
    )
    assert 2 * int(match[1]) == 3 * int(match[2]) != 0
