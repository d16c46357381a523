"""Gathers, scatters, scans, rankings, masks and Einsum, against onnxruntime on seeded random nodes."""

import numpy as np
import onnx
import pytest

from expanders import Declined
from expanders.onnx import expand_model
from tests.support import DATA, gkernel

from .models import Weight, assert_expands, assert_same, floats, one_node, op_types, run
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
    done = gkernel(
        "expand", folder / "m.onnx", "-o", folder / "g.json", "--target", DATA / "small-target.json"
    )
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


def results(op, inputs, target="onnx", without=None, opset=24, **options):
    model, feed = one_node(op, inputs, opset=opset, **options)
    expanded = expand_model(model, target, opset=13, without=[op] if without is None else without)
    return run(expanded, feed)


def largest_step(model):
    values = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph.value_info
    return max(np.prod([dim.dim_value for dim in each.type.tensor_type.shape.dim]) for each in values)


@pytest.mark.parametrize(
    ("op", "inputs", "attrs"),
    [
        ("TopK", [floats(2, 20_000), Weight([10])], {"outputs": "y,i"}),
        ("ScatterElements", [floats(40_000), np.arange(100) % 30 * 999, floats(100)], {"reduction": "add"}),
        ("Einsum", [floats(200, 200), floats(200, 200), floats(200)], {"equation": "ab,bc,c->a"}),
    ],
)
def test_no_step_is_quadratic(op, inputs, attrs):
    assert (
        largest_step(assert_expands(*one_node(op, inputs, opset=24, sizes="known", **attrs), SMALL)) < 50_000
    )


def test_a_chain_of_products_starts_at_its_vector():
    model, _ = one_node("Einsum", [floats(9, 9), floats(9, 9), floats(9)], sizes="known", equation="ab,bc,c")
    graph = onnx.shape_inference.infer_shapes(expand_model(model, SMALL)).graph
    counts = {
        each.name: np.prod([d.dim_value for d in each.type.tensor_type.shape.dim])
        for each in graph.value_info
    }
    assert [counts[node.output[0]] for node in graph.node if node.op_type == "MatMul"] == [9, 9]


@pytest.mark.parametrize("sizes", ["known", "named"])
@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bA", [(2, 3)]),
        ("ij,jk", [(2, 1), (3, 4)]),
        ("ijk,jk->i", [(2, 1, 3), (3, 1)]),
        (",i->", [(), (3,)]),
        ("ij,jk", [(2, 0), (0, 4)]),
    ],
)
def test_einsum_is_numpys(equation, shapes, sizes):
    inputs = [floats(*shape) for shape in shapes]
    assert_same(results("Einsum", inputs, sizes=sizes, equation=equation), [np.einsum(equation, *inputs)])


@pytest.mark.parametrize("equation", ["ij->ii", "ij->k", "ij,j", "i", "i.j", "ij->i->j", "ii"])
def test_a_wrong_equation_is_declined(equation):
    with pytest.raises(Declined):
        results("Einsum", [floats(2, 3)], sizes="known", equation=equation)


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize(
    ("size", "k", "sizes"), [(9, 9, "known"), (70, 4, "known"), (70, 70, "known"), (9, 9, "named")]
)
def test_top_k_ranks_nan_above_infinity(size, k, sizes, largest):
    ranks = np.random.default_rng(size).integers(4, size=size)
    x = np.float32([-np.inf, 0, np.inf, np.nan])[ranks]
    order = np.argsort(-ranks if largest else ranks, kind="stable")[:k]
    got = results("TopK", [x, Weight([k])], sizes=sizes, outputs="y,i", largest=largest)
    assert_same(got, [x[order], order])


@pytest.mark.parametrize("without", [[], ["ScatterND"], SCATTERS, [*SCATTERS, "TopK"]], ids=len)
@pytest.mark.parametrize("count", [0, 3])
def test_an_infinite_update_reaches_only_its_row(count, without):
    inputs = [np.float32([1, 2, 3]), np.array([[2], [0], [2]])[:count], np.float32([np.inf, 5, 1])[:count]]
    (got,) = results("ScatterND", inputs, without=without, reduction="add")
    assert got.tolist() == ([6, 2, np.inf] if count else [1, 2, 3])


@pytest.mark.parametrize(
    ("data", "updates", "wanted"),
    [(np.int8([127, -3]), [127, 126, -4], [126, -4]), (np.float32([3e38, 1]), [3e38, 3e38, 2], [3e38, 1.5])],
)
def test_a_scattered_mean_does_not_overflow_and_rounds_down(data, updates, wanted):
    inputs = [data, np.array([0, 0, 1]), np.array(updates, data.dtype)]
    (got,) = results("ScatterElements", inputs, opset=29, sizes="known", reduction="mean")
    np.testing.assert_allclose(got, wanted, rtol=1e-6)


@pytest.mark.parametrize(("op", "exact"), [("Asin", np.arcsin), ("Acos", np.arccos), ("Tan", np.tan)])
def test_trigonometry_keeps_its_digits(op, exact):
    ends = np.float32([1e-30, 1e-4, 0.5, 0.9999, 1 - 2**-24, 1, 1.5707963, 3.1415927, 1000])
    x = np.concatenate([ends, -ends, np.linspace(-1, 1, 999, dtype="float32")])
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(
            results(op, [x], SMALL, sizes="known")[0], exact(x.astype(float)), rtol=6e-7
        )


ZEROS = np.zeros(20_000, "float32")


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "also", "mean", "deviation"),
    [
        ("RandomNormal", [], {"shape": [20_000], "mean": 3.0, "scale": 2.0}, [], 3, 2),
        ("RandomNormalLike", [Weight(ZEROS)], {}, [], 0, 1),
        ("RandomUniform", [], {"shape": [20_000]}, ["RandomUniformLike"], 0.5, 12**-0.5),
        ("RandomUniformLike", [ZEROS], {"low": 1.0, "high": 3.0}, ["RandomUniform"], 2, 3**-0.5),
        ("Bernoulli", [ZEROS + 0.2], {"dtype": onnx.TensorProto.INT32}, [], 0.2, 0.4),
        ("Multinomial", [np.float32([[0, -np.inf, np.log(3)]])], {"sample_size": 20_000}, [], 1.5, 0.75**0.5),
    ],
)
def test_random_draws_keep_their_distribution(op, inputs, attrs, also, mean, deviation):
    (got,) = results(op, inputs, without=[op, *also], seed=1.0, **attrs)
    assert (got.size, got.dtype) == (20_000, "float32" if op.startswith("Random") else "int32")
    assert [got.mean(), got.std()] == pytest.approx([mean, deviation], abs=0.03 * deviation)


@pytest.mark.parametrize(
    ("op", "inputs", "shape"),
    [
        ("BitwiseAnd", [np.ones((2, 1), "int32"), np.ones(3, "int32")], [2, 3]),
        ("BitwiseNot", [np.ones(3, "uint8")], [3]),
        ("Det", [floats(5, 2, 2)], [5]),
    ],
)
def test_sizes_are_known_after_an_op_that_is_never_expanded(op, inputs, shape):
    model, feed = one_node(op, inputs, opset=18, sizes="known")
    model.graph.node.append(onnx.helper.make_node("Shape", ["y"], ["sizes"]))
    model.graph.output.add(name="sizes")
    assert run(expand_model(model, without=["Shape"]), feed)[1].tolist() == shape
