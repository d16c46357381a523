"""`gkernel expand` and `verify` on model files."""

import os
import sys

import onnx
import pytest
from onnx import helper

from tests.support import gkernel, messages

from .models import assert_same, floats, model_of, one_node, run, value
from .test_private_ops import CASES

FEED = {"x": floats(2, 64)}


def saved(path, location=None):
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["a"]),
        helper.make_node("BiasGelu", ["a", "b"], ["y"], domain="com.microsoft"),
    ]
    stored = {"w": floats(64, 32), "b": floats(32)}
    model = model_of(nodes, [value("x", shape=["n", 64])], [value("y", shape=["n", 32])], stored)
    path.parent.mkdir(exist_ok=True)
    onnx.save(model, path, save_as_external_data=bool(location), location=location, size_threshold=0)
    return path


def relocated(path, **fields):
    model = onnx.load(path, load_external_data=False)
    for entry in model.graph.initializer[0].external_data:
        entry.value = fields.get(entry.key, entry.value)
    path.write_bytes(model.SerializeToString())


def test_expand_writes_the_model_and_a_table(workdir):
    done = gkernel(
        "expand", saved(workdir / "Model.ONNX"), "-o", "out.onnx", "--target", "onnx-core", "--without", "Erf"
    )
    assert (done.returncode, done.stdout) == (0, "")
    assert done.stderr.splitlines()[1].split()[:2] == ["com.microsoft.BiasGelu", "1"]
    assert_same(run("out.onnx", FEED), run("Model.ONNX", FEED))


def test_external_data_is_copied_beside_the_output(workdir):
    source = saved(workdir / "in" / "m.onnx", "weights.bin")
    wanted = run(source, FEED)
    assert gkernel("expand", source, "-o", "out.onnx", "--depfile", "out.d").returncode == 0
    assert "weights.bin" in (workdir / "out.d").read_text()
    (workdir / "in" / "weights.bin").unlink()
    onnx.checker.check_model("out.onnx", full_check=True)
    assert_same(run("out.onnx", FEED), wanted)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"location": "../copy.bin"}, "outside the model's folder"),
        ({"location": "link.bin"}, "outside the model's folder"),
        ({"location": "{workdir}/copy.bin"}, "outside the model's folder"),
        ({"location": "other.bin"}, "is missing"),
        ({"offset": "4000"}, "the file has only"),
        ({"offset": "first"}, "not a number"),
        ({"length": "16"}, "cannot be 16 bytes"),
    ],
)
def test_external_data_that_is_not_where_it_must_be(workdir, fields, cause):
    source = saved(workdir / "in" / "m.onnx", "weights.bin")
    (workdir / "copy.bin").write_bytes((workdir / "in" / "weights.bin").read_bytes())
    (workdir / "in" / "link.bin").symlink_to(workdir / "copy.bin")
    relocated(source, **{key: text.format(workdir=workdir) for key, text in fields.items()})
    done = gkernel("expand", source, "-o", "out.onnx")
    assert done.returncode == 1
    assert cause in messages(done.stderr)[0]
    assert sorted(os.listdir()) == ["copy.bin", "in"]


@pytest.mark.parametrize("output", ["m.onnx", "out.onnx.data", "out.onnx"])
def test_neither_the_model_nor_its_data_is_overwritten(workdir, output):
    saved(workdir / "m.onnx", "out.onnx.data")
    before = {path: path.read_bytes() for path in workdir.iterdir()}
    assert gkernel("expand", "m.onnx", "-o", output).returncode == 2
    assert {path: path.read_bytes() for path in workdir.iterdir()} == before


def test_a_model_is_not_written_without_its_data(workdir):
    saved(workdir / "m.onnx", "weights.bin")
    (workdir / "out.onnx.data").mkdir()
    assert gkernel("expand", "m.onnx", "-o", "out.onnx").returncode == 1
    assert sorted(os.listdir()) == ["m.onnx", "out.onnx.data", "weights.bin"]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[: len(data) // 2], "cut short or damaged"),
        (lambda data: b"", "no graph"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "git lfs pull"),
    ],
)
def test_a_damaged_file(workdir, damage, cause):
    path = saved(workdir / "m.onnx")
    path.write_bytes(damage(path.read_bytes()))
    done = gkernel("expand", "m.onnx", "-o", "out.onnx")
    assert (done.returncode, os.listdir()) == (1, ["m.onnx"])
    assert messages(done.stderr)[0].startswith("m.onnx: ") and cause in done.stderr


def test_each_kind_that_is_left_is_listed_once(workdir):
    nodes = [helper.make_node("Gelu", ["x"], [name], domain="com.microsoft", fast=1) for name in "ab"]
    nodes.append(helper.make_node("Inverse", ["x"], ["y"], domain="com.microsoft"))
    onnx.save(
        model_of(nodes, [value("x", shape=[2, 2])], [value(name, shape=[2, 2]) for name in "aby"]), "m.onnx"
    )
    done = gkernel("expand", "m.onnx", "-o", "out.onnx")
    assert (done.returncode, os.listdir()) == (3, ["m.onnx"])
    assert messages(done.stderr)[:2] == [
        "m.onnx: cannot expand 2 x com.microsoft.Gelu: the attr 'fast' is not supported",
        "m.onnx: cannot expand 1 x com.microsoft.Inverse: "
        "it is not standard at the model's opset, and has no adapter",
    ]
    done = gkernel("expand", "m.onnx", "-o", "out.onnx", "--partial")
    assert (done.returncode, len(messages(done.stderr, "WARNING"))) == (0, 2)
    assert onnx.load("out.onnx").graph.node == nodes


def test_verify_passes_the_adapter_and_fails_a_wrong_one(workdir):
    saved(workdir / "m.onnx", "weights.bin")
    done = gkernel("verify", "m.onnx")
    assert done.returncode == 0
    assert "1 x com.microsoft.BiasGelu f32[?,32] f32[32]" in done.stdout
    (workdir / "wrong.py").write_text(
        "from expanders import expand_gelu\nfrom expanders.onnx import adapter\n"
        "adapter('BiasGelu', 'com.microsoft')(lambda x, bias: expand_gelu(x) + bias)\n"
    )
    done = gkernel("--plugin", "wrong.py", "verify", "m.onnx")
    assert done.returncode == 1
    assert "MISMATCH" in done.stdout


@pytest.mark.parametrize("name", sorted({name.split("-")[0]: name for name in CASES}.values()))
@pytest.mark.parametrize("sizes", ["known", "named"])
def test_verify_finds_inputs_for_every_private_op(workdir, name, sizes):
    op, inputs, outputs, attrs = CASES[name]
    onnx.save(one_node(op, inputs, outputs, 13, sizes, **attrs)[0], "m.onnx")
    lines = gkernel("verify", "m.onnx").stdout.splitlines()
    assert [line.rpartition(": ")[2] for line in lines] == ["the same in onnxruntime"] * 2 + [
        "2 passed, 0 failed"
    ]


def test_the_library_needs_only_the_package_imported():
    done = gkernel(
        "-c", "import expanders; print(expanders.onnx.expand_model.__name__)", command=sys.executable
    )
    assert done.stdout == "expand_model\n"
