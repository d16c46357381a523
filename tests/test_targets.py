"""Expanding for a back end's own set of primitives."""

import json
import pickle

import numpy as np
import pytest

import expanders
from expanders import Declined, Primitive, Signature
from expanders import primitives as p
from expanders.expansion import targets
from expanders.expansion.dispatch import expansion_of
from expanders.expansion.options import Options
from expanders.support.errors import InvalidDefinition, InvalidSetting
from expanders.targets.akg import AKG
from expanders.verify import rules
from expanders.wire.loading import load

from .support import DATA, Applying, names, request

SMALL = json.loads((DATA / "small-target.json").read_text())["primitives"]


def target(*names):
    return targets.resolve({"primitives": list(names)})


def lowered(document, to, cell=None, backward=False):
    document = request(document) if isinstance(document, str) else document
    graph = expansion_of(document, Options(backward=backward, target=to), cell=cell).graph.dump()
    assert list(rules.violations(graph, load(graph), True, to)) == []
    return graph


@pytest.fixture(autouse=True)
def rules_are_undone(monkeypatch):
    monkeypatch.setattr(Primitive, "_lowerings", {key: [*each] for key, each in Primitive._lowerings.items()})
    monkeypatch.setattr(Primitive, "_from_users", dict(Primitive._from_users))


def test_a_target_is_a_name_a_path_or_values():
    document, path = request("SubExt f32[2] f32[2]"), DATA / "small-target.json"
    assert names(expanders.expand(document, target="AKG").dump()) == ["Sub"]
    for given in (path, str(path), {"primitives": ["add", " NEG "]}):
        assert names(expanders.expand(document, target=given).dump()) == ["Neg", "Add"]
    assert pickle.loads(pickle.dumps(targets.resolve("akg", ["sub"]))).name == "akg without Sub"


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (
            {"primitives": ["Add", "Recipricol"]},
            r"primitives\[1\]: .*'Recipricol'.*nearest names are Reciprocal",
        ),
        ({"primitives": ["LayerNrom"]}, "nearest names are LayerNorm"),
        ({"primitives": "Add"}, "must be an array"),
        ({"primitive": ["Add"]}, "must have the key primitives"),
        ("agk", "neither a file nor a built-in target"),
    ],
)
def test_a_bad_target_is_bad_usage(given, words):
    with pytest.raises(InvalidSetting, match=words):
        expanders.expand(request("Square f32[2]"), target=given)


def test_a_primitive_that_akg_lacks_stays_where_the_target_has_it():
    assert names(lowered("Applying f32[2]", target("Log1p"), Applying(p.Log1p))) == ["Log1p"]
    graph = lowered("Gather f32[50000,8] i32[4096]", target(*SMALL, "ScatterAdd"), backward=True)
    assert names(graph) == ["BroadcastTo", "ScatterAdd"]


def test_a_fused_op_that_the_target_lists_stays_whole_and_runs():
    graph = lowered("RmsNorm f16[1,2] f16[2] epsilon=0 use_locking=true", target("RmsNorm"))
    (op,) = graph["op_desc"]
    assert (op["attr"], len(op["output_desc"])) == ([{"name": "epsilon", "value": 0, "data_type": "int"}], 2)
    assert [y.tolist() for y in expanders.run(graph, [[[2, -2]], [1, 3]]).outputs] == [[[1, -3]], [[0.5]]]
    over_all = lowered("Softmax f32[2,2] axis=[]", target("Softmax"))
    assert expanders.run(over_all, [np.zeros((2, 2))]).outputs[0].tolist() == [[0.25] * 2] * 2


def test_with_no_route_the_message_says_what_would_help():
    with pytest.raises(
        Declined, match=r"target given does not take Sub of float32.*adding Sub or Neg.* would"
    ):
        lowered("SubExt f32[2] f32[2]", target("Add"))
    with pytest.raises(Declined, match="adding InplaceAssign would"):
        lowered("ApplyMomentum f32[2] f32[2] f32[] f32[2] f32[]", target("Add", "Sub", "Mul", "Assign"))


class Cube(Primitive):
    signatures = (Signature("x"),)

    def compute(self, x):
        return x**3


def test_a_plugins_primitive_passes_through_akg_and_is_lowered_elsewhere():
    cube = Cube()
    assert names(lowered("Applying f32[2]", AKG, Applying(cube))) == ["Cube"]
    assert names(lowered("Applying f32[2]", target("Cube"), Applying(cube))) == ["Cube"]
    with pytest.raises(Declined, match="adding Cube would"):
        lowered("Applying f32[2]", target("Mul"), Applying(cube))
    cube.lowering(lambda x: x * x * x * 2 * 0.5)
    cube.lowering(lambda x: x**3)
    cube.lowering(lambda x: x * x * x)
    assert names(lowered("Applying f32[2]", target("Mul"), Applying(cube))) == ["Mul", "Mul"]
    assert names(lowered("Applying f32[2]", AKG.without(["Cube"]), Applying(cube))) == ["Pow"]
    assert names(lowered("Applying f16[2]", target("Mul", "Cast"), Applying(cube))) == [
        "Cast",
        "Mul",
        "Mul",
        "Cast",
    ]


def test_rules_that_never_end_do_not_hang():
    cube = Cube()
    cube.lowering(lambda x: cube(x))
    cube.lowering(lambda x: cube(x[None])[0])
    cube.lowering(lambda x: cube(x.pad([1] * x.rank, [0] * x.rank))[(slice(1, None),) * x.rank])
    with pytest.raises(Declined, match="does not take Cube"):
        lowered("Applying f32[2]", target(*SMALL), Applying(cube))


def test_a_rule_that_gives_the_wrong_type_is_a_mistake():
    Cube().lowering(lambda x: x > 0)
    with pytest.raises(InvalidDefinition, match="must give a float32 tensor"):
        lowered("Applying f32[2]", target(*SMALL), Applying(Cube()))


def spread(dtype, shape):
    """With ties, and each dtype's extremes."""
    random = np.random.default_rng(0)
    if dtype == "f32":
        return random.choice([-np.inf, -2, -0.5, 0, 1, 1, 3, np.inf, np.nan], shape)
    info = np.iinfo({"i8": np.int8, "u8": np.uint8}[dtype])
    return random.choice([info.min, info.max, 0, 1, 1, 5], shape)


STRUCTURAL = {
    "ReduceMin": lambda x: x.min((0, 2), False),
    "ReduceMax": lambda x: x.max(1),
    "ReduceProd": lambda x: p.ReduceProd(x, axis=(0, 1)),
    "Argmax": lambda x: p.Argmax(x, axis=(1,), keep_dims=True),
    "Argmin": lambda x: p.Argmin(x, axis=(0, 2)),
    "Argmax,Argmin": lambda x: p.Argmax(x, axis=(-1,)),
    "Tile": lambda x: p.Tile(x, multiples=(2, 1, 3, 2)),
    "BroadcastTo": lambda x: x[:, :1].broadcast_to((2, 2, 3, 4)),
    "StridedSlice": lambda x: x[1:, ::-2, 1::2],
    "PadAkg": lambda x: x.pad((0, 1, 2), (1, 0, 1), 3),
    "UnPadAkg": lambda x: p.UnPadAkg(x, tail=(0, 2, 1)),
    "Concat": lambda x: p.Concat(x, x[:, 1:], x[:, :1], axis=1),
    "Gather": lambda x: p.Gather(x, (p.Iota(size=4) - 2).reshape((2, 2)), axis=1),
    "ScatterAdd": lambda x: p.ScatterAdd(x, p.Minimum(p.Iota(size=5), 2) - 1, x[:, ::-1], axis=1),
    "OneHot": lambda x: p.OneHot(p.Iota(size=3), x[0, 0, :1], x[0, 0, 1:2], depth=2, axis=0),
    "ElemAny": lambda x: p.ElemAny(x, dst_type="int32"),
    "Iota": lambda x: p.Iota(size=70001),
}


@pytest.mark.parametrize("dtype", ["f32", "i8", "u8"])
@pytest.mark.parametrize("lacking", STRUCTURAL)
def test_a_structural_rule_gives_the_kernels_values(lacking, dtype):
    everything = target(*set(p.__all__) - {"Fill"})
    tensors, cell, x = f"Applying {dtype}[2,5,4]", Applying(STRUCTURAL[lacking]), spread(dtype, (2, 5, 4))
    graph = lowered(tensors, everything.without(lacking.split(",")), cell)
    (want,) = expanders.run(lowered(tensors, everything, cell), [x]).outputs
    np.testing.assert_array_equal(expanders.run(graph, [x]).outputs[0], want, strict=True)
    assert len(graph["op_desc"]) < 40


@pytest.mark.parametrize("has", ["MatMul", "BatchMatMul", "ReduceSum"])
def test_products_and_convolutions_on_whatever_the_target_has(has):
    to = target(*set(SMALL) - {"BatchMatMul", "ReduceSum"}, has)
    random = np.random.default_rng(0)
    x, w = random.integers(-3, 4, (2, 6, 5, 3)), random.integers(-3, 4, (4, 2, 3, 3))

    def body(x, w):
        y = p.Conv2D(x, w, stride=(1, 1, 2, 1), dilation=(1, 1, 2, 1), dst_type="float32")
        return y, x @ w[0, 0], x[0, 0] @ w[0, 0]

    found = expanders.run(lowered("Applying f32[2,6,5,3] f32[4,2,3,3]", to, Applying(body)), [x, w]).outputs
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (1, 2))[:, ::2, :, :, ::2]
    for got, want in zip(found, (np.einsum("nhwcij,oijc->nhwo", windows, w), x @ w[0, 0], x[0, 0] @ w[0, 0])):
        np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize(
    ("process", "dtype", "steps", "formats"),
    [
        ("cpu", "f32", ["MatMul"], []),
        ("cuda", "f16", ["MatMul", "Cast"], []),
        ("cuda", "f32", ["Reshape", "Reshape", "Mul", "ReduceSum"], []),
        ("aicore", "f32", ["MatMul"], ["left_format", "right_format"]),
    ],
)
def test_akg_gets_the_product_that_it_takes(process, dtype, steps, formats):
    document = request(f"Applying {dtype}[2,3] {dtype}[3,4]", process=process)
    graph = lowered(document, AKG, Applying(lambda a, b: a @ b))
    assert names(graph) == steps
    assert [attr["name"] for attr in graph["op_desc"][0]["attr"] if "format" in attr["name"]] == formats
    assert "ReduceSum" not in names(lowered(document, target(*SMALL), Applying(lambda a, b: a @ b)))


def test_akg_is_never_asked_to_keep_the_axes_of_a_position():
    graph = lowered("ArgMaxWithValue f32[2,3] axis=1 keep_dims=true", AKG)
    (argmax,) = [op for op in graph["op_desc"] if op["name"] == "Argmax"]
    assert (argmax["attr"][1]["value"], graph["output_desc"][0]["shape"]) == (False, [2, 1])
