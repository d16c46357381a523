"""Gathers, scatters, scans, rankings, masks and Einsum, against onnxruntime on seeded random nodes."""

import numpy as np
import onnx
import pytest

from expanders import Declined
from expanders.onnx import expand_model
from tests.support import DATA, gkernel

from .models import Weight, assert_expands, assert_same, floats, one_node, op_types, run, run_reference
from .whole_models import in_the_interpreter

SMALL = DATA / "small-onnx-target.json"
SCATTERS = ["ScatterND", "ScatterElements", "TensorScatter"]
DRAWS = {}


def draws(*ops):
    """The function takes a generator, and gives a node's inputs and attrs."""
    return lambda function: DRAWS.update(dict.fromkeys(ops, function))


def shape_of(r, lowest=1, highest=4):
    return [int(size) for size in r.integers(1, 6, r.integers(lowest, highest + 1))]


def axis_of(r, rank):
    return int(r.integers(-rank, rank))


def pick(r, *choices):
    return choices[r.integers(len(choices))]


def numbers(r, shape, dtypes=("float32", "float32", "int32", "int64")):
    """Few enough that many are equal."""
    return (r.integers(-6, 7, shape) / 2).astype(pick(r, *dtypes))


def maybe_stored(r, array):
    return Weight(array) if r.random() < 0.3 else array


def switches(r, *names):
    return {name: int(r.integers(2)) for name in names if r.random() < 0.7}


def tuples(r, sizes, shape):
    return np.stack([r.integers(-size, size, shape) for size in sizes], -1)


def elements(r):
    shape = shape_of(r)
    axis = axis_of(r, len(shape))
    listed = [int(r.integers(1, size + 1)) for size in shape]
    listed[axis] = int(r.integers(1, 9))
    indices = r.integers(-shape[axis], shape[axis], listed).astype(pick(r, "int32", "int64"))
    return numbers(r, shape), indices, axis


@draws("GatherElements")
def _(r):
    data, indices, axis = elements(r)
    return [data, maybe_stored(r, indices)], {"axis": axis}


@draws("GatherND")
def _(r):
    shape = shape_of(r)
    batch = int(r.integers(len(shape)))
    indices = tuples(r, shape[batch : r.integers(batch, len(shape)) + 1], shape[:batch] + shape_of(r, 0, 2))
    return [numbers(r, shape), maybe_stored(r, indices)], {"batch_dims": batch}


def reduction(r):
    return {"reduction": pick(r, "add", "mul", "max", "min")} if r.random() < 0.75 else {}


@draws("ScatterElements")
def _(r):
    data, indices, axis = elements(r)
    updates = numbers(r, indices.shape, [data.dtype])
    return [data, maybe_stored(r, indices), updates], {"axis": axis, **reduction(r)}


@draws("ScatterND")
def _(r):
    data, listed = numbers(r, shape_of(r)), shape_of(r, 0, 2)
    depth = r.integers(data.ndim) + 1
    updates = numbers(r, (*listed, *data.shape[depth:]), [data.dtype])
    return [data, maybe_stored(r, tuples(r, data.shape[:depth], listed)), updates], reduction(r)


@draws("TensorScatter")
def _(r):
    shape, mode = shape_of(r, 3), pick(r, "linear", "circular")
    axis = int(r.integers(1, len(shape)))
    cache, size = numbers(r, shape), shape[axis]
    shape[axis] = int(r.integers(1, size + 1))
    starts = r.integers(3 * size if mode == "circular" else size - shape[axis] + 1, size=shape[0])
    inputs = [cache, numbers(r, shape, [cache.dtype]), starts][: pick(r, 2, 3, 3)]
    return inputs, {"mode": mode, **({} if axis == len(shape) - 2 else {"axis": axis})}


@draws("ReverseSequence")
def _(r):
    x, time = numbers(r, shape_of(r, 2)), int(r.integers(2))
    lengths = r.integers(1, x.shape[time] + 1, x.shape[1 - time])
    return [x, lengths], {"time_axis": 1, "batch_axis": 0} if time else {}


@draws("CumSum", "CumProd")
def _(r):
    x = numbers(r, [*shape_of(r, 0, 2), r.integers(1, 12)])
    return [x, Weight(axis_of(r, x.ndim))], switches(r, "exclusive", "reverse")


@draws("ArgMax", "ArgMin")
def _(r):
    x = numbers(r, shape_of(r))
    return [x], {**pick(r, {}, {"axis": axis_of(r, x.ndim)}), **switches(r, "keepdims", "select_last_index")}


@draws("Hardmax")
def _(r):
    x = numbers(r, shape_of(r, 2), ["float32"])
    return [x], {**pick(r, {}, {"axis": axis_of(r, x.ndim)}), "opset": pick(r, 11, 13)}


@draws("TopK")
def _(r):
    shape = shape_of(r, 1, 3)
    axis = axis_of(r, len(shape))
    shape[axis] = size = pick(r, 5, 65, 150)
    k = min(pick(r, 1, 3, 6, 16, 19), size)
    return [numbers(r, shape), Weight([k])], {"axis": axis, "outputs": "y,i", **switches(r, "largest")}


@draws("Trilu")
def _(r):
    x = numbers(r, shape_of(r, 2), ["float32", "int64", "bool"])
    return [x, maybe_stored(r, np.array(r.integers(-4, 5)))][: pick(r, 1, 2, 2)], switches(r, "upper")


@draws("EyeLike")
def _(r):
    return [numbers(r, shape_of(r, 2, 2))], pick(r, {}, {"k": axis_of(r, 3)}, {"dtype": pick(r, 1, 7)})


@draws("OneHot")
def _(r):
    indices = r.integers(-7, 7, shape_of(r, 1, 3)).astype(pick(r, "int64", "float32"))
    inputs = [indices, Weight(np.array(5, indices.dtype)), maybe_stored(r, np.float32([-2, 3]))]
    return inputs, pick(r, {}, {"axis": axis_of(r, indices.ndim + 1)})


@draws("Einsum")
def _(r):
    sizes, hidden = dict(zip("abcde", r.integers(1, 5, 5))), shape_of(r, 0, 2)
    terms = ["".join(r.choice(list(sizes), r.integers(1, 4))) for _ in range(r.integers(1, 4))]
    inputs = [floats(*[pick(r, 1, size) for size in hidden], *map(sizes.get, term)) for term in terms]
    letters = sorted(set("".join(terms)))
    dots, result = "..." * bool(hidden), "".join(r.permutation(letters)[: r.integers(len(letters) + 1)])
    return inputs, {"equation": ",".join(dots + term for term in terms) + pick(r, "", f" -> {result}{dots}")}


@draws("Tan", "Asin", "Acos")
def _(r):
    return [r.uniform(-1.1, 1.1, shape_of(r)).astype("float32")], {}


@draws("Slice")
def _(r):
    x = numbers(r, shape_of(r))
    axes = r.permutation(x.ndim)[: r.integers(x.ndim) + 1] - pick(r, 0, x.ndim)
    starts, ends = ([pick(r, *range(-7, 8), -(2**63), 2**40) for _ in axes] for _ in range(2))
    return [x, *map(Weight, (starts, ends, axes, r.choice([-2, -1, 1, 1, 3], len(axes))))], {}


@draws("ReduceMax", "ReduceMin", "ReduceMean", "ReduceSum", "ReduceL1", "ReduceSumSquare", "ReduceProd")
def _(r):
    x = numbers(r, shape_of(r, 1, 2), ["float32", "int32"])
    axes = r.permutation(x.ndim)[: r.integers(x.ndim + 1)]
    return [x, Weight(axes)], switches(r, "keepdims", "noop_with_empty_axes")


def drawn(op, seed, sizes):
    inputs, attrs = DRAWS[op](np.random.default_rng(seed))
    model, feed = one_node(op, inputs, sizes=sizes, **{"opset": 26 if op == "CumProd" else 24, **attrs})
    if op == "GatherND" and "x1" in feed:
        # The result's rank depends on it.
        model.graph.input[1].type.tensor_type.shape.dim[-1].dim_value = feed["x1"].shape[-1]
    return model, feed


def on_primitives(model, feed, folder):
    onnx.save(model, folder / "m.onnx")
    done = gkernel("expand", folder / "m.onnx", "-o", folder / "g.json", "--target", DATA / "small-target.json")
    assert done.returncode == 0, done.stderr
    return list(in_the_interpreter(folder / "g.json", feed).values())


def check_every_way(op, seed, folder):
    model, feed = drawn(op, seed, "known")
    assert_expands(model, feed, SMALL)
    wanted = run(model, feed)
    assert_same(on_primitives(model, feed, folder), list(map(np.atleast_1d, wanted)))
    model, feed = drawn(op, seed, "named")
    assert_expands(model, feed, opset=(11, 13, 19)[seed % 3])
    if not op.startswith(("Slice", "Reduce")):
        assert op not in op_types(assert_expands(model, feed, without=[op, *SCATTERS * (seed % 2)]))


@pytest.mark.parametrize("op", DRAWS)
def test_one_random_node(op, tmp_path):
    check_every_way(op, 0, tmp_path)


@pytest.mark.sweep
@pytest.mark.parametrize("op", DRAWS)
def test_random_nodes(op, tmp_path):
    for seed in range(1, 7):
        check_every_way(op, seed, tmp_path)
