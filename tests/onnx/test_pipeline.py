"""A model is a graph like any other: its sizes are fixed, it is folded, and it goes to any target."""

import json
import os

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper, parser

from expanders import Declined
from expanders.onnx import expand_model, export
from tests.support import DATA, gkernel, messages, request, save

from .models import Weight, assert_same, floats, model_of, one_node, op_types, run, value, weights
from .test_models import parsed
from .whole_models import in_a_session, in_the_interpreter

SMALL, SMALL_ONNX = DATA / "small-target.json", DATA / "small-onnx-target.json"
W, B, X = floats(40, 32), floats(40), floats(2, 3, 32)
WANTED = np.tanh(X.reshape(6, 32) @ W.T + B)


def layer(path="m.onnx", **saving):
    """tanh(x w^T + b) over x's rows, as an exporter writes it."""
    model = parsed(
        """g (float[batch, length, 32] x) => (float[rows, 40] y) <int64[1] last = {32}> {
            leading = Shape<end = 2>(x)  rows = ReduceProd(leading)  shape = Concat<axis = 0>(rows, last)
            flat = Reshape(x, shape)  wt = Transpose(w)  a = MatMul(flat, wt)  c = Add(a, b)  y = Tanh(c)
        }"""
    )
    model.graph.initializer.extend([numpy_helper.from_array(W, "w"), numpy_helper.from_array(B, "b")])
    onnx.save(model, path, **saving)
    return path


def succeeds(*arguments):
    done = gkernel(*arguments)
    assert done.returncode == 0, done.stderr
    return done


def dims(declared):
    return [dim.dim_param or dim.dim_value for dim in declared.type.tensor_type.shape.dim]


@pytest.mark.parametrize(
    "sizes", [["--dim=batch=2", "--dim=length=3"], ["--dim=batch=2,length=3"], ["--input-shape=x=2,3,32"]]
)
def test_a_model_becomes_a_graph_and_its_weights(workdir, sizes):
    succeeds("expand", layer(), "--target", SMALL, *sizes, "-o", "g.json", "--depfile", "g.d")
    graph = json.loads((workdir / "g.json").read_text())
    assert sorted(os.listdir()) == ["g.d", "g.json", "g.safetensors", "m.onnx"]
    assert [each["shape"] for (each,) in graph["input_desc"]] == [[2, 3, 32], [32, 40], [40]]
    assert {op["name"] for op in graph["op_desc"]} <= set(json.loads(SMALL.read_text())["primitives"])
    assert_same([in_the_interpreter("g.json", {"x": X})["y"]], [WANTED])


def test_a_graphs_weights_follow_it_into_a_model_and_another_folder(workdir):
    succeeds("expand", layer(), "--target", SMALL, "--input-shape=x=2,3,32", "-o", "g.json")
    succeeds("export", "g.json", "-o", "back.onnx")
    assert_same(run("back.onnx", {"x": X}), [WANTED])
    (workdir / "other").mkdir()
    succeeds("expand", "g.json", "-o", "other/h.json")
    assert_same([in_the_interpreter("other/h.json", {"x": X})["y"]], [WANTED])
    os.remove("g.safetensors")
    done = gkernel("export", "g.json", "-o", "back.onnx")
    assert (done.returncode, "weights are missing" in done.stderr) == (1, True)


def test_somebody_elses_safetensors_file_is_left_alone(workdir):
    (workdir / "model.safetensors").write_bytes(b"the checkpoint")
    succeeds("expand", layer(), "--target", SMALL, "--input-shape=x=2,3,32", "-o", "model.json")
    assert (workdir / "model.safetensors").read_bytes() == b"the checkpoint"
    assert_same([in_the_interpreter("model.json", {"x": X})["y"]], [WANTED])


@pytest.mark.parametrize(("target", "output"), [(SMALL, "g.json"), (SMALL_ONNX, "o.onnx")])
def test_a_size_that_is_needed_names_its_option(workdir, target, output):
    done = gkernel("expand", layer(), "--target", target, "--dim", "batch=2", "-o", output)
    if target is SMALL_ONNX:
        # One free size is a -1 in the Reshape.
        assert done.returncode == 0
        assert_same(run(output, {"x": X}), [WANTED])
        model = parsed("g (float[n] x, float[?, 2] z) => (int64[1] y) { y = Shape(x) }")
        onnx.save(model, "m.onnx")
        done = gkernel("expand", "m.onnx", "--target", target, "-o", "other.onnx")
        assert (done.returncode, "--dim n=N --input-shape z=N,2" in done.stderr) == (3, True)
    else:
        model = parsed("g (float[n, m] x) => (float[n, 1] y) { y = ReduceMean<axes = [1]>(x) }")
        onnx.save(model, "m.onnx")
        done = gkernel("expand", "m.onnx", "--target", target, "--dim", "n=2", "-o", "other.json")
        assert (done.returncode, "give --dim m=N" in done.stderr) == (3, True)
    assert not list(workdir.glob("other.*"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--dim", "bacth=1"], "it has batch, length"),
        (["--dim", "batch=-1"], "batch=1"),
        (["--dim", "batch=1", "--dim", "batch=2"], "two values"),
        (["--input-shape", "x=2,3,31"], "does not fit"),
        (["--input-shape", "x=2,3,32", "--dim", "batch=1"], "does not fit"),
        (["--input-shape", "z=2"], "no input named"),
        (["--opset", "10"], "from 11"),
        (["--opset", "13", "--target", "akg"], "no opset"),
        (["-o", "g.json"], "ONNX model"),
        (["--target", SMALL], "composite graph"),
    ],
)
def test_options_that_do_not_fit(workdir, options, cause):
    done = gkernel("expand", layer(), "-o", "out.onnx", *options)
    assert (done.returncode, os.listdir()) == (2, ["m.onnx"])
    assert cause in done.stderr


def test_the_target_decides_a_requests_format_too(workdir):
    save("r.json", request("Softmax f32[2,3]"))
    assert gkernel("expand", "r.json", "-o", "r.onnx").returncode == 2
    assert gkernel("export", "r.json", "-o", "g.json").returncode == 2
    succeeds("expand", "r.json", "--target", SMALL_ONNX, "-o", "r.onnx")
    model, x = onnx.load("r.onnx"), floats(2, 3)
    assert op_types(model) <= {"Constant", *json.loads(SMALL_ONNX.read_text())["ops"]}
    assert model == export(request("Softmax f32[2,3]"), target=SMALL_ONNX)
    assert_same(run(model, {"x": x}), [np.exp(x) / np.exp(x).sum(1, keepdims=True)])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("m.ort", b"\x14\0\0\0ORTM", ".ort format"),
        ("m.onnx", b"\x14\0\0\0ORTM", ".ort format"),
        ("m.onnxtxt", b"<ir_version: 10>", "text format"),
        ("m.onnx", b"<\n ir_version: 10>", "text format"),
        ("m.pb", one_node("Relu", [floats(3)])[0].SerializeToString(), "ONNX model"),
    ],
    ids=range(5),
)
def test_other_formats_are_refused_by_name(workdir, name, content, cause):
    (workdir / name).write_bytes(content)
    done = gkernel("expand", name, "-o", "out")
    assert (done.returncode, cause in done.stderr) == (1, True)


def test_fixed_sizes_fold_shape_arithmetic_and_a_weights_transpose(workdir):
    succeeds("expand", layer(), "--dim", "batch=2,length=3", "-o", "out.onnx")
    model = onnx.load("out.onnx")
    assert op_types(model) == {"Constant", "Reshape", "MatMul", "Add", "Tanh"}
    assert (dims(model.graph.input[0]), dims(model.graph.output[0])) == ([2, 3, 32], [6, 40])
    assert sorted(list(each.dims) for each in model.graph.initializer) == [[32, 40], [40]]
    assert_same(run(model, {"x": X}), [WANTED])


def test_folding_does_not_blow_a_small_constant_up():
    model = parsed(
        """g (float[n, n] x) => (float[n, n] y) <int64 zero = {0}, int64 one = {1}, int64[1] last = {1}> {
            shape = Shape(x)  n = Gather(shape, zero)  count = Range(zero, n, one)
            column = Unsqueeze(count, last)  mask = Less(column, count)
            twos = ConstantOfShape<value = float[1] {2}>(shape)  y = Where(mask, x, twos)
        }"""
    )
    assert op_types(expand_model(model, dims={"n": 8})) == {"Constant", "Where"}
    for target in ("onnx", SMALL_ONNX):
        large, x = expand_model(model, target, dims={"n": 1000}), floats(1000, 1000)
        assert large.ByteSize() < 20_000
        assert_same(run(large, {"x": x}), run(model, {"x": x}))


@pytest.mark.parametrize("size", [0, 2])
@pytest.mark.parametrize("target", [SMALL, SMALL_ONNX, "onnx"])
def test_an_if_on_a_size_and_an_empty_cache(workdir, size, target):
    model = parsed(
        """g (float[past, 2] cache, float[1, 2] x) => (float[?, 2] y, float[2] total) <int64 zero = {0}> {
            shape = Shape(cache)  past = Gather(shape, zero)  is_first = Equal(past, zero)
            t = If(is_first) <then_branch = a () => (float[?, 2] t) { t = Neg(x) },
                              else_branch = b () => (float[?, 2] u) { u = Abs(x) }>
            y = Concat<axis = 0>(cache, t)
            total = ReduceSumSquare<axes = [0], keepdims = 0>(cache)
        }"""
    )
    model.graph.node[3].attribute[0].g.node[0].output[0] = model.graph.node[3].attribute[0].g.output[
        0
    ].name = "v"
    onnx.save(model, "m.onnx")
    feed, output = {"cache": floats(size, 2), "x": floats(1, 2)}, "o.json" if target is SMALL else "o.onnx"
    succeeds("expand", "m.onnx", "--target", target, "--dim", f"past={size}", "-o", output)
    got = (in_the_interpreter if target is SMALL else in_a_session)(output, feed)
    assert_same(list(got.values()), run(model, feed))
    assert target is SMALL or "If" not in op_types(onnx.load(output))


def test_the_opset_moves_inside_subgraphs_and_the_ir_version_follows():
    model = parsed(
        """g (float[n, 3] x, bool c) => (float[n, 1] y) <int64[1] axes = {1}> {
            y = If(c) <then_branch = a () => (float[n, 1] t) { t = ReduceMax(x, axes) },
                       else_branch = b () => (float[n, 1] u) { g = Gelu(x)  u = ReduceSum(g, axes) }>
        }""",
        opset=21,
    )
    for opset, ir_version in ((11, 6), (13, 7), (23, 11)):
        moved = expand_model(model, opset=opset)
        onnx.checker.check_model(moved, full_check=True)
        assert (moved.opset_import[0].version, moved.ir_version) == (opset, ir_version)
        for condition in (True, False):
            feed = {"x": floats(2, 3), "c": np.array(condition)}
            assert_same(run(moved, feed), run(model, feed))


def test_a_node_is_not_left_in_where_the_new_opset_would_change_its_meaning():
    model = one_node("Softmax", [floats(2, 3, 4)], opset=13, axis=1)[0]
    with pytest.raises(Declined, match="Softmax"):
        expand_model(model, {"opset": 11, "ops": ["Softmax"]}, partial=True)


@pytest.mark.parametrize("target", ["onnx", SMALL])
def test_the_gradient_of_a_model(workdir, target):
    dy, output = floats(6, 40), "b.json" if target is SMALL else "b.onnx"
    inner = dy * (1 - WANTED**2)
    evaluate = in_the_interpreter if target is SMALL else in_a_session
    succeeds("grad", layer(), "--target", target, "--input-shape=x=2,3,32", "-o", output)
    assert_same(list(evaluate(output, {"x": X, "grad_y": dy}).values()), [(inner @ W).reshape(X.shape)])
    succeeds("grad", "m.onnx", "--target", target, "--input-shape=x=2,3,32", "--wrt", "b,w", "-o", output)
    got = evaluate(output, {"x": X, "grad_y": dy})
    assert_same([got["grad_b"], got["grad_w"]], [inner.sum(0), inner.T @ X.reshape(6, 32)])


def test_an_expanded_nodes_metadata_goes_to_its_steps():
    model = one_node("com.microsoft.BiasGelu", [floats(2, 4), weights(4)])[0]
    model.graph.node[0].metadata_props.add(key="layer", value="3")
    nodes = expand_model(model).graph.node
    assert len(nodes) > 2
    assert {(each.key, each.value) for node in nodes for each in node.metadata_props} == {("layer", "3")}
    assert all(node.metadata_props for node in nodes)


@pytest.mark.parametrize("external", [False, True])
def test_a_model_with_nothing_to_expand_is_as_it_was(workdir, external):
    layer(save_as_external_data=external, location="m.data")
    succeeds("expand", "m.onnx", "-o", "out.onnx")
    before, after = onnx.load("m.onnx"), onnx.load("out.onnx")
    del before.opset_import[1]
    assert after == before


def test_an_expanded_node_reads_its_weights_as_they_are_stored():
    model, feed = one_node("com.microsoft.FusedMatMul", [floats(2, 32), weights(40, 32)], transB=1)
    expanded = expand_model(model)
    assert expanded.graph.initializer == model.graph.initializer
    assert_same(run(expanded, feed), run(model, feed))


def test_a_result_that_would_not_have_its_declared_dtype_is_declined():
    with pytest.raises(Declined, match="'y' is declared as float16"):
        expand_model(parsed("g (float[2] x) => (float16[2] y) { y = com.microsoft.Gelu(x) }"))


@pytest.mark.parametrize("dtype", ["bfloat16", "bool", "uint8"])
def test_weights_of_any_dtype_are_found_again(workdir, dtype):
    table = np.arange(400).reshape(100, 4).astype(dtype)
    model = one_node("Gather", [Weight(table), np.array([3, 0])], sizes="known")[0]
    onnx.save(model, "m.onnx")
    succeeds("expand", "m.onnx", "--target", "akg", "-o", "g.json")
    succeeds("export", "g.json", "-o", "back.onnx")
    (stored,) = onnx.load("back.onnx").graph.initializer
    assert (stored.name, numpy_helper.to_array(stored).tobytes()) == ("x0", table.tobytes())


def test_weights_in_a_list_of_inputs_at_ir_version_3():
    model, feed = one_node(
        "com.microsoft.FusedMatMul", [floats(2, 4), weights(3, 4)], opset=8, transB=1, alpha=2.0
    )
    model.ir_version = 3
    model.graph.input.append(value("x1", shape=[3, 4]))
    model.graph.output[0].CopyFrom(value("y", shape=["n", 3]))
    for opset in (None, 13):
        expanded = expand_model(model, opset=opset)
        onnx.checker.check_model(expanded, full_check=True)
        assert_same(run(expanded, feed), run(model, feed))


def test_a_default_of_an_input_can_still_be_overridden():
    model = parsed(
        "g (float[2] x, float[2] w) => (float[2] y) { v = Neg(w)  y = com.microsoft.BiasGelu(x, v) }"
    )
    model.graph.initializer.append(numpy_helper.from_array(floats(2), "w"))
    expanded = expand_model(model, input_shapes={"x": [2]})
    for feed in ({"x": floats(2)}, {"x": floats(2), "w": floats(2)}):
        assert_same(run(expanded, feed), run(model, feed))


def test_a_model_that_a_session_saved_still_loads(workdir):
    nodes = [
        helper.make_node("Attention", ["x", "qkv", "bias"], ["a"], domain="com.microsoft", num_heads=2),
        helper.make_node("MatMul", ["a", "w"], ["p"]),
        helper.make_node("Add", ["p", "b"], ["y"]),
    ]
    stored = {"qkv": floats(8, 24), "bias": floats(24), "w": floats(8, 8), "b": floats(8)}
    onnx.save(model_of(nodes, [value("x", shape=[2, 3, 8])], [value("y", shape=[2, 3, 8])], stored), "m.onnx")
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = "saved.onnx"
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    onnxruntime.InferenceSession("m.onnx", options)
    succeeds("expand", "saved.onnx", "-o", "out.onnx")
    feed = {"x": floats(2, 3, 8)}
    assert_same([in_a_session("out.onnx", feed)["y"]], run("m.onnx", feed))


def test_partial_keeps_an_opset_import():
    model = parser.parse_model(
        '<ir_version: 10, opset_import: ["": 17]> g (float[2] x) => (float[2] y) { y = mine.Cube(x) }'
    )
    assert [each.domain for each in expand_model(model, partial=True).opset_import] == ["", "mine"]


def test_a_refusal_does_not_blame_the_nodes_after_it():
    model = parsed(
        """g (float[n, 4] x) => (float[n, 4] y) {
            a = mine.Cube(x)  b = Neg(a)  y = com.microsoft.MultiHeadAttention<num_heads = 2>(b, b, b)
        }""",
        imports=', "mine": 1',
    )
    with pytest.raises(Declined, match=r"mine\.Cube") as caught:
        expand_model(model)
    assert "MultiHeadAttention" not in str(caught.value)


def doubling(innermost):
    header = '<domain: "mine", opset_import: ["": 17, "com.microsoft": 1, "mine": 1]>'
    functions = [
        f"{header} F{at} (x) => (y) {{ a = mine.F{at + 1}(x)  y = mine.F{at + 1}(a) }}" for at in range(30)
    ]
    body = f"{' '.join(functions)} {header} F30 (x) => (y) {{ y = {innermost}(x) }}"
    return parsed(f"g (float[2] x) => (float[2] y) {{ y = mine.F0(x) }} {body}", imports=', "mine": 1')


def test_functions_that_would_take_gigabytes_inlined():
    with pytest.raises(Declined, match="limit of 500,000 nodes"):
        expand_model(doubling("com.microsoft.Gelu"))
    assert len(expand_model(doubling("Neg")).functions) == 31


@pytest.mark.parametrize(
    ("damage", "status", "cause"),
    [
        (lambda model: model.graph.node[0].output.__setitem__(0, ""), 1, "no output with a name"),
        (lambda model: setattr(model.opset_import[0], "version", 2**62), 3, "newer than"),
        (lambda model: setattr(model.opset_import[0], "version", 6), 3, "older than 7"),
        (lambda model: model.graph.node.append(model.graph.node[0]), 1, "given twice"),
        (lambda model: model.graph.initializer[0].dims.append(5), 1, "x1"),
    ],
)
def test_a_damaged_model_gets_a_sentence(workdir, damage, status, cause):
    model = one_node("com.microsoft.FusedMatMul", [floats(2, 5), weights(5)], transB=1)[0]
    damage(model)
    onnx.save(model, "m.onnx")
    done = gkernel("expand", "m.onnx", "-o", "out.onnx", "--input-shape=x0=2,5")
    assert (done.returncode, os.listdir()) == (status, ["m.onnx"])
    assert cause in messages(done.stderr)[0]
