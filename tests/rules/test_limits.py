"""Targets with limits on dtypes, ranks, broadcasting and attrs."""

import json
import math
import pickle
import random

import numpy as np
import pytest

import expanders
from expanders import Declined
from expanders import primitives as p
from expanders.expansion import targets
from expanders.expansion.dispatch import expansion_of
from expanders.expansion.options import Options
from expanders.ir.tensor import BUILT_IN, matmul
from expanders.passes.routes import Route, Router
from expanders.wire.loading import load

from ..composites import composite
from ..support import DATA, Applying, gkernel, names, request, save
from .legal import assert_legal

ALL = sorted(set(BUILT_IN) - {"Fill", "Constant"})
SMALL = json.loads((DATA / "small-target.json").read_text())["primitives"]
REDUCTIONS = ("ReduceSum", "ReduceMax", "ReduceMin", "ReduceProd", "Argmax", "Argmin")
ALONG = ("Concat", "Gather", "ScatterAdd", "CumSum")


def file(primitives=ALL, without=(), entries=(), **limits):
    entries = dict(entries)
    listed = [{"name": name, **entries.get(name, {})} for name in primitives if name not in without]
    return {**limits, "primitives": listed}


def each_of(listed, **limits):
    return dict.fromkeys(listed, limits)


def lowered(function, tensors, to):
    options = Options(target=targets.resolve(to))
    graph = expansion_of(request(f"Applying {tensors}"), options, cell=Applying(function)).graph.dump()
    assert_legal(graph, to)
    return graph


def random_steps(rng):
    """For each kind of node, a function of a vector by way of up to six axes; and the same in NumPy."""
    shape = tuple(rng.choice((1, 2, 3, 5)) for _ in range(rng.randint(1, 6)))
    rank, axis = len(shape), rng.randrange(len(shape))
    axes = tuple(sorted(rng.sample(range(rank), rng.randint(1, rank))))
    perm, keep = rng.sample(range(rank), rank), rng.random() < 0.5
    units = [tuple(rng.choice((1, size)) for size in shape)[rng.randrange(rank) :] for _ in range(3)]
    head, tail = ([rng.choice((0, 0, 1, 2)) for _ in shape] for _ in range(2))
    steps = [rng.choice((1, 1, 2, 3, -1, -2)) for _ in shape]
    key = tuple(slice(rng.choice((None, rng.randrange(n))), None, step) for n, step in zip(shape, steps))
    times, (ta, tb) = [rng.choice((1, 1, 2)) for _ in shape], (rng.random() < 0.5 for _ in range(2))
    picks = np.arange(4) % shape[axis] - 1
    updates = (*shape[:axis], 4, *shape[axis + 1 :])

    def part(x, shape, start=0):
        return x[start : start + math.prod(shape)].reshape(shape)

    def indices():
        return p.Iota(size=4) % shape[axis] - 1

    def matrices(x):
        return part(x, (*units[0][:4], *((3, 2) if ta else (2, 3)))), part(
            x, (*units[0][:4][1:], *((4, 3) if tb else (3, 4))), 1
        )

    def product(x):
        a, b = matrices(x)
        return (a.swapaxes(-1, -2) if ta else a) @ (b.swapaxes(-1, -2) if tb else b)

    def scattered(x):
        total = part(x, shape).copy()
        np.add.at(total, (*[slice(None)] * axis, picks), part(x, updates, 1))
        return total

    def first_largest(x):
        kept = [size for at, size in enumerate(shape) if at not in axes]
        return np.moveaxis(part(x, shape), axes, range(-len(axes), 0)).reshape(*kept, -1).argmax(-1)

    def three(where):
        return lambda x: where(part(x, units[0]) < 0, part(x, units[1], 1) * part(x, units[2], 2), 7)

    return [
        (three(p.Select), three(np.where)),
        (
            lambda x: part(x, units[0]).broadcast_to(shape),
            lambda x: np.broadcast_to(part(x, units[0]), shape),
        ),
        (lambda x: part(x, shape).transpose(perm),) * 2,
        (lambda x: part(x, shape)[key],) * 2,
        (
            lambda x: part(x, shape).pad(head, tail, 3),
            lambda x: np.pad(part(x, shape), [*zip(head, tail)], constant_values=3),
        ),
        (lambda x: p.Tile(part(x, shape), multiples=times), lambda x: np.tile(part(x, shape), times)),
        (lambda x: part(x, shape).sum(axes, keep), lambda x: part(x, shape).sum(axes)),
        (lambda x: part(x, shape).min(axes, keep), lambda x: part(x, shape).min(axes)),
        (lambda x: p.Argmax(part(x, shape), axis=axes, keep_dims=keep), first_largest),
        (lambda x: p.CumSum(part(x, shape), axis=axis - rank), lambda x: part(x, shape).cumsum(axis)),
        (
            lambda x: p.Concat(part(x, shape), part(x, updates, 1), axis=axis),
            lambda x: np.concatenate([part(x, shape), part(x, updates, 1)], axis),
        ),
        (
            lambda x: p.Gather(part(x, shape), indices().reshape((2, 1, 2)), axis=axis),
            lambda x: part(x, shape).take(picks, axis),
        ),
        (lambda x: p.ScatterAdd(part(x, shape), indices(), part(x, updates, 1), axis=axis), scattered),
        (lambda x: matmul(*matrices(x), transpose_a=ta, transpose_b=tb), product),
    ]


FILES = {
    "rank 3": file(max_rank=3),
    "rank 4, small": file(SMALL, max_rank=4, broadcast="none"),
    "one rank": file(
        broadcast="same-rank",
        without=["BroadcastTo", "Gather"],
        entries=each_of(["StridedSlice"], only={"strides": 1}),
    ),
    "no repeats": file(SMALL, without=["BroadcastTo"]),
    "one axis": file(
        entries={
            **each_of(REDUCTIONS, max_axes=1, only={"keep_dims": True}),
            "PadAkg": {"only": {"pad_val": 0}},
        },
        without=["Concat"],
    ),
    "first axis": file(
        entries={
            **each_of(REDUCTIONS + ALONG, only={"axis": 0}),
            **each_of(["MatMul", "BatchMatMul"], only={"transpose_a": False, "transpose_b": True}),
        }
    ),
    "last axis": file(max_rank=4, entries=each_of(REDUCTIONS + ALONG, only={"axis": -1})),
    "third axis": file(entries=each_of(REDUCTIONS + ALONG, only={"axis": 2})),
    **{path.stem: json.loads(path.read_text()) for path in sorted(DATA.glob("chips/[es]*.json"))},
}


@pytest.mark.parametrize("name", FILES)
def test_every_kind_of_node_is_brought_within_the_limits(name):
    rng = random.Random(name)
    x = np.random.default_rng(0).integers(-9, 9, 16000).astype("float32")
    for _ in range(4):
        for traced, reference in random_steps(rng):
            graph = lowered(lambda x: (y := traced(x)).reshape((y.count(),)), "f32[16000]", FILES[name])  # noqa: B023
            np.testing.assert_array_equal(expanders.run(graph, [x]).outputs[0], np.ravel(reference(x)))


def test_a_product_stays_a_product_though_a_sum_of_products_has_fewer_nodes():
    graph = lowered(lambda a, b: matmul(a, b, transpose_b=True), "f32[2,3,4,5] f32[3,6,5]", FILES["strict"])
    assert "BatchMatMul" in names(graph) and "ReduceSum" not in names(graph)


def test_a_half_precision_sum_that_is_split_is_rounded_once():
    x = np.float16([[[2048, 1]], [[-2048, 0]]]).repeat(3, 1)
    graph = lowered(lambda x: p.ReduceSum(x.source, axis=(0, 2)), "f16[2,3,2]", FILES["strict"])
    assert expanders.run(graph, [x]).outputs[0].tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("tensor", "words"),
    [
        ("f64[2]", "only in float16, float32, int32, bool, got float64"),
        ("f32[1,1,1,1,1,1,2]", "rank 6, got 7"),
    ],
)
def test_a_graphs_own_tensors_keep_their_types(tensor, words):
    with pytest.raises(Declined, match=f"{words} for input 1"):
        lowered(lambda x, unused: x + 1, f"f32[2] {tensor}", FILES["strict"])
    with pytest.raises(Declined, match="got int64 for output 0"):
        lowered(lambda x: x.astype("int64"), "i32[2]", FILES["strict"])


@pytest.mark.parametrize(
    ("tensor", "function", "entry", "x", "want"),
    [
        ("f16", lambda x: p.Sqrt(x.source), ("Sqrt", "float32"), [4, 9], [2, 3]),
        ("i8", lambda x: x * x, ("Mul", "int32"), [3, 16], [9, 0]),
        ("i16", lambda x: x.max(), ("ReduceMax", "float32"), [-5, 32767], [32767]),
        ("bool", lambda x: x[::-1], ("StridedSlice", "int8"), [True, False], [False, True]),
        ("i64", lambda x: p.Gather(p.Iota(size=3) * 2, x), ("Gather", "int32"), [2, -2], [4, 2]),
    ],
)
def test_a_dtype_that_an_entry_lacks_is_carried_in_one_that_holds_it(tensor, function, entry, x, want):
    name, dtype = entry
    graph = lowered(
        function, f"{tensor}[2]", file(["Cast", "Iota", "Mul", name], entries={name: {"dtypes": [dtype]}})
    )
    assert expanders.run(graph, [x]).outputs[0].tolist() == want


def test_a_dtype_is_not_carried_in_one_that_would_round_it():
    to = file(["Cast", "ReduceMax", "Exp"], entries=each_of(["ReduceMax", "Exp"], dtypes=["float16"]))
    for function, tensor in ((lambda x: x.max(), "i32[2]"), (p.Exp, "f32[2]")):
        with pytest.raises(Declined, match="only in float16"):
            lowered(function, tensor, to)


def test_integers_inside_a_graph_are_carried_where_their_range_allows():
    def wrapped(x):
        return (x.astype("int8") * 3).astype("int32")

    x = np.int32([5, 100, -129, 2**31 - 1])
    (got,) = expanders.run(lowered(wrapped, "i32[4]", FILES["strict"]), [x]).outputs
    assert got.tolist() == (x.astype("int8") * 3).tolist()
    graph = lowered(lambda x: p.Maximum(x.astype("int64"), 7).astype("float32"), "i32[4]", FILES["strict"])
    assert expanders.run(graph, [x]).outputs[0].tolist() == [7, 100, 7, 2**31]
    with pytest.raises(Declined, match="lacks int64, and what Add gives may not fit int32"):
        lowered(lambda x: (x.astype("int64") + 1).astype("float32"), "i32[4]", FILES["strict"])


@pytest.mark.parametrize("others", [["int64"], []])
def test_rules_that_count_work_on_a_target_without_int32(others):
    to = file(SMALL, dtypes=["float32", "bool", *others])
    graph = lowered(lambda x: p.Select(~(x < p.Iota(size=5, dst_type="float32")), x, -np.inf), "f32[5]", to)
    assert expanders.run(graph, [[2] * 5]).outputs[0].tolist() == [2, 2, 2, -np.inf, -np.inf]


def test_without_assign_a_written_value_is_a_further_output():
    graph = expanders.expand(
        request("ApplyMomentum f32[1] f32[1] f32[] f32[1] f32[]"), target=FILES["strict"]
    )
    outputs, writes = expanders.run(graph.dump(), [[10], [2], [0.5], [1], [1.5]])
    assert ([y.tolist() for y in outputs], writes) == ([[8], [8], [4]], {})


def test_a_listed_op_that_breaks_its_limits_gives_way_to_its_body():
    to = file([*SMALL, "Softmax"], entries={"Softmax": {"max_rank": 2}})
    assert names(expanders.expand(request("Softmax f32[2,3]"), target=to).dump()) == ["Softmax"]
    assert_legal(expanders.expand(request("Softmax f32[2,3,4]"), target=to).dump(), to)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("y = Add x v -> f32[2,3]", "Add only on operands of one rank, got [2, 3] and [3]"),
        ("y = ReduceSum x axis=[] keep_dims=false -> f32[1]", "over at most 1 of its axes at once, got 2"),
        ("y = StridedSlice v begin=[0] end=[3] strides=[2] -> f32[2]", "only with strides 1, got [2]"),
        ("y = Div v v -> f32[3]", "Div only in int32, got float32"),
        ("y = Reshape v shape=1,1,1,1,1,1,3 -> f32[1,1,1,1,1,1,3]", "only up to rank 6, got 7"),
    ],
)
def test_a_node_of_somebodys_graph_is_told_which_limit_it_breaks(line, words):
    (node,) = load(composite("x:f32[2,3] v:f32[3]", line, outputs="y")).nodes
    assert words in targets.resolve(FILES["strict"]).objection(node).error.reason


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"dtype": ["float16"]}, "no limit 'dtype'; the nearest name is dtypes"),
        ({"maxRank": 4}, "the nearest name is max_rank"),
        ({"broadcasting": "none"}, "the nearest name is broadcast"),
        ({"broadcast": "same_rank"}, "must be numpy, same-rank or none"),
        ({"dtypes": ["float"]}, "there is no dtype 'float'"),
        ({"max_rank": 0}, "$.max_rank"),
        ({"max_axes": 1}, "max_axes is a limit of one entry"),
        ({"primitives": [{"name": "ReduceSum", "max_axis": 1}]}, "the nearest name is max_axes"),
        ({"primitives": [{"name": "Add", "broadcast": "none"}]}, "a limit of the whole target"),
        ({"primitives": [{"name": "Add", "max_axes": 1}]}, "Add is not a reduction"),
        ({"primitives": [{"name": "StridedSlice", "only": {"stride": 1}}]}, "it has begin, end, strides"),
        ({"primitives": ["Add", {"name": "add", "max_rank": 2}]}, "listed twice"),
    ],
)
def test_a_limit_that_would_go_unmet_is_bad_usage(keys, words, tmp_path):
    done = gkernel("targets", save(tmp_path / "chip.json", {"primitives": ["Add"], **keys}))
    assert done.returncode == 2 and words in done.stderr


def test_other_keys_are_ignored_and_limits_are_printed_and_pickled(tmp_path):
    notes = {"comment": "ours", "name": "chip", "type": "npu", "version": 2, "notes": [], "$schema": ""}
    done = gkernel("targets", save(tmp_path / "chip.json", {**FILES["strict"], **notes}))
    printed, given = json.loads(done.stdout), FILES["strict"]
    assert sorted(map(str, printed.pop("primitives"))) == sorted(map(str, given["primitives"]))
    assert printed == {key: value for key, value in given.items() if key != "primitives"}
    target = targets.resolve(given)
    assert targets.as_file(pickle.loads(pickle.dumps(target))) == targets.as_file(target)


@pytest.mark.parametrize(
    ("count", "side", "unreached"), [(200, 64, (Router, "solved")), (120, 32, (Route, "follow"))]
)
def test_a_graph_that_would_pass_the_limit_on_nodes_is_refused_unbuilt(count, side, unreached, monkeypatch):
    lines = [f"y{at} = Conv2D x w{at} -> f32[1,2,2,2]" for at in range(count)]
    weights = " ".join(f"w{at}:f32[2,2,{side},{side}]" for at in range(count))
    outputs = " ".join(f"y{at}" for at in range(count))
    graph = composite(f"x:f32[1,2,{side + 1},{side + 1}] {weights}", *lines, outputs=outputs)
    monkeypatch.setattr(*unreached, lambda *arguments: pytest.fail("it was refused too late"))
    with pytest.raises(Declined, match="past the limit of 500,000 nodes"):
        expanders.expand(graph, target={"primitives": SMALL})


def test_unknown_sizes_that_are_one_need_no_broadcast(tmp_path):
    path = save(tmp_path / "r.json", request("Softsign f32[-1,4]"))
    done = gkernel("verify", path, "--target", DATA / "chips" / "explicit.json")
    assert done.returncode == 0, done.stdout
