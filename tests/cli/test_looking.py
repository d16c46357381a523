"""`show`, `ops`, `schema` and `request`."""

import json
import os
import shutil
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import jsonschema_rs
import numpy as np
import pytest

from expanders.expansion import catalogue
from expanders.render import op_schema

from ..support import BIN, CASES, ROOT, gkernel, graph_of, request, save

pytestmark = pytest.mark.usefixtures("workdir")
needs_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
MEAN = "ReduceMean f32[8,4] axis=1 keep_dims=true"


@pytest.mark.parametrize(("document", "x", "y"), [(request(MEAN), "x", "y"), (graph_of(MEAN), "t0", "t2")])
def test_show_prints_one_line_a_node(document, x, y):
    assert gkernel("show", stdin=document).stdout.splitlines() == [
        "graph main for cuda",
        f"{x}: f32[8,4] = input",
        f"t1: f32[8,1] = ReduceSum({x}, axis=[1])",
        f"{y}: f32[8,1] = RealDiv(t1, 4.0)",
        f"return {y}",
    ]


@pytest.mark.parametrize(
    ("text", "flags", "inputs", "outputs"),
    [
        ("AddN f32[2] f32[2]", "", "xs1 xs2", "y"),
        ("TanhGrad f32[2] f32[2]", "", "y dy", "dx"),
        ("RmsNorm f32[2,4] f32[4]", "--grad", "x gamma dy drstd", "dx, dgamma"),
        ("RmsNorm f32[2,4] f32[4]", "--grad --of y --wrt gamma", "x gamma dy", "dgamma"),
        ("TanhGrad f32[2] f32[2]", "--grad", "y dy ddx", "dy', ddy"),
    ],
)
def test_a_requests_tensors_have_the_ops_own_names(text, flags, inputs, outputs):
    lines = gkernel("show", *flags.split(), stdin=request(text)).stdout.splitlines()
    assert [line.split(":")[0] for line in lines if line.endswith("= input")] == inputs.split()
    assert lines[-1] == f"return {outputs}"


def test_run_diff_and_pictures_use_those_names():
    path = save("r.json", request("RmsNorm f32[-1,4] f32[4]"))
    assert "gamma: f32[4]" in gkernel("show", path, "--format", "dot").stdout
    assert (
        "\n-gamma: f32[4] = input\n"
        in gkernel("diff", path, "-", stdin=graph_of("RmsNorm f32[-1,4] f16[4]")).stdout
    )
    np.savez("in.npz", x=np.full((1, 4), 1e3), gamma=np.full(4, 2.0))
    assert "y f32[-1,4]  min 2 max 2 " in gkernel("run", path, "--inputs", "in.npz").stdout
    summaries = gkernel("run", "--grad", "--wrt", "x", stdin=request("Softmax f32[-1,4]")).stdout
    assert summaries.startswith("output 0: dx f32[-1,4]  min ")


def test_show_leaves_onnx_to_export():
    done = gkernel("show", "-o", "g.ONNX", stdin=request(MEAN))
    assert (done.returncode, "gkernel export" in done.stderr, os.listdir()) == (2, True, [])


def test_dot_tells_inputs_reductions_steps_and_outputs_apart():
    lines = gkernel("show", "--format", "dot", stdin=request(MEAN)).stdout.splitlines()
    assert len({line.partition("fillcolor=")[2] for line in lines if "label=" in line}) == 4


@needs_graphviz
def test_a_name_stays_text_in_a_picture():
    name = '<b>"];x->y\\N&amp;\n'
    graph = json.dumps(graph_of(MEAN)).replace('"t0"', json.dumps(name))
    svg = ElementTree.fromstring(gkernel("show", "--format", "svg", stdin=graph).stdout)
    assert name.replace("\n", "\\n") + ": f32[8,4]" in [text.text for text in svg.iterfind(".//{*}text")]
    gkernel("show", "-o", "picture.PNG", stdin=graph)
    assert Path("picture.PNG").read_bytes()[:4] == b"\x89PNG"


def test_missing_graphviz_is_said_plainly():
    done = gkernel("show", "--format", "svg", stdin=request(MEAN), env={"PATH": str(BIN)})
    assert (done.returncode, len(done.stderr.splitlines()), "needs Graphviz" in done.stderr) == (1, 1, True)


def test_ops_lists_and_describes():
    assert len(gkernel("ops").stdout.splitlines()) == len(json.loads(gkernel("ops", "--json").stdout))
    assert len(gkernel("ops").stdout.splitlines()) == len(list(ROOT.glob("expanders/ops/*/expand_*.py")))
    assert "epsilon=1e-07" in gkernel("ops", "layernorm").stdout
    described = json.loads(gkernel("ops", "GkDropout", "--json").stdout)
    assert described["attrs"] == [{"name": "keep_prob", "takes": "a number in (0, 1]", "required": True}]
    done = gkernel("ops", "LayerNrom")
    assert (done.returncode, "LayerNorm" in done.stderr) == (3, True)


def test_ops_finds_part_of_a_name():
    listed = [line.split()[0] for line in gkernel("ops", "norm").stdout.splitlines()]
    assert listed == [cell.name for cell in catalogue.cells() if "Norm" in cell.name]
    assert {"LayerNorm", "RmsNormGrad", "ClipByNorm"} <= set(listed)
    assert [each["name"] for each in json.loads(gkernel("ops", "NORM", "--json").stdout)] == listed
    assert "\nOther ops that match:\nLayerNormGrad " in gkernel("ops", "LayerNorm").stdout


def test_ops_describes_a_primitive():
    lines = gkernel("ops", "stridedslice").stdout.splitlines()
    assert lines[0] == "StridedSlice (primitive): x -> y"
    assert [line.split()[1] for line in lines if line.startswith("  attr")] == ["begin", "end", "strides"]
    described = json.loads(gkernel("ops", "Iota", "--json").stdout)
    assert (described["targets"], described["lowering_rules"] > 0) == ([], True)
    assert "\nTanh (primitive)" in gkernel("ops", "Tanh").stdout


@pytest.mark.parametrize("name", ["envelope", "flat", "graph", "target"])
def test_schema_prints_the_shipped_file(name):
    printed = json.loads(gkernel("schema", name).stdout)
    jsonschema.Draft202012Validator.check_schema(printed)
    assert printed == json.loads((ROOT / "schemas" / f"{name}.json").read_text())


def test_the_schemas_agree_on_what_they_share():
    envelope, flat, graph = (
        json.loads((ROOT / "schemas" / f"{name}.json").read_text())["$defs"]
        for name in ("envelope", "flat", "graph")
    )
    assert envelope == flat
    assert (graph["dtype"], graph["shape"]) == (flat["dtype"], flat["shape"])


def test_each_ops_schema_accepts_its_cases_and_no_other_ops():
    for cell in catalogue.cells():
        validator = jsonschema_rs.Draft202012Validator(json.loads(json.dumps(op_schema.for_op(cell))))
        assert [
            name
            for name, case in CASES.items()
            if validator.is_valid(case["request"]) != (case["op"] == cell.name)
        ] == []


@pytest.mark.parametrize("flat", [False, True])
def test_an_ops_schema_refuses_what_its_signature_does(flat):
    validator = jsonschema.Draft202012Validator(json.loads(gkernel("schema", "dropoutgrad").stdout))
    validator.check_schema(validator.schema)
    arguments = [
        "f32[2] bool[2] keep_prob=1",
        "f32[2] keep_prob=1",
        "f32[2] f32[2] f32[2] keep_prob=1",
        "i32[2] f32[2] keep_prob=1",
        "f32[2] f32[2] keep_prob=1.5",
        "f32[2] f32[2] other=1",
    ]
    assert [validator.is_valid(request(f"DropoutGrad {each}", flat=flat)) for each in arguments] == [True] + [
        False
    ] * 5


def test_request_writes_what_expand_takes():
    written = gkernel(
        "request", "layernorm", "F16[32, 768]", "float16[768]", "f16[768]", "epsilon=1e-5"
    ).stdout
    tensors = [
        {"shape": shape, "data_type": "float16", "format": "DefaultFormat"}
        for shape in ([32, 768], [768], [768])
    ]
    info = {"name": "LayerNorm", "process": "cuda", "attr": [{"epsilon": 1e-5}], "input_desc": tensors}
    assert json.loads(written) == {"expand_info": info}
    flat = gkernel(
        "request", "ReduceMean", "f32[2,3]", "axis=0,-1", "keep_dims=False", "--flat", "--result", "f32[]"
    )
    assert json.loads(gkernel("expand", stdin=flat.stdout).stdout)["op"] == "ReduceMean"


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("Square f33[2]", 2, "a dtype is one of"),
        ("Square f32(2)", 2, "written like f32[8,128]"),
        ("Softmax f32[2] axsi=0", 2, "it has axis"),
        ("Softmax f32[2] axis=3", 1, "axis must be in"),
        ("Muls f32[2] other=nan", 1, "must be a number"),
        ("Sofmax f32[2]", 3, "Softmax"),
    ],
)
def test_request_refuses(arguments, status, words):
    done = gkernel("request", *arguments.split())
    assert (done.returncode, done.stdout, words in done.stderr) == (status, "", True)
