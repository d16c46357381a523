"""Reading and running graphs from elsewhere, and the reply rules."""

import json

import numpy as np
import pytest

import expanders
from expanders.support.errors import InvalidGraph, LimitExceeded
from expanders.verify import rules
from expanders.wire.loading import load

from .composites import composite
from .support import graph_of


def tensor(name, shape, dtype="float32", **more):
    return {"tensor_name": name, "shape": shape, "data_type": dtype, **more}


def constant(value, dtype="int64"):
    return tensor("k", [len(value)] if isinstance(value, list) else [1], dtype, value=value)


X = tensor("x", [2, 3])


def one_op(name, operands, shape, dtype="float32", /, **attrs):
    result = tensor("y", shape, dtype)
    attr = [{"name": key, "value": value} for key, value in attrs.items()] or None
    op = {"name": name, "attr": attr, "input_desc": [operands], "output_desc": [result]}
    return {"input_desc": [[X]], "op_desc": [op], "output_desc": [result]}


@pytest.mark.parametrize(
    ("graph", "expected"),
    [
        (one_op("TensorAdd", [X, constant(1.0, "float32")], [2, 3]), [[1, 2, 3], [4, 5, 6]]),
        (one_op("AddN", [X, X, X], [2, 3]), [[0, 3, 6], [9, 12, 15]]),
        (one_op("reducesum", [X, constant([0])], [3], keep_dims=False), [3, 5, 7]),
        (one_op("ReduceMax", [X], [2], axis=-1), [2, 5]),
        (one_op("Reshape", [X, constant([3, -1])], [3, 2]), [[0, 1], [2, 3], [4, 5]]),
        (one_op("Reshape", [X], [6]), [0, 1, 2, 3, 4, 5]),
        (one_op("Transpose", [X, constant([1, 0])], [3, 2]), [[0, 3], [1, 4], [2, 5]]),
        (one_op("Cast", [X, constant(34)], [2, 3], "int32"), [[0, 1, 2], [3, 4, 5]]),
        (one_op("Concat", [X, X], [2, 6], axis=1), [[0, 1, 2, 0, 1, 2], [3, 4, 5, 3, 4, 5]]),
        (one_op("ElemAny", [X], [1]), [1]),
        (one_op("Gather", [X, constant([2, 0]), constant(1)], [2, 2]), [[2, 0], [5, 3]]),
        (
            one_op("OneHot", [constant([1, 0]), constant(2), constant(7.0), constant(0.0)], [2, 2]),
            [[0, 7], [7, 0]],
        ),
        (one_op("Div", [constant([-7, 7]), constant(2)], [2], "int64"), [-3, 3]),
        (one_op("Argmax", [X], [1, 1], "int32", axis=[0, 1], keep_dims=True), [[5]]),
        (one_op("Square", [X], [2, 3]), [[0, 1, 4], [9, 16, 25]]),
    ],
    ids=lambda value: value["op_desc"][0]["name"] if isinstance(value, dict) else "",
)
def test_what_other_producers_write_runs(graph, expected):
    assert expanders.run(graph, [np.arange(6).reshape(2, 3)]).outputs[0].tolist() == expected


@pytest.mark.parametrize(
    ("graph", "words"),
    [
        (one_op("Custom", [X], [2, 3], func_source_str="raise SystemExit"), "unknown primitive 'Custom'"),
        (one_op("Exp", [tensor("z", [2, 3])], [2, 3]), "'z' must be an input or the result of an earlier op"),
        (one_op("Add", [X], [2, 3]), "missing its operand y"),
        (one_op("BroadcastTo", [X], [2, 3], shape=[10**6, 10**6, 2, 3]), r"but declares \[2, 3\]"),
        (one_op("FillV2", [X], [2, 3], shape=[10**6, 10**6, 2, 3]), r"got \[2, 3\]"),
        (one_op("Gather", [X, constant([9])], [1, 3]), "Gather failed: IndexError"),
    ],
)
def test_a_graph_that_cannot_run_says_where_and_why(graph, words):
    with pytest.raises(InvalidGraph, match=r"op_desc\[0\]: .*" + words):
        expanders.run(graph, [np.zeros((2, 3))])


def test_memory_is_refused_before_it_is_taken():
    huge = [10**6, 10**6, 2, 3]
    with pytest.raises(LimitExceeded, match="--max-memory"):
        expanders.run(one_op("BroadcastTo", [X], huge), [np.zeros((2, 3))])


def test_a_read_after_a_write_sees_the_old_value_and_the_callers_array_is_untouched():
    graph = one_op("Assign", [X, constant(9.0, "float32")], [2, 3])
    graph["op_desc"] += one_op("Add", [tensor("y", [2, 3]), X], [2, 3])["op_desc"]
    x = np.ones((2, 3), np.float32)
    outputs, writes = expanders.run(graph, [x])
    assert (outputs[0][0, 0], writes[0][0, 0], x[0, 0]) == (10, 9, 1)


def first_operand(graph, op=0):
    return graph["op_desc"][op]["input_desc"][0][0]


@pytest.mark.parametrize(
    ("text", "damage", "words"),
    [
        ("Square f32[2]", lambda g: g.pop("process"), "process must be given"),
        ("Square f32[2]", lambda g: first_operand(g).pop("format"), "must have a format"),
        ("Square f32[2]", lambda g: first_operand(g).update(shape=[3]), "but is declared float32[3]"),
        ("Square f32[2]", lambda g: g["op_desc"][0].update(name="TensorAdd"), "not a primitive that a reply"),
        (
            "Square f32[2]",
            lambda g: g["op_desc"][0].update(name="Less"),
            "gives bool[2], but declares float32[2]",
        ),
        ("Square f32[2]", lambda g: g["op_desc"][0].update(name="Sub"), "a tensor and itself"),
        ("Square f32[2]", lambda g: g["output_desc"].append(g["output_desc"][0]), "listed twice"),
        ("Square f32[2]", lambda g: g["output_desc"].append(g["input_desc"][0][0]), "must not be an input"),
        ("Square f32[2]", lambda g: g.update(output_desc=g["input_desc"][0]), "must reach an output"),
        ("AddN f32[2] f32[2]", lambda g: g["input_desc"][0].extend(g["input_desc"].pop()), "one to a group"),
        ("ReLU f32[2]", lambda g: first_operand(g).update(value=True), "one finite number"),
        ("ReLU f32[2]", lambda g: first_operand(g).update(data_type="float16"), "must have one dtype"),
        ("ReLU f32[2]", lambda g: g["op_desc"][0].update(name="Mul"), "a product with 0"),
        ("SumExt f32[2]", lambda g: g["op_desc"][0]["attr"].pop(), "must carry axis and keep_dims"),
        ("SumExt f32[2]", lambda g: g["op_desc"][0]["attr"][0].update(data_type="int"), "must be tagged"),
        (
            "ReluGrad f32[1] f32[2]",
            lambda g: g["op_desc"][-1]["input_desc"][1][0].update(g["input_desc"][0][0]),
            "must have the result's shape",
        ),
    ],
)
def test_each_reply_rule_is_checked(text, damage, words):
    graph = graph_of(text)
    damage(graph)
    assert words in "\n".join(rules.violations(graph, load(graph)))


def test_results_may_have_an_empty_name_unless_it_is_unclear_which_is_read():
    def with_unnamed(names):
        node = "y, mean, variance = LayerNorm x g g -> f32[1,2] f32[1,1] f32[1,1]"
        text = json.dumps(composite("x:f32[1,2] g:f32[2]", node, "z = Neg mean -> f32[1,1]", outputs="z"))
        for name in names:
            text = text.replace(f'"{name}"', '""')
        return json.loads(text)

    graph = expanders.expand(with_unnamed(["y", "variance", "z"]))
    assert expanders.run(graph, [[[1, 3]], [1, 1]]).outputs[0].tolist() == [[-2]]
    with pytest.raises(expanders.ExpanderError, match="only one result of its op may have that name"):
        expanders.expand(with_unnamed(["mean", "variance"]))
