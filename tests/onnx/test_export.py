"""Requests and graphs as ONNX models."""

import json

import numpy as np
import onnx
import pytest

import expanders
from expanders.onnx import export
from expanders.onnx.targets import FUSED
from tests.composites import composite
from tests.support import (
    CASES,
    DATA,
    SHARED,
    assert_meets_case,
    case_inputs,
    described,
    gkernel,
    jsonl,
    needs_shared,
    numpy_dtype,
    request,
    save,
)

from .models import assert_same, floats, op_types, run, run_reference

NETWORK_CASES = [case for path in sorted(DATA.glob("networks/*.jsonl")) for case in jsonl(path)]
ALL_CASES = {**CASES, **{case["id"]: case for case in NETWORK_CASES}}


def results_of(model, inputs):
    onnx.checker.check_model(model, full_check=True)
    assert len(model.graph.input) == len(inputs)
    feed = {declared.name: array for declared, array in zip(model.graph.input, inputs)}
    exotic = {onnx.TensorProto.DOUBLE, onnx.TensorProto.BFLOAT16}
    is_exotic = any(
        each.type.tensor_type.elem_type in exotic for each in (*model.graph.input, *model.graph.output)
    )
    return (run_reference if is_exotic else run)(model, feed)


def is_complex(case):
    return "complex" in json.dumps(case["request"])


@pytest.mark.parametrize("name", ALL_CASES)
def test_every_case_is_right(name):
    case = ALL_CASES[name]
    if is_complex(case):
        with pytest.raises(expanders.Declined, match="complex"):
            export(case["request"])
        return
    for opset in (11, 18) if "bfloat16" not in json.dumps(case["request"]) else (13,):
        model = export(case["request"], opset)
        assert not op_types(model) & FUSED
        results, count = results_of(model, case_inputs(case)), len(case["outputs"])
        written = sorted(map(int, case.get("writes", {})))
        assert len(results) == count + len(written)
        assert_meets_case(case, results[:count], dict(zip(written, results[count:])))


def interface(values):
    return {
        each.name: [dim.dim_param or dim.dim_value for dim in each.type.tensor_type.shape.dim]
        for each in values
    }


def test_names_are_the_ops_own_and_unknown_sizes_get_one():
    model = export(request("LayerNorm f32[-1,-1] f32[-1] f32[-1] epsilon=0"))
    assert list(interface(model.graph.input)) == ["x", "gamma", "beta"]
    assert interface(model.graph.output) == {
        "y": ["x_dim0", "x_dim1"],
        "mean": ["x_dim0", 1],
        "variance": ["x_dim0", 1],
    }
    x, ones = np.array([[1, 3], [0, 8], [5, 4]], "float32"), np.ones(2, "float32")
    y, mean, variance = results_of(model, [x, ones, ones])
    assert (y.tolist(), mean.ravel().tolist(), variance.ravel().tolist()) == (
        [[0, 2], [0, 2], [2, 0]],
        [2, 4, 4.5],
        [1, 16, 0.25],
    )


@pytest.mark.parametrize("block", jsonl(DATA / "blocks.jsonl"), ids=lambda block: block["id"])
def test_whole_networks(block):
    graph = block["graph"]
    model = export(graph)
    assert [each.name for each in model.graph.output] == [
        each["tensor_name"] for each in graph["output_desc"]
    ]
    assert model.graph.node[0].name.startswith(f"{graph['op_desc'][0]['name']}_0/")
    results = results_of(model, case_inputs({"request": graph, "inputs": block["inputs"]}))
    wanted = [
        np.reshape(values, got.shape).astype(got.dtype) for values, got in zip(block["outputs"], results)
    ]
    assert_same(results, wanted, 2e-2 if "float16" in json.dumps(graph) else 1e-4)


def test_an_extreme_is_nan_where_an_element_is():
    x = np.array([[1, np.nan, 9], [1, 7, 2]], "float32")
    index, largest = results_of(export(request("ArgMaxWithValue f32[2,3] axis=1")), [x])
    np.testing.assert_array_equal(largest, [np.nan, 7])
    assert index.tolist() == [1, 1]


@pytest.mark.parametrize("dtype", ["i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64"])
@pytest.mark.parametrize("opset", [11, 18])
def test_every_integer_type_runs(dtype, opset):
    document = request(f"DivMod {dtype}[4] {dtype}[4] rounding_mode=floor")
    stored = numpy_dtype(described(document, "input_desc")[0]["data_type"])
    x, y = np.array([7, -7, 7, -128]).astype(stored), np.array([2, 2, -2, 3]).astype(stored)
    np.testing.assert_array_equal(results_of(export(document, opset), [x, y])[0], x // y)
    (rectified,) = results_of(export(request(f"ReLU {dtype}[4]"), opset), [x])
    np.testing.assert_array_equal(rectified, np.maximum(x, 0))


@pytest.mark.parametrize(
    ("node", "x", "wanted"),
    [
        ("ReduceSum x axis=0 keep_dims=true -> i64[1]", [2**60 + 1, -(2**40) - 5, 2], [2**60 - 2**40 - 2]),
        ("ReduceSum x axis=0 keep_dims=true -> i64[1]", [-(2**63), 2**63 - 1, 2], [1]),
        ("ReduceSum x axis=0 keep_dims=true -> u64[1]", [2**63 + 1, 2**62, 2], [3 * 2**62 + 3]),
        ("ReduceProd x axis=0 keep_dims=true -> i64[1]", [3**20, -(3**18), 3], [-(3**39)]),
        ("Pow x i64:3 -> i64[3]", [3**13, -(3**13), 0], [3**39, -(3**39), 0]),
        ("Pow i64:3 x -> i64[3]", [39, 0, 1], [3**39, 1, 3]),
    ],
)
def test_long_integers_keep_all_their_bits_in_onnxruntime(node, x, wanted):
    dtype = "uint64" if "u64" in node else "int64"
    model = export(composite(f"x:{dtype}[3]", f"y = {node}", outputs="y"))
    assert results_of(model, [np.array(x, dtype)])[0].tolist() == wanted


def test_a_backward_graph_with_a_scatter(workdir):
    save("gather.json", request("Gather f32[2,5,3] i32[2,2] axis=1"))
    indices, dy = np.array([[4, 1], [-1, 4]], "int32"), floats(2, 2, 2, 3)
    wanted = np.zeros((2, 5, 3), "float32")
    np.add.at(wanted, (slice(None), indices), dy)
    save("all.json", {"primitives": ["ScatterAdd", "BroadcastTo", "Reshape", "Gather"]})
    graph = json.loads(gkernel("grad", "gather.json", "--target", "all.json").stdout)
    for opset in (11, 18):
        assert_same(results_of(export(graph, opset), [floats(2, 5, 3), indices, dy]), [wanted])


@needs_shared
@pytest.mark.parametrize(
    "path", sorted(SHARED.glob("public-graphs/*.inputs.npz")), ids=lambda path: path.name
)
def test_public_graphs_keep_their_values(path):
    text = path.with_name(path.name.replace(".inputs.npz", ".json")).read_text()
    graph, inputs = json.loads(text), list(np.load(path).values())
    wanted = np.load(str(path).replace(".inputs.", ".outputs.")).values()
    model = export(graph)
    assert [each.name for each in model.graph.input] == [
        each["tensor_name"] for each in described({"input_desc": graph["input_desc"] or []}, "input_desc")
    ]
    tolerance = 2e-2 if "float16" in text else 1e-3
    for got, expected in zip(results_of(model, inputs), wanted):
        np.testing.assert_allclose(got.ravel(), expected.ravel(), tolerance, tolerance)


def test_the_command(workdir):
    save("add.json", request("AssignAdd f32[] f32[]"))
    assert (
        gkernel("export", "add.json", "-o", "add.onnx", "--opset", "13", "--depfile", "add.d").returncode == 0
    )
    model = onnx.load("add.onnx")
    assert model.opset_import[0].version == 13
    assert [each.tolist() for each in results_of(model, [np.float32([1]), np.float32([2])])] == [[3], [3]]
    assert "add.json" in (workdir / "add.d").read_text()


@pytest.mark.parametrize(
    ("text", "options", "status", "cause"),
    [
        ("CAbs c64[2]", (), 3, "complex"),
        ("GeLU f32[-2]", (), 3, "rank"),
        ("GeLU bf16[2]", ("--opset", "11"), 3, "bfloat16"),
        ("GeLU f32[2]", ("--opset", "9"), 2, "from 11"),
        ("LayerNorm f32[2,3] f32[4] f32[3]", (), 1, "input_desc[1].shape"),
    ],
)
def test_the_command_refuses(workdir, text, options, status, cause):
    done = gkernel("export", "-o", "out.onnx", *options, stdin=request(text))
    assert (done.returncode, list(workdir.iterdir())) == (status, [])
    assert cause in done.stderr
