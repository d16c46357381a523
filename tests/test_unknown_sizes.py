"""An unknown size may be a 1 that is broadcast, unless the op or `symbolic_shape` says otherwise."""

import itertools
import json

import numpy as np
import pytest

import expanders
from expanders import Declined, InvalidRequest
from expanders.expansion.dispatch import expansion_of
from expanders.expansion.options import Options
from expanders.support.errors import InvalidGraph
from expanders.wire import shorthand
from expanders.wire.request import kernel_info

from .composites import composite
from .support import CASES, assert_close, case_inputs, described, gkernel, graph_of, names, request, to_blocks


def gradient_of(document):
    return expansion_of(document, Options(backward=True)).graph.dump()


@pytest.mark.parametrize(
    "text",
    [
        "AddExt f32[-1] f32[3]",
        "AddExt f32[-1,3] f32[-1,3]",
        "AddExt f32[n,3] f32[m,3]",
        "BatchMatMul f32[-1,2,1] f32[4,1,2]",
    ],
)
def test_a_gradient_that_depends_on_whether_a_size_is_1_is_declined(text):
    with pytest.raises(Declined, match=r"input_desc\[\d\]\.shape: .*symbolic_shape.*f32\[n,8\]"):
        gradient_of(request(text))


def test_maximums_gradient_needs_its_sizes_to_be_equal():
    with pytest.raises(Declined, match="symbolic_shape"):
        graph_of("MaximumGrad f32[2,5] f32[-1,-1] f32[2,5]")
    graph = graph_of("MaximumGrad f32[n] f32[n] f32[n]")
    dx, dy = expanders.run(graph, np.float32([[1, 5], [2, 3], [7, 8]])).outputs
    assert (dx.tolist(), dy.tolist()) == ([0, 8], [7, 0])


@pytest.mark.parametrize("flat", [False, True])
def test_equal_names_are_equal_sizes(flat):
    graph = gradient_of(request("AddExt f32[n,3] f32[n,1] alpha=2", flat=flat))
    dx, dy = expanders.run(graph, [np.ones((2, 3)), np.ones((2, 1)), [[1, 2, 3], [4, 5, 6]]]).outputs
    assert (dx.tolist(), dy.tolist()) == ([[1, 2, 3], [4, 5, 6]], [[12], [30]])
    assert [each["symbolic_shape"] for each in graph["output_desc"]] == [["n", "3"], ["n", "1"]]
    with pytest.raises(InvalidGraph, match=r"must have shape \[n, 1\], where n is 2, got \[1, 1\]"):
        expanders.run(graph, [np.ones((2, 3)), np.ones((1, 1)), np.ones((2, 3))])


def test_a_graph_has_names_too():
    def product(x, y):
        return composite(f"x:{x} y:{y}", f"z = Mul x y -> {x}", outputs="z")

    dx, dy = expanders.run(gradient_of(product("f32[n]", "f32[n]")), [[1, 2], [3, 4], [5, 6]]).outputs
    assert (dx.tolist(), dy.tolist()) == ([15, 24], [5, 12])
    with pytest.raises(Declined, match="symbolic_shape"):
        gradient_of(product("f32[-1]", "f32[-1]"))


def test_sizes_that_the_op_demands_to_be_equal_need_no_names():
    assert names(graph_of("AssignAdd f32[-1] f32[-1]")) == ["Add", "Assign"]
    graph = gradient_of(request("MSELossExt f32[-1] f32[1] reduction=none"))
    assert expanders.run(graph, [[1, 2], [0], [1, 1]]).outputs[1].tolist() == [-6]


def test_selects_operands_are_spread_unless_they_are_known_to_be_whole():
    assert names(graph_of("ReluGrad f32[n] f32[n]")) == ["Greater", "Select"]
    shapes_seen = []
    select = expanders.Primitive.named("Select")
    select.set_hook(lambda node, inputs, result: shapes_seen.extend(each.shape for each in inputs[:2]))
    try:
        for dy, y in (([5], [1, -1, 1]), ([5, 0, 5], [1])):
            graph = graph_of("ReluGrad f32[-1] f32[-1]")
            assert expanders.run(graph, [dy, y]).outputs[0].tolist() == [5, 0, 5]
    finally:
        select.set_hook(None)
    assert shapes_seen == [(3,)] * 4


def test_a_reply_has_names_only_where_its_request_does_and_the_cache_tells_them_apart():
    def served(text):
        return expanders.get_op_expander(json.dumps(request(text)))

    for _ in range(3):
        assert "symbolic_shape" not in served("ReluGrad f32[-1] f32[-1]")
        assert (
            served("ReluGrad f32[n] f32[n]") == expanders.expand(request("ReluGrad f32[n] f32[n]")).to_json()
        )
    inputs = graph_of("AddExt f32[s0,-1] f32[-1]")["input_desc"]
    assert [each.get("symbolic_shape") for (each,) in inputs] == [["s0", "s0_"], None]


def test_symbolic_shape_must_fit_the_shape():
    document = request("Square f32[n,8]")
    described(document, "input_desc")[0]["symbolic_shape"] = ["n"]
    with pytest.raises(InvalidRequest, match=r"input_desc\[0\]\.symbolic_shape: .*an entry for each size"):
        expanders.expand(document)


def test_the_request_command_takes_names():
    document = json.loads(gkernel("request", "Square", "f32[batch, 2x4, -1]").stdout)
    (x,) = described(document, "input_desc")
    assert (x["shape"], x["symbolic_shape"]) == ([-1, 2, 4, -1], ["batch", "2", "4", "-1"])
    for ambiguous in ("f32[Nx8]", "f32[8xN]", "f32[n 8]", "f32[n,,8]"):
        with pytest.raises(InvalidRequest, match="a tensor is written like"):
            shorthand.tensor(ambiguous)


def one_case_of_each_op():
    usual = [
        case
        for case in CASES.values()
        if all(
            each["data_type"] != "float16" and each.get("format", "DefaultFormat") == "DefaultFormat"
            for each in described(case["request"], "input_desc")
        )
    ]
    return {kernel_info(case["request"])["name"]: case for case in reversed(usual)}


ONE_CASE = one_case_of_each_op()


@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("op", ONE_CASE)
def test_a_graph_for_unknown_sizes_is_right_for_each_size_that_the_op_takes(op, backward):
    """Every input's first size is unknown, and then 1 in each in turn. The graph for numbers is the judge."""
    case = ONE_CASE[op]
    info, arrays = kernel_info(case["request"]), case_inputs(case)
    tensors = described(case["request"], "input_desc")

    def graph_for(input_shapes):
        resized = [{**each, "shape": list(shape)} for each, shape in zip(tensors, input_shapes)]
        document = {**info, "input_desc": [resized], "output_desc": None}
        if "expand_info" in case["request"]:
            document = {"expand_info": {**document, "input_desc": resized}}
        try:
            return expansion_of(document, Options(backward=backward)).graph.dump()
        except (Declined, InvalidRequest):
            return None

    given = [each["shape"] for each in tensors]
    general = graph_for([[-1, *shape[1:]] if shape else [] for shape in given])
    for cut in itertools.chain([None], range(len(given))) if general else ():
        inputs = [x[:1] if at == cut else x for at, x in enumerate(arrays)]
        special = graph_for([x.shape if shape else () for x, shape in zip(inputs, given)])
        if special is None:
            continue
        seeds = [each["shape"] for (each,) in special["input_desc"][len(inputs) :]]
        inputs += [np.arange(1, np.prod(shape) + 1).reshape(shape) for shape in seeds]
        got, want = (expanders.run(graph, inputs).outputs for graph in (general, special))
        for a, b in zip(got, want):
            assert a.shape == b.shape
            assert_close(a, b, b.dtype.name)


@pytest.mark.parametrize("size", [1, 32])
def test_an_unknown_size_beside_blocks_may_be_1(size):
    x, y = np.arange(512, dtype=np.float32).reshape(16, 32), np.arange(size, dtype=np.float32) + 7
    graph = graph_of("AddExt f32[2,1,16,16]@FRACTAL_NZ f32[-1]")
    assert expanders.run(graph, [to_blocks(x), y]).outputs[0].tolist() == to_blocks(x + y).tolist()


def test_a_write_takes_an_unknown_rank():
    assert names(graph_of("AssignAdd f32[-2] f32[-2]")) == ["Add", "Assign"]


def test_one_weight_or_one_batch_of_keys_may_hide_behind_an_unknown_size():
    graph = graph_of("PReLU f32[1,2] f32[-1]")
    assert expanders.run(graph, [[[-1, -2]], [3]]).outputs[0].tolist() == [[-3, -6]]
    attention = "ScaledDotProductAttention f32[-1,1,2,2] f32[-1,1,2,2] f32[-1,1,2,2]"
    with pytest.raises(Declined, match="symbolic_shape"):
        gradient_of(request(attention))
    with pytest.raises(Declined, match="unknown"):
        graph_of("ScaledDotProductAttention f32[1,-1,2,2] f32[1,-1,2,2] f32[1,-1,2,2]")
