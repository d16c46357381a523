"""What the mechanism does for every op: sharing, folding, precision, writes and layout."""

import math

import numpy as np
import pytest

import expanders
from expanders import MixedPrecisionType
from expanders.ops import exp, sqrt, where
from expanders.vm import definitions

from .support import Applying, assert_close, assert_verifies, graph_of, names, outputs_of, request, to_blocks


def traced(function, tensors="f32[2,3] f32[2,3]"):
    return Applying(function)(request(f"Applying {tensors}")).dump()


def constants(graph):
    return [group[0]["value"] for op in graph["op_desc"] for group in op["input_desc"] if "value" in group[0]]


def test_equal_subexpressions_are_shared_whatever_the_order_of_operands():
    assert names(traced(lambda x, y: exp(x * y) - exp(y * x) * y)) == ["Mul", "Exp", "Mul", "Sub"]


def test_constants_are_folded():
    graph = traced(lambda x, y: x * sqrt(exp(x.full_like(0)) * 4 + 5).reshape((2, 3)))
    assert (names(graph), constants(graph)) == (["BroadcastTo", "Mul"], [3.0])


def test_a_fold_that_would_not_be_finite_is_left_to_run_time():
    assert "RealDiv" in names(traced(lambda x, y: x.full_like(1) / x.full_like(0)))


def test_dead_ops_go_and_unused_inputs_stay():
    graph = traced(lambda x, y: [exp(y), x * 1 + 0][1])
    assert (names(graph), len(graph["input_desc"])) == (["Reshape"], 2)


def test_an_output_is_never_listed_twice():
    graph = traced(lambda x, y: (x + y,) * 3)
    assert len({each["tensor_name"] for each in graph["output_desc"]}) == 3


def test_selects_operands_are_broadcast():
    graph = traced(lambda x, y: where(y > 0, x, y), "f32[2,3] f32[3]")
    assert [group[0]["shape"] for group in graph["op_desc"][-1]["input_desc"]] == [[2, 3]] * 3


def test_a_bool_is_never_a_constant():
    graph = graph_of("OnesLike bool[2]")
    assert (names(graph), constants(graph)) == (["BroadcastTo", "Cast"], [1])


@pytest.mark.parametrize("half", ["f16", "bf16"])
def test_half_precision_is_widened_and_rounded_once(half):
    assert names(graph_of(f"SqrtGrad {half}[2] {half}[2]")) == ["Cast", "Cast", "Mul", "RealDiv", "Cast"]


@pytest.mark.parametrize(
    "text",
    [
        "Square f16[2]",
        "BiasAdd bf16[2,3,4] bf16[3]",
        "Tile f16[2] multiples=2",
        "ReluGrad f16[2] f16[2]",
        "OnesLike f16[2]",
        "Muls f16[2] other=0.25",
        "AssignAdd f16[2] f16[2]",
    ],
)
def test_nothing_is_widened_where_that_changes_nothing(text):
    assert "float32" not in str(graph_of(text))


@pytest.mark.parametrize(
    "text", ["Muls f16[2] other=0.3", "BiasAddGrad f16[4096,2]", "BiasAdd f16[2,3] f32[3]"]
)
def test_one_primitive_is_widened_where_that_does_change_something(text):
    assert names(graph_of(text))[0] == "Cast"


def test_output_desc_chooses_the_precision_of_a_result():
    text, results = "LayerNorm f16[1,2] f16[2] f16[2]", "f16[1,2] f32[1,1] f32[1,1]"
    assert outputs_of(text, [[-800, 800]], [1, 1], [0, 0], results=results)[2].tolist() == [[640000]]
    assert outputs_of("Square f16[1]", [300], results="f32[1]")[0].tolist() == [90000]


@pytest.mark.parametrize(
    ("dtype", "precision", "inner"),
    [("f32", MixedPrecisionType.FP16, "float16"), ("f64", MixedPrecisionType.FP32, "float32")],
)
def test_a_forced_precision_changes_only_the_inside(dtype, precision, inner):
    document = request(f"Softmax {dtype}[4,8]")
    graph = expanders.expand(document, precision=precision).dump()
    assert {op["output_desc"][0]["data_type"] for op in graph["op_desc"][:-1]} - {"bool"} == {inner}
    assert graph["output_desc"][0]["data_type"] == graph["input_desc"][0][0]["data_type"] != inner
    assert_verifies(document, inner)


def test_a_convolution_is_never_widened():
    document = request("Conv2D f16[1,4,4,2]@NHWC f16[2,3,3,2]@NHWC")
    convolution = expanders.expand(document, precision=MixedPrecisionType.FP32).dump()["op_desc"][0]
    assert [group[0]["data_type"] for group in convolution["input_desc"]] == ["float16"] * 2


def test_a_product_of_halves_takes_them_as_they_are_and_adds_up_in_float32():
    graph = traced(lambda a, b: a[1:].swap_axes(0, 1) @ b, "f16[5,3] f16[4,2]")
    assert names(graph) == ["StridedSlice", "Transpose", "MatMul", "Cast"]
    assert [op["output_desc"][0]["data_type"] for op in graph["op_desc"]] == [
        *["float16"] * 2,
        "float32",
        "float16",
    ]


def test_a_write_is_an_assign_where_it_is_an_output_and_chained_where_not():
    assert names(graph_of("ApplyMomentum f32[2] f32[2] f32[] f32[2] f32[]"))[-2:] == [
        "InplaceAssign",
        "Assign",
    ]
    assert names(graph_of("FusedAdam" + " f32[]" * 6 + " f32[2]" * 4))[-3:] == ["InplaceAssign"] * 3


NZ = "f32[2,3,2,16,16]@FRACTAL_NZ"


def test_blocks_are_laid_out_as_the_protocol_says():
    logical = np.arange(32 * 48).reshape(32, 48)
    assert np.array_equal(definitions.stored(logical, (3, 2, 16, 16)), to_blocks(logical))
    assert to_blocks(logical)[2, 1, 5, 7] == logical[16 + 5, 32 + 7]


@pytest.mark.parametrize(
    "text",
    [
        f"GeLU {NZ}",
        f"OnesLike {NZ}",
        f"Softmax {NZ} axis=-2",
        f"Softmax {NZ} axis=0,2",
        f"ReduceMean {NZ} axis=-1",
        f"SquareSumAll {NZ} {NZ}",
        f"LayerNorm {NZ} f32[48] f32[48] begin_norm_axis=-1 begin_params_axis=-1",
        f"LayerNormGrad {NZ} {NZ} f32[2,32,1] f32[2,32,1] f32[48] begin_norm_axis=2 begin_params_axis=2",
        f"RmsNorm {NZ} f32[48]",
        f"MaximumGrad {NZ} f32[48] {NZ}",
        f"ClipByNormNoDivSum {NZ} f32[] f32[] f32[]",
        f"ApplyMomentum {NZ} {NZ} f32[] {NZ} f32[]",
        "BiasAdd f16[3,2,16,16]@FRACTAL_NZ f16[48]",
    ],
)
def test_a_blocked_graph_works_on_the_blocks(text):
    assert_verifies(request(text))
    assert "Transpose" not in names(graph_of(text))


@pytest.mark.parametrize(
    "text",
    [
        f"ArgMaxWithValue {NZ} axis=-1",
        f"Slice {NZ} begin=0,3,5 size=1,7,9",
        f"TanhGrad {NZ} f32[32,48]",
        f"SumExt {NZ} dim=0",
        f"Tile {NZ} multiples=2,1",
    ],
)
def test_what_cannot_work_on_blocks_is_still_right(text):
    assert_verifies(request(text))


def test_an_unknown_format_suits_only_elementwise_work_on_inputs_that_share_it():
    x = "f32[2,1,4,4,16]@NC1HWC0"
    assert graph_of(f"TanhGrad {x} {x}")["output_desc"][0]["format"] == "NC1HWC0"
    assert_verifies(request(f"Addcmul {x} {x} {x} f32[1]"))
    for text in (f"BiasAddGrad {x}", f"TanhGrad {x} f32[16]", "TanhGrad f32[2,2,2,2]@NHWC f32[2,2,2,2]@NCHW"):
        with pytest.raises(expanders.Declined, match=r"NC1HWC0|NHWC"):
            graph_of(text)


def test_padded_blocks_are_declined_where_axes_are_needed():
    document = request("Softmax f32[2,1,16,16]@FRACTAL_NZ")
    document["expand_info"]["input_desc"][0]["infer_shape"] = [10, 30]
    with pytest.raises(expanders.Declined, match="FRACTAL_NZ"):
        expanders.expand(document)


@pytest.mark.parametrize(
    ("text", "x", "expected"),
    [
        ("Softplus f32[1]", -12, math.log1p(math.exp(-12))),
        ("Softplus f32[1]", -40, math.exp(-40)),
        ("Softplus f32[1]", 200, 200),
        ("EluExt f32[1]", -1e-6, math.expm1(-1e-6)),
        ("Sinh f32[1]", 1e-6, 1e-6),
        ("Sinh f32[1]", -89, math.sinh(-89)),
        ("AsinhExt f32[1]", -1e-6, -1e-6),
        ("AsinhExt f32[1]", 3e38, math.asinh(3e38)),
        ("AsinhExt f32[1]", -math.inf, -math.inf),
        ("AcoshExt f32[1]", 1 + 2**-20, math.acosh(1 + 2**-20)),
        ("AcoshExt f32[1]", -1e30, math.nan),
        ("GeLU f32[1]", -6, -6 / (1 + math.exp(2 * math.sqrt(2 / math.pi) * (6 + 0.044715 * 216)))),
        ("HSigmoid f32[1]", -3 + 2**-20, 2**-20 / 6),
        ("ReLU f32[1]", -math.inf, 0),
    ],
)
def test_a_stable_form_is_accurate_where_the_naive_one_is_not(text, x, expected):
    assert_close(outputs_of(text, [x])[0], [float(expected)], "float32")


def test_a_quotient_just_under_a_whole_number_is_rounded_down():
    # 1.5 / float32(0.3) is 4.9999998, which a float32 division rounds to 5.
    for mode, expected in (("trunc", [4, -4]), ("floor", [4, -5])):
        assert (
            outputs_of(f"DivMod f32[2] f32[1] rounding_mode={mode}", [1.5, -1.5], [0.3])[0].tolist()
            == expected
        )
