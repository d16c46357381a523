"""A model's external data is found where people keep it, and no command loses it."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from tests.support import GKERNEL, gkernel, messages

pytestmark = pytest.mark.usefixtures("workdir")
X = np.linspace(-1, 1, 64, dtype=np.float32).reshape(1, 64)


def saved(path, seed=0, location="weights.bin"):
    """Saves a model, and gives its result for X."""
    weights = np.random.default_rng(seed).standard_normal((64, 32)).astype(np.float32)
    node = helper.make_node("FusedMatMul", ["x", "w"], ["y"], domain="com.microsoft", alpha=2.0)
    x, y = (helper.make_tensor_value_info(name, 1, [1, size]) for name, size in (("x", 64), ("y", 32)))
    graph = helper.make_graph([node], "g", [x], [y], [numpy_helper.from_array(weights, "w")])
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
    onnx.save(model, path, save_as_external_data=True, location=location, size_threshold=0)
    return 2 * X @ weights


def assert_gives(path, wanted):
    np.testing.assert_allclose(onnxruntime.InferenceSession(path).run(None, {"x": X})[0], wanted, atol=1e-4)


def expand(source, output, *flags):
    done = gkernel("expand", source, "-o", output, *flags)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize(
    "line",
    [
        "verify m.onnx --junit m.onnx.data",
        "expand m.onnx -o p.onnx --depfile m.onnx.data",
        "expand m.onnx -o p.onnx --depfile p.onnx.data",
    ],
)
def test_no_report_replaces_the_weights(line):
    wanted = saved("m.onnx", location="m.onnx.data")
    done = gkernel(*line.split())
    assert (done.returncode, "would overwrite" in done.stderr) == (2, True)
    assert sorted(os.listdir()) == ["m.onnx", "m.onnx.data"]
    assert_gives("m.onnx", wanted)


def test_expanding_again_replaces_both_files():
    saved("a/m.onnx", 1), expand("a/m.onnx", "p.onnx"), expand("a/m.onnx", "up.onnx")
    wanted = saved("b/m.onnx", 2)
    expand("b/m.onnx", "p.onnx")
    assert sorted(os.listdir()) == ["a", "b", "p.onnx", "p.onnx.data", "up.onnx", "up.onnx.data"]
    assert_gives("p.onnx", wanted)


@pytest.mark.parametrize(
    ("keep", "name"),
    [(os.rename, "old.onnx"), (os.rename, "old"), (shutil.copy, "old.onnx"), (shutil.copy, "p.onnx.bak")],
)
def test_an_earlier_result_under_another_name_keeps_its_data(keep, name):
    first, second = saved("a/m.onnx", 1), saved("b/m.onnx", 2)
    expand("a/m.onnx", "p.onnx")
    keep("p.onnx", name)
    for _ in range(2):
        assert "p.onnx.1.data" in messages(expand("b/m.onnx", "p.onnx").stderr, "WARNING")[0]
        assert_gives(name, first), assert_gives("p.onnx", second)
    assert sorted(map(str, Path().glob("*.data"))) == ["p.onnx.1.data", "p.onnx.data"]


def test_through_a_linked_output_the_data_lies_beside_the_real_file():
    wanted = saved("a/m.onnx")
    os.mkdir("store"), os.symlink("store/real.onnx", "link.onnx")
    expand("a/m.onnx", "link.onnx")
    assert sorted(os.listdir("store")) == ["real.onnx", "real.onnx.data"]
    assert_gives("store/real.onnx", wanted)
    expand("link.onnx", "again.onnx")
    assert_gives("again.onnx", wanted)


def test_stale_data_beside_a_linked_output_is_never_taken_for_the_new():
    saved("a/m.onnx", 1), expand("a/m.onnx", "p.onnx")
    os.mkdir("store"), os.remove("p.onnx"), os.symlink("store/p.onnx", "p.onnx")
    wanted = saved("b/m.onnx", 2)
    expand("b/m.onnx", "p.onnx"), expand("p.onnx", "again.onnx")
    assert_gives("again.onnx", wanted)


def test_a_model_in_hugging_faces_cache():
    wanted = saved("blobs/1a", location="model.onnx_data")
    os.rename("blobs/model.onnx_data", "blobs/2b")
    os.makedirs("snapshots/main/onnx")
    model, data = "snapshots/main/onnx/model.onnx", "snapshots/main/onnx/model.onnx_data"
    os.symlink("../../../blobs/1a", model), os.symlink("../../../blobs/2b", data)
    expand(model, "p.onnx")
    assert_gives("p.onnx", wanted)
    assert gkernel("verify", model).returncode == 0
    os.rename("blobs/2b", "2b"), os.remove(data), os.symlink("../../../2b", data)
    done = gkernel("expand", model, "-o", "q.onnx")
    assert (done.returncode, "outside the model's folder" in done.stderr) == (1, True)


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
def test_make_follows_the_data_files():
    def make(*flags):
        return subprocess.run(["make", *flags], capture_output=True, timeout=120).returncode

    saved("m.onnx")
    Path("Makefile").write_text(
        f"p.onnx: m.onnx\n\t'{GKERNEL}' expand $< -o $@ --depfile p.d\n-include p.d\n"
    )
    assert (make(), make("-q")) == (0, 0)
    os.remove("p.onnx.data")
    assert (make(), make("-q"), os.path.exists("p.onnx.data")) == (0, 0, True)
    os.remove("weights.bin")
    wanted = saved("m.onnx", 1, "renamed.bin")
    assert (make(), make("-q")) == (0, 0)
    assert_gives("p.onnx", wanted)
