"""Attrs that an op does not declare: read, declined or ignored, and never passed over where they matter."""

import json

import numpy as np
import pytest

import expanders
from expanders import Declined, InvalidRequest
from expanders.expansion import catalogue
from expanders.ir.tensor import BUILT_IN
from expanders.support.errors import InvalidGraph
from expanders.wire.request import kernel_info

from .composites import composite
from .support import CASES, SHARED, graph_of, jsonl, needs_shared, outputs_of, request

X, IMAGE = "f32[2,3]", "f32[1,2,4,4]"
NORM, HEADS = f"LayerNorm {X} f32[3] f32[3]", "ScaledDotProductAttention " + "f32[1,2,3,4] " * 3
POOL, LOOKUP = f"MaxPool2D {IMAGE} kernel_size=2", "Embedding i32[2] f32[5,3]"
CONV = f"Conv2D {IMAGE} f32[3,2,3,3]"
TARGET = {"name": "all", "primitives": [*BUILT_IN.keys() - {"Fill"}]}


def reply(text):
    return expanders.expand(request(text), target=TARGET).to_json()


@pytest.mark.parametrize(
    ("call", "theirs", "ours"),
    [
        (f"Softmax {X}", "dim=0", "axis=0"),
        (f"SumExt {X}", "axis=0 keep_dims=true", "dim=0 keepdim=true"),
        (f"ReduceMean {X}", "axes=0 keepdims=1", "axis=0 keep_dims=true"),
        (f"ArgMaxWithValue {X}", "dimension=1", "axis=1"),
        (f"LeakyReLUExt {X}", "alpha=0.2", "negative_slope=0.2"),
        (NORM, "eps=0.5", "epsilon=0.5"),
        (f"GroupNorm {IMAGE} num_groups=2", "epsilon=0.5", "eps=0.5"),
        ("MatMul f32[3,3] f32[3,3]", "transpose_x1=true transB=1", "transpose_a=true transpose_b=true"),
        ("BatchMatMul f32[2,3,3] f32[2,3,3]", "adj_x2=true", "transpose_b=true"),
        (f"SmoothL1Loss {X} {X}", "sigma=2", "beta=2"),
        ("Split f32[4]", "num_split=2", "output_num=2"),
        (f"Var {X}", "ddof=0", "correction=0"),
        (POOL, "strides=1,1", "stride=1,1"),
        (HEADS, "causal=true scale_value=2", "is_causal=true scale=2"),
    ],
)
def test_another_name_is_read(call, theirs, ours):
    assert reply(f"{call} {theirs}") == reply(f"{call} {ours}") == reply(f"{call} {theirs} {ours}")
    assert reply(f"{call} {theirs}") != reply(call)


def test_softmax_over_dim_0_has_its_value():
    (y,) = outputs_of("Softmax f32[2,2] dim=0", np.log(np.float32([[1, 1], [3, 1]])))
    np.testing.assert_allclose(y, [[0.25, 0.5], [0.75, 0.5]], rtol=1e-6)


def test_two_names_of_one_attr_must_agree():
    with pytest.raises(InvalidRequest, match="axis and dim are one attr"):
        graph_of(f"Softmax {X} axis=1 dim=0")


@pytest.mark.parametrize(
    ("call", "telling", "neutral"),
    [
        (POOL, "dilation=2,2", "dilation=1,1"),
        (POOL, "pad_mode=same", "pad_mode=VALID"),
        (POOL, "pads=0,0,1,1", "pads=0,0,0,0"),
        (POOL, "auto_pad=SAME_UPPER", "auto_pad=NOTSET"),
        (f"AvgPool2D {IMAGE} kernel_size=2", "divisor_override=3", "divisor_override=null"),
        (HEADS, "dropout_p=0.1", "dropout_p=0.0"),
        (HEADS, "input_layout=BSND", "input_layout=BNSD"),
        (HEADS, "head_num=4", "head_num=2"),
        (HEADS, "sliding_window=2", "enable_gqa=true"),
        (LOOKUP, "padding_idx=0", "padding_idx=null"),
        (LOOKUP, "max_norm=1.0", "norm_type=2.0"),
        (CONV, "strides=2,2", "strides=1,1"),
        (CONV, "pad=1,1,1,1", "pad=0,0,0,0 mode=1 out_channel=3 kernel_size=3,3"),
        (CONV, "padding_mode=reflect", "padding_mode=zeros"),
        (NORM, "axis=0", "axis=1"),
        (NORM, "normalized_shape=2,3", "normalized_shape=3"),
        (f"RmsNorm {X} f32[3]", "axis=0", "axis=-1"),
        (f"L2Normalize {X}", "eps=0.5", "p=2"),
        (f"Gather {X} i32[2]", "dim=1", "batch_dims=0"),
        (f"HSigmoid {X}", "alpha=0.2", "alpha=0.16666667163372040"),
        (f"Softplus {X}", "beta=2", "beta=1 threshold=20"),
        (f"ReLU {X}", "inplace=true", "inplace=false"),
        (f"Softmax {X}", "dtype=float64", "dtype=float32"),
        (f"SquareSumV1 {X}", "keep_dims=true", "keep_dims=false"),
        (f"ReduceMean {X}", "noop_with_empty_axes=1", "noop_with_empty_axes=0"),
        (f"ArgMaxWithValue {X}", "select_last_index=1", "select_last_index=0"),
        (f"Var {X}", "unbiased=false", "unbiased=true"),
        (f"Addcmul {X} {X} {X} f32[1]", "value=2", "value=null"),
        (f"Dense {X} f32[4,3]", "activation=relu", "has_bias=false"),
        ("Split f32[4] output_num=2", "size_splits=1,3", "size_splits=2,2"),
        (f"RmsNorm {X} f32[3] epsilon=1", "epsilom=1", "zzz=1"),
        (f"Softmax {X}", "axsi=0", "N=2"),
        (f"BiasAdd {X} f32[3]", "fromat=NHWC", "pri_format=NC1HWC0"),
    ],
)
def test_an_attr_that_could_change_the_result_is_declined_unless_it_is_neutral(call, telling, neutral):
    name = telling.partition("=")[0]
    with pytest.raises(Declined, match=rf"attr\[\d\]\.{name}: .*{name}"):
        reply(f"{call} {telling}")
    assert reply(f"{call} {neutral}") == reply(call)


def test_a_near_miss_names_what_was_meant():
    with pytest.raises(Declined, match=r"did you mean epsilon\?"):
        graph_of(f"{NORM} epsilom=1")


BOOKKEEPING = """input_names output_names side_effect_mem side_effect_hidden use_locking N T SrcT DstT visited
    dyn_input_sizes inputNums IsFeatureMapInputList IsFeatureMapOutput pri_format io_format primitive_target
    input_is_dynamic_shape output_is_dynamic_shape cust_aicpu recompute in_strategy instance_name is_load
    is_backend_cast fusion stitch Akg enable_atomic_add parallel_dim_info comment dump _private""".split()  # noqa: SIM905


def test_every_op_ignores_bookkeeping():
    for document in {
        kernel_info(case["request"])["name"]: case["request"] for case in CASES.values()
    }.values():
        flat, info = "expand_info" not in document, kernel_info(document)
        notes = [{"name": name, "value": 7} if flat else {name: 7} for name in BOOKKEEPING]
        noted = {**info, "attr": [*(info.get("attr") or ()), *notes]}
        noted = noted if flat else {"expand_info": noted}
        graphs = [expanders.expand(each, target=TARGET).to_json() for each in (document, noted)]
        assert graphs[0] == graphs[1]


def test_what_an_op_assumes_is_not_an_attr_of_its_own():
    for cell in catalogue.cells():
        assert cell.signature.attr_keys.isdisjoint(cell.signature.assumed), cell


def expanded(*lines):
    return expanders.expand(composite("x:f32[2,2]", *lines, outputs="y"), target=TARGET)


@pytest.mark.parametrize(
    ("node", "want"),
    [
        ("MatMul x x transpose_x1=true -> f32[2,2]", [[10, 14], [14, 20]]),
        ("ReduceSum x dim=0 keepdim=true skip_mode=true -> f32[1,2]", [[4, 6]]),
        ("Transpose x dims=1,0 -> f32[2,2]", [[1, 3], [2, 4]]),
        ("Concat x x dim=1 N=2 -> f32[2,4]", [[1, 2, 1, 2], [3, 4, 3, 4]]),
        ("StridedSlice x begin=1,0 end=2,2 strides=1,1 begin_mask=0 -> f32[1,2]", [[3, 4]]),
        ("SumExt x axis=1 -> f32[2]", [3, 7]),
    ],
)
def test_a_node_reads_another_name(node, want):
    (y,) = expanders.run(expanded(f"y = {node}").dump(), [np.float32([[1, 2], [3, 4]])]).outputs
    assert y.tolist() == want


@pytest.mark.parametrize(
    "node",
    [
        "StridedSlice x begin=0,0 end=2,2 strides=1,1 shrink_axis_mask=1",
        "Exp x base=2.0",
        "Log x scale=2.0",
        "Add x x alpha=2",
        "Div x x rounding_mode=floor",
        "Mod x x fmod=0",
        "CumSum x axis=0 reverse=true",
        "MatMul x x transpoes_a=true",
        "Softmax x axsi=0",
    ],
)
def test_a_node_with_an_attr_that_could_change_its_result_is_declined(node):
    with pytest.raises(Declined, match=rf"op_desc\[0\]\.attr\[\d\].*{node.split()[-1].partition('=')[0]}"):
        expanded(f"y = {node} -> f32[2,2]")


def test_a_primitives_two_names_of_one_attr_must_agree():
    with pytest.raises(InvalidGraph, match="transpose_a must have one value"):
        expanded("y = MatMul x x transpose_a=false transpose_x1=true -> f32[2,2]")


@needs_shared
def test_no_request_that_mindspore_really_sent_is_declined_for_an_attr():
    def outcome(document):
        try:
            return expanders.expand(document).to_json()
        except expanders.ExpanderError as error:
            return type(error)

    for document in (row["request"] for row in jsonl(SHARED / "original" / "captured.jsonl")):
        if cell := catalogue.find(document["name"].lower()):
            own = [each for each in document["attr"] or () if each["name"] in cell.signature.attr_keys]
            assert outcome(document) == outcome({**document, "attr": own}), json.dumps(document)
