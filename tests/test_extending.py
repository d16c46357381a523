"""Primitive, the vm registry, the scalar functions and Cell, as a user meets them."""

import copy
import datetime
import enum
import math
import pickle
import subprocess
import sys

import numpy as np
import pytest

import expanders
from expanders import (
    Access,
    Cell,
    InvalidRequest,
    Kind,
    MixedPrecisionType,
    Number,
    Primitive,
    Signature,
    Tensor,
    expander,
    get_vm_impl_fn,
    prim_to_function,
    vm_impl_registry,
)
from expanders import primitives as p
from expanders.expansion import catalogue
from expanders.expansion.dispatch import expansion_of
from expanders.ir.builder import Builder
from expanders.support.errors import InvalidDefinition
from expanders.verify.expansions import verify

from .support import Applying, graph_of, messages, names, outputs_of, request


@pytest.fixture(autouse=True)
def registrations_are_undone(monkeypatch):
    monkeypatch.setattr(vm_impl_registry, "_entries", {})
    monkeypatch.setattr(catalogue, "_from_users", {})
    with Builder():
        yield


class Scale(Primitive):
    signatures = (
        Signature("x"),
        Signature("offset", default=0.5),
        Signature("factor", kind=Kind.KEYWORD, default=2.0),
    )


def tensors(*dtypes):
    return [Tensor((2,), dtype) for dtype in dtypes]


def test_attrs_reach_the_graph_and_the_dict_is_a_copy():
    scale = Scale().add_attr("note", ["a", "b"])
    scale.get_attr_dict().clear()
    (op,) = Applying(scale)(request("Applying f32[2]")).dump()["op_desc"]
    assert (op["name"], op["input_desc"][1][0]["value"]) == ("Scale", 0.5)
    assert op["attr"] == [
        {"name": "factor", "value": 2.0, "data_type": "float"},
        {"name": "note", "value": ["a", "b"], "data_type": "listStr"},
    ]


def noted(value):
    (op,) = Applying(Scale().add_attr("note", value))(request("Applying f32[2]")).dump()["op_desc"]
    return op["attr"][1]


def test_attrs_that_python_takes_for_equal_are_each_written_as_given():
    values = [1, 1.0, True, 0.0, -0.0, (1,), 1e-7]
    tags = ["int", "float", "bool", "float", "float", "listInt", "float"]
    written = [noted(value) for value in values]
    assert [each["data_type"] for each in written] == tags
    assert repr([each["value"] for each in written]) == "[1, 1.0, True, 0.0, -0.0, [1], 1e-07]"


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (math.nan, "nan"),
        ((True,), "True"),
        (1j, "1j"),
        (enum.Enum("Mode", "FAST").FAST, "Mode.FAST"),
        (enum.IntEnum("Level", "LOW").LOW, "Level.LOW"),
        (datetime.date(2020, 1, 1), "datetime.date"),
    ],
)
def test_an_attr_that_the_wire_cannot_hold_is_named_with_its_value(value, shown):
    with pytest.raises(InvalidDefinition, match=f"attr note must be .* got .?{shown}"):
        noted(value)


def test_signatures_drive_the_checks():
    x, y, n = tensors("float32", "float32", "int32")
    assert [each.access for each in p.Assign.signatures] == [Access.WRITE, Access.READ]
    for call, words in [
        (lambda: Scale()(x, n), "one dtype, got float32 and int32"),
        (lambda: Scale()(x, x, x), "takes 2 operand"),
        (lambda: p.Add(x), "missing its operand y"),
        (lambda: p.Exp(n), "does not take int32"),
        (lambda: p.Select(x, x, y), "does not take float32 for condition"),
        (lambda: p.Assign(x + y, x), "must be an input"),
        (lambda: p.Reshape(x), "missing its attr shape"),
        (lambda: p.ReduceSum(x, keep_dims="no"), "does not take 'no' for keep_dims"),
    ]:
        with pytest.raises(InvalidRequest, match=words):
            call()


def test_the_hook_sees_the_node_its_inputs_and_its_result(monkeypatch):
    seen = []
    monkeypatch.setattr(p.ReduceSum, "hook", None)
    p.ReduceSum.set_hook(
        lambda node, inputs, result: seen.append((node.op, inputs[0].tolist(), result.tolist()))
    )
    outputs_of("SumExt f32[2]", [1, 2])
    assert seen == [("ReduceSum", [1, 2], [3])]


def test_the_factory_is_called_with_what_was_given():
    vm_impl_registry.register(Scale)(lambda primitive: lambda x, offset: (primitive, x + offset))
    scale = Scale()
    assert get_vm_impl_fn(scale)(1, 2) == (scale, 3)
    assert get_vm_impl_fn("Scale")(1, 2) == ("Scale", 3)
    assert get_vm_impl_fn("Nothing") is get_vm_impl_fn(Primitive("Nothing")) is None


def test_a_subclass_runs_with_its_nodes_attrs():
    vm_impl_registry.register(Scale)(
        lambda primitive: lambda x, b: primitive.get_attr_dict()["factor"] * x + b
    )
    graph = Applying(lambda x: Scale()(x, factor=3.0))(request("Applying f32[2]"))
    assert expanders.run(graph, [[1, 2]]).outputs[0].tolist() == [3.5, 6.5]


def test_primitives_and_fused_ops_are_both_found_by_name():
    x = np.array([[0.0, math.log(3)]])
    assert p.Add.compute(np.array(1), np.array(2)) == get_vm_impl_fn("Add")(1, 2) == 3
    assert get_vm_impl_fn("ReduceSum")(x) == pytest.approx(math.log(3))
    assert get_vm_impl_fn("Softmax")(x.astype(np.float32)).dtype == np.float64
    assert get_vm_impl_fn("Softmax")(x).tolist() == [pytest.approx([0.25, 0.75])]


def test_an_override_made_before_ours_are_loaded_wins():
    program = """
import expanders
expanders.vm_impl_registry.register("Mul")(lambda primitive: lambda x, y: x + y)
graph = expanders.expand_square({"input_desc": [{"shape": [1], "data_type": "int32"}]})
print(expanders.run(graph, [[5]]).outputs[0])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True, timeout=60) == "[10]\n"


def test_overriding_a_primitive_does_not_override_the_op_of_the_same_name():
    vm_impl_registry.register("Tanh")(lambda primitive: np.sin)
    assert verify("", expansion_of(request("Tanh f32[8]"))).status == 1


SCALARS = {
    **{
        "bool_not": ((True,), False),
        "typeof": ((1.5,), float),
        "scalar_cos": ((0,), 1),
        "scalar_exp": ((0,), 1),
    },
    **{
        "scalar_floor": ((-1.5,), -2),
        "scalar_log": ((1,), 0),
        "scalar_sin": ((0,), 0),
        "scalar_tan": ((0,), 0),
    },
    **{"scalar_trunc": ((-1.5,), -1), "scalar_uadd": ((-2,), -2), "scalar_usub": ((-2,), 2)},
    **{
        "bool_and": ((True, False), False),
        "bool_eq": ((False, False), True),
        "bool_or": ((True, False), True),
    },
    **{
        f"scalar_{name}": ((-7, 2), value)
        for name, value in {"add": -5, "sub": -9, "mul": -14, "div": -3.5}.items()
    },
    **{f"scalar_{name}": ((-7, 2), value) for name, value in {"floordiv": -4, "mod": 1, "pow": 49}.items()},
    **{
        f"scalar_{name}": ((-7, 2), name in ("ne", "lt", "le"))
        for name in ("eq", "ne", "lt", "le", "gt", "ge")
    },
}


@pytest.mark.parametrize("name", SCALARS)
def test_a_scalar_function_has_a_type_and_a_value(name):
    arguments, value = SCALARS[name]
    function = prim_to_function(name)
    assert (function.args, function.result) == ((Number(),) * len(arguments), Number())
    assert function(*arguments) == get_vm_impl_fn(name)(*arguments) == value
    assert prim_to_function(Primitive(name)) is function


def test_only_the_27_scalars_have_a_function_and_none_needs_numpy():
    assert len(SCALARS) == 27
    assert [prim_to_function(each) for each in ("Add", p.Add, "scalar_nope", None)] == [None] * 4
    program = (
        "import sys, expanders; expanders.get_vm_impl_fn('scalar_exp')(1); sys.exit('numpy' in sys.modules)"
    )
    assert subprocess.call([sys.executable, "-c", program], timeout=60) == 0


def test_folding_goes_through_the_scalar_table(monkeypatch):
    monkeypatch.setattr(prim_to_function("scalar_add"), "_evaluate", lambda x, y: 42)
    (x,) = tensors("float32")
    assert (x.full_like(1) + 2).value == 42


def test_a_bare_cell():
    cell = Cell("Plain")
    assert (str(cell), cell.get_mixed_precision_type()) == ("Cell Plain", MixedPrecisionType.NOTSET)
    with pytest.raises(NotImplementedError, match="Plain"):
        cell.construct()


def test_what_can_be_an_attr_of_a_cell(monkeypatch, capsys):
    monkeypatch.setenv("GLOG_v", "0")
    cell = Cell("Plain")
    for name, value in (("axes", [1, 2]), ("gone", 1), ("thing", object())):
        cell.add_attr(name, value)
    cell.del_attr("gone")
    assert cell.get_attr_dict() == {"axes": [1, 2]}
    assert ["thing" in each for each in messages(capsys.readouterr().err, "DEBUG")] == [True]
    with pytest.raises(expanders.ExpanderError, match=r"Cell Plain .* attr library"):
        cell.add_attr("library", math)


def test_a_cell_pickles_with_its_formula_attrs_and_precision():
    cell = pickle.loads(pickle.dumps(expanders.expand_softmax))
    cell.add_attr("axis", 0)
    cell.set_mixed_precision_type(MixedPrecisionType.FP16)
    again = pickle.loads(pickle.dumps(cell))
    assert (str(again), again.get_mixed_precision_type()) == ("Cell Softmax", MixedPrecisionType.FP16)
    wanted = expanders.expand(request("Softmax f32[2,3] axis=0"), precision=MixedPrecisionType.FP16)
    assert again(request("Softmax f32[2,3]")).dump() == wanted.dump()


def test_cells_compose():
    @expander("SquaredSoftmax")
    def squared_softmax(x: Tensor, scale=2.0):
        return expanders.expand_square(expanders.expand_softmax.construct(x * scale))

    assert expanders.expand_squaredsoftmax is squared_softmax
    (y,) = outputs_of("SquaredSoftmax f64[2] scale=0.5", [0, 2 * math.log(3)])
    assert y.tolist() == pytest.approx([1 / 16, 9 / 16])


def test_an_inner_cell_keeps_its_own_precision():
    inner = copy.copy(expanders.expand_tanh)
    inner.set_mixed_precision_type(MixedPrecisionType.FP16)
    graph = Applying(lambda x: inner(x) + x)(request("Applying f32[2]")).dump()
    assert names(graph) == ["Cast", "Tanh", "Cast", "Add"]


def test_a_subclass_can_be_an_op():
    @expander("Twice")
    class Twice(Cell):
        def construct(self, x):
            return x + x

    assert names(graph_of("Twice f32[2]")) == ["Add"]


def test_mistakes_in_an_op_are_named():
    expander("Mine")(lambda x: x)
    with pytest.raises(InvalidDefinition, match="already exists"):
        expander("mine")(lambda x: x)
    for body, words in [
        (lambda x: 3, "must return a tensor"),
        (lambda x: x if x > 0 else -x, "no truth value"),
    ]:
        with pytest.raises(InvalidDefinition, match=words):
            Applying(body)(request("Applying f32[2]"))
