"""`verify`, `show`, `run` and `diff` of a model."""

from pathlib import Path
from random import Random

import numpy as np
import onnx
import pytest
from onnx import helper

from expanders.onnx import adapting
from expanders.verify import runtimes

from ..support import DATA, ROOT, SHARED, gkernel, needs_shared, request, save
from .models import MICROSOFT, Weight, floats, model_of, one_node, run, value, weights

pytestmark = pytest.mark.usefixtures("workdir")

CHIP = ROOT / "examples" / "my-chip.json"
SIZES = "--dim", "batch=2", "--dim", "length=3"
node = helper.make_node


def saved(model, path="m.onnx"):
    onnx.save(model, path)
    return path


def encoder(path="m.onnx", epsilon=1e-5, scale=1):
    """A lookup, a norm, a product and a GeLU, with free sizes."""
    random = np.random.default_rng(0)
    stored = {"table": (10, 8), "gamma": (8,), "w": (8, 4)}
    stored = {name: random.standard_normal(shape).astype("float32") for name, shape in stored.items()}
    nodes = [
        node("Gather", ["table", "ids"], ["e"]),
        node("Add", ["e", "x"], ["h"]),
        node("SimplifiedLayerNormalization", ["h", "gamma"], ["n"], epsilon=epsilon),
        node("MatMul", ["n", "w"], ["p"]),
        node("Gelu", ["p"], ["y"], domain=MICROSOFT),
    ]
    inputs = [value("ids", "int64", ["batch", "length"]), value("x", shape=["batch", "length", 8])]
    return saved(
        model_of(nodes, inputs, [value("y")], {**stored, "w": stored["w"] * np.float32(scale)}), path
    )


def with_inputs():
    feed = {"ids": np.array([[1, 9, 0], [4, 4, 2]]), "x": floats(2, 3, 8)}
    np.savez("in.npz", **feed)
    return run("m.onnx", feed)[0]


@pytest.fixture
def adapt(monkeypatch):
    """Declares an adapter for one test."""
    for table in (adapting.ADAPTERS, adapting.SHORTCUTS, adapting.TYPE_RULES):
        for key, entry in list(table.items()):
            monkeypatch.setitem(table, key, entry)
    return adapting.adapter


@pytest.fixture
def without_onnxruntime(monkeypatch):
    monkeypatch.setattr(runtimes, "find_spec", lambda name: None)


@pytest.mark.parametrize(
    "flags",
    [
        (),
        ("--opset", 13),
        ("--target", DATA / "small-onnx-target.json"),
        ("--target", CHIP, *SIZES),
        ("--target", DATA / "chips" / "strict.json", *SIZES),
        ("--target", CHIP, "--inputs", "in.npz"),
        ("--target", CHIP, "--precision", "fp16", *SIZES),
    ],
)
def test_a_right_expansion_passes_node_by_node_and_whole(flags):
    encoder(), with_inputs()
    done = gkernel("verify", "m.onnx", *flags)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "1 x com.microsoft.Gelu" in done.stdout
    assert "the whole model: the same in onnxruntime" in done.stdout


@pytest.mark.parametrize("flags", [(), ("--target", CHIP, *SIZES)])
def test_a_tanh_gelu_for_the_exact_one_fails(adapt, flags):
    from expanders import expand_gelu

    adapt("Gelu", MICROSOFT)(lambda x: expand_gelu(x))
    done = gkernel("verify", encoder(), *flags)
    assert (done.returncode, "FAIL m.onnx: 1 x com.microsoft.Gelu" in done.stdout) == (1, True)


@pytest.mark.parametrize("epsilon", [1e-5, 1e-12])
def test_a_norm_that_has_lost_its_epsilon_fails(adapt, epsilon):
    from expanders.ops import rsqrt

    @adapt("SimplifiedLayerNormalization")
    def norm(x, gamma, *, epsilon: float = 1e-5):
        return x * rsqrt((x * x).mean(-1)) * gamma

    done = gkernel("verify", encoder(epsilon=epsilon))
    assert (done.returncode, "FAIL m.onnx: 1 x SimplifiedLayerNormalization" in done.stdout) == (1, True)


@pytest.mark.parametrize(("off_by", "status"), [(1, 0), (2, 1)])
def test_a_quantized_result_has_one_step_of_leeway(adapt, off_by, status):
    from expanders.ops import maximum, minimum, primitives

    @adapt("QuantizeLinear", MICROSOFT, dtypes=["uint8"])
    def quantize(x, scale, zero_point):
        return minimum(maximum(primitives.Round(x / scale) + (100 + off_by), 0), 255).astype("uint8")

    inputs = [floats(4, 8), Weight(np.float32(0.05)), Weight(np.uint8(100))]
    done = gkernel("verify", saved(one_node("com.microsoft.QuantizeLinear", inputs)[0]))
    assert done.returncode == status, done.stdout + done.stderr


def test_our_definitions_stand_in_for_onnxruntime(without_onnxruntime):
    for flags in ((), ("--target", CHIP, *SIZES)):
        done = gkernel("verify", encoder(), *flags)
        assert (done.returncode, "onnxruntime" in done.stdout) == (0, False), done.stdout
        assert "the whole model: the same in our definitions" in done.stdout


def test_our_definitions_stand_in_for_a_kernel_that_it_lacks():
    model, _ = one_node("com.microsoft.Gelu", [floats(2, 8, dtype="float64")])
    done = gkernel("verify", saved(model), "--target", CHIP, "--input-shape", "x0=2,8")
    assert (done.returncode, "our definitions" in done.stdout) == (0, True), done.stdout


def test_free_sizes_that_a_target_of_primitives_needs_are_named():
    model, _ = one_node("com.microsoft.MultiHeadAttention", [floats(2, 3, 8)] * 3, num_heads=2)
    done = gkernel("verify", saved(model), "--target", CHIP)
    assert (done.returncode, "--dim x0_0=N" in done.stdout) == (3, True)


def generated(random):
    """A chain whose free sizes must fit together: they are joined, split into heads, and multiplied."""
    hidden, nodes, stored = random.choice([4, 6, 12]), [], {"one": np.array([1])}
    inputs = [value("v0", shape=["batch", "length", random.choice([hidden, "hidden"])])]
    for at in range(random.randint(2, 5)):
        x, y, other = f"v{at}", f"v{at + 1}", f"in{at}"
        step = random.choice(["skip", "join", "heads", "product", "rows"])
        if step == "skip":
            stored[f"g{at}"] = floats(hidden)
            inputs.append(value(other, shape=[f"b{at}", None, hidden]))
            nodes.append(node("SkipLayerNormalization", [x, other, f"g{at}"], [y], domain=MICROSOFT))
        elif step == "join":
            inputs.append(value(other, shape=["batch", f"more{at}", f"h{at}"]))
            nodes.append(node("Concat", [x, other], [y], axis=1))
        elif step == "heads":
            nodes.append(node("MultiHeadAttention", [x, x, x], [y], domain=MICROSOFT, num_heads=2))
        elif step == "product":
            inputs.append(value(other, shape=[f"k{at}", hidden]))
            nodes.append(node("FusedMatMul", [x, other], [y], domain=MICROSOFT, alpha=0.25))
        else:
            stored[f"s{at}"] = np.array([-1, 2, hidden])
            nodes.append(node("Reshape", [x, f"s{at}"], [y]))
    nodes.append(node("FastGelu", [y], ["y"], domain=MICROSOFT))
    return model_of(nodes, inputs, [value("y")], stored)


@pytest.mark.parametrize("seed", range(12))
def test_sample_sizes_fit_together(seed):
    done = gkernel("verify", saved(generated(Random(seed))))
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_branch_is_verified_with_what_it_reads_from_outside():
    def branch(op):
        body = [node(op, ["x", "bias"], ["z"], domain=MICROSOFT)]
        return helper.make_graph(body, op, [], [value("z")])

    nodes = [node("If", ["c"], ["y"], then_branch=branch("BiasGelu"), else_branch=branch("FastGelu"))]
    inputs = [value("c", "bool", []), value("x", shape=["n", 8])]
    done = gkernel("verify", saved(model_of(nodes, inputs, [value("y")], {"bias": floats(8)})))
    assert (done.returncode, done.stdout.count("the same in onnxruntime")) == (0, 2), done.stdout


def test_inputs_that_do_not_fit_are_refused():
    np.savez("in.npz", ids=[[1]], x=np.ones((1, 1, 7)))
    done = gkernel("verify", encoder(), "--inputs", "in.npz")
    assert (done.returncode, "must have shape [?, ?, 8], got [1, 1, 7]" in done.stderr) == (1, True)


def test_a_model_and_its_graph_run_to_onnxruntimes_values():
    encoder()
    wanted = with_inputs()
    assert gkernel("expand", "m.onnx", "--target", CHIP, *SIZES, "-o", "g.json").returncode == 0
    for path in ("m.onnx", "g.json"):
        assert gkernel("run", path, "--inputs", "in.npz", "-o", "out.npz").returncode == 0
        np.testing.assert_allclose(np.load("out.npz")["arr_0"], wanted, atol=1e-5)
        assert gkernel("run", path).stdout.startswith("output 0: y f32[2,")


def test_the_example_back_end_runs_a_model_with_its_weights():
    import runpy

    encoder()
    wanted = with_inputs()
    # Another graph's weights, so ours get another name.
    Path("g.safetensors").write_bytes(b"not ours")
    gkernel("expand", "m.onnx", "--target", CHIP, *SIZES, "-o", "g.json")
    runpy.run_path(str(ROOT / "examples" / "back_end.py"))["main"]("g.json", "in.npz", "out.npz")
    np.testing.assert_allclose(np.load("out.npz")["arr_0"], wanted, atol=1e-5)


def test_a_given_graph_is_verified_and_compared_with_its_weights():
    encoder(), encoder("other.onnx", scale=1.01)
    for model, graph in (("m.onnx", "g.json"), ("m.onnx", "twin.json"), ("other.onnx", "other.json")):
        gkernel("expand", model, "--target", CHIP, *SIZES, "-o", graph)
    for graph, status, word in (("twin.json", 0, "identical"), ("other.json", 1, "different")):
        assert gkernel("verify", "m.onnx", "--graph", graph, "--target", CHIP).returncode == status
        assert gkernel("diff", "m.onnx", graph).returncode == status
        assert gkernel("diff", graph, "m.onnx").returncode == status
        assert gkernel("diff", "g.json", graph).stdout.startswith(word)
    done = gkernel("verify", "m.onnx", "--graph", "g.json", "--target", CHIP, "--without", "Sqrt")
    assert (done.returncode, "Sqrt is not a primitive" in done.stdout) == (1, True)


def test_diff_of_two_models():
    gkernel("expand", encoder(), "-o", "p.onnx")
    assert gkernel("diff", "m.onnx", encoder("twin.onnx")).stdout == "identical\n"
    assert gkernel("diff", "m.onnx", "p.onnx").stdout.startswith("equivalent")
    for name, op, others in (("a.onnx", "Relu", []), ("b.onnx", "Clip", [0, 6])):
        saved(one_node(op, [floats(2, 2), *(Weight(np.float32(each)) for each in others)])[0], name)
    done = gkernel("diff", "a.onnx", "b.onnx")
    assert (done.returncode, "= Relu(x0)" in done.stdout, "= Clip(x0" in done.stdout) == (1, True, True)


def test_show_prints_a_model_as_it_stands_or_for_a_target():
    assert "y: f32[2,3,4] = com.microsoft.Gelu(p)" in gkernel("show", encoder(), *SIZES).stdout
    lowered = gkernel("show", "m.onnx", "--target", CHIP, *SIZES).stdout
    assert "BatchMatMul" in lowered and "Gelu" not in lowered
    assert 'label="com.microsoft.Gelu"' in gkernel("show", "m.onnx", "--opset", 13, "--format", "dot").stdout


def test_a_request_is_verified_and_shown_for_a_target_that_reads_onnx():
    path = save("r.json", request("ApplyMomentum f32[4] f32[4] f32[1] f32[4] f32[1]"))
    done = gkernel("verify", path, "--target", "onnx")
    assert (done.returncode, "in onnxruntime" in done.stdout, "written input 1" in done.stdout) == (
        0,
        True,
        True,
    )
    assert "= Sub(" in gkernel("show", path, "--target", "onnx").stdout


def test_a_kernel_that_is_the_less_accurate_does_not_fail_the_expansion():
    model, _ = one_node("InstanceNormalization", [floats(1, 2, 3, 3), weights(2), weights(2)])
    done = gkernel("verify", saved(model), "--target", "onnx-core")
    assert done.returncode == 0, done.stdout


def test_a_kernels_tanh_may_be_right_only_to_an_absolute_error():
    model, _ = one_node(
        "RNN", [floats(1, 3, 2), floats(1, 4, 2), floats(1, 4, 4)], ",y", sizes="known", hidden_size=4
    )
    done = gkernel("verify", saved(model), "--without", "RNN")
    assert done.returncode == 0, done.stdout


@needs_shared
@pytest.mark.sweep
@pytest.mark.parametrize("name", ["gemma2-int4", "gptoss-fp32", "qwen3-fp16cuda"])
def test_a_windowed_cache_a_router_and_a_feature_that_no_kernel_has(name):
    done = gkernel("verify", SHARED / "models" / "language" / name / "model.onnx")
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
