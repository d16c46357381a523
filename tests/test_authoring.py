"""What an op's author types means what it says. Expected values are NumPy's for the same text."""

import math

import numpy as np
import pytest

import expanders
from expanders import Declined, InvalidRequest, Primitive, Signature, expander, primitives
from expanders.expansion import catalogue
from expanders.expansion.dispatch import expansion_of
from expanders.expansion.options import Options
from expanders.ops import concat, iota, where
from expanders.support.errors import InvalidDefinition
from expanders.verify import rules, stand_ins
from expanders.wire.loading import load

from .support import Applying, assert_verifies, gkernel, graph_of, names, request


def traced(function, tensors, **options):
    graph = expansion_of(
        request(f"Applying {tensors}"), Options(**options), cell=Applying(function)
    ).graph.dump()
    assert list(rules.violations(graph, load(graph))) == []
    return graph


def outcome(function, tensors, *arrays, **options):
    return expanders.run(traced(function, tensors, **options), arrays)


def values(function, tensors, *arrays):
    return [output.tolist() for output in outcome(function, tensors, *arrays).outputs]


def test_equality_compares_elements():
    def chosen(a, b):
        return where(a == 0, a, b), where(a != b, a, 7), where(0 == a, 1, b)  # noqa: SIM300

    assert values(chosen, "f32[3] f32[3]", [0, 1, 5], [4, 9, 5]) == [[0, 9, 5], [0, 1, 7], [1, 9, 5]]


@pytest.mark.parametrize(
    "body",
    [lambda a, b: a if a == b else b, lambda a, b: a and b, lambda a, b: max(a, b), lambda a, b: sum(a)],
)
def test_a_tensor_has_no_truth_value_and_no_items(body):
    with pytest.raises(InvalidDefinition, match=r"test_authoring.py:\d+: a tensor"):
        traced(body, "f32[3] f32[3]")


@pytest.mark.parametrize(
    "body",
    [
        lambda x: x / x.shape[0],
        lambda x: x.shape[0] * x,
        lambda x: x / max(x.shape[0], 1),
        lambda x: x * (1 / x.shape[0]),
        lambda x: x * (x.shape[0] + 1),
        lambda x: x * x.shape[0] ** -0.5,
        lambda x: x * math.sqrt(x.shape[0]),
        lambda x: x * len(range(x.shape[0])),
        lambda x: x if x.shape[0] > 4 else -x,
        lambda x: x.reshape(x.shape[::-1]),
        lambda x: x[:5],
        lambda x: x + iota(x.shape[1], "float32"),
        lambda x: expanders.expand_muls(x, other=x.shape[0]),
    ],
)
def test_a_size_that_the_reply_cannot_spell_is_declined(body):
    with pytest.raises(Declined, match=r"unknown \(-1\)"):
        traced(body, "f32[-1,-1]")


def test_an_op_can_still_ask_whether_a_size_is_unknown():
    def body(x, y):
        assert (x.shape[0] == -1, x.shape[0] < 0, x.shape == y.shape == (-1, 4), -1 in x.shape) == (True,) * 4
        return x.reshape((x.shape[0], 2, 2)) / x.shape[1], y.reshape((-1, 2))

    graph = traced(body, "f32[-1,4] f32[-1,4]")
    assert [each["shape"] for each in graph["output_desc"]] == [[-1, 2, 2], [-1, 2]]


@pytest.mark.parametrize("way", [lambda cell: cell, lambda cell: cell.construct], ids=["call", "construct"])
class TestAnOpWithinAnother:
    def test_its_attrs_are_bound(self, way):
        softmax = way(expanders.expand_softmax)
        assert values(lambda x: softmax(x, axis=[]), "f32[2,2]", np.zeros((2, 2))) == [[[0.25] * 2] * 2]
        with pytest.raises(InvalidRequest, match="epsilon must be a number, at least 0"):
            traced(lambda x: way(expanders.expand_rmsnorm)(x, x[0], epsilon=-1), "f32[2,2]")

    def test_it_sees_formats(self, way):
        add, wanted = way(expanders.expand_biasadd), [[[[[1, 2]], [[1, 2]]]]]
        assert values(add, "f32[1,2,1,2]@NHWC f32[2]", np.zeros((1, 2, 1, 2)), [1, 2]) == wanted
        by_attr = lambda x, b: add(x, b, data_format="NHWC")  # noqa: E731
        assert values(by_attr, "f32[1,2,1,2] f32[2]", np.zeros((1, 2, 1, 2)), [1, 2]) == wanted

    def test_its_results_have_their_declared_dtypes(self, way):
        graph = traced(way(expanders.expand_rmsnorm), "f16[2,4] f16[4]")
        assert [each["data_type"] for each in graph["output_desc"]] == ["float16", "float32"]

    def test_it_sees_what_an_earlier_op_wrote(self, way):
        add = way(expanders.expand_assignadd)
        for dtype in ("f32", "f16", "i32"):
            outputs, writes = outcome(
                lambda v, one: (add(v, one), add(v, one)), f"{dtype}[1] {dtype}[1]", [5], [1]
            )
            assert ([x.tolist() for x in outputs], writes[0].tolist()) == ([[6], [7]], [7])

    def test_variables_that_hold_one_value_stay_apart(self, way):
        def body(v, w, x):
            v.assign(x), w.assign(x)
            return way(expanders.expand_assignadd)(w, v)

        _, writes = outcome(body, "f32[1] f32[1] f32[1]", [0], [0], [3])
        assert {at: value.tolist() for at, value in writes.items()} == {0: [3], 1: [6]}


def test_a_write_that_would_undo_another_is_a_mistake():
    assert outcome(lambda v: v.assign(v.assign(v + 1) + 1), "f32[1]", [5]).writes[0].tolist() == [7]
    with pytest.raises(InvalidDefinition, match="undo an earlier one"):
        traced(lambda v: (v.assign(v + 1), v.assign(v + 1)), "f32[1]")


@pytest.mark.parametrize(
    ("text", "backward"),
    [
        ("MaximumGrad f32[-2] f32[-2] f32[-2]", False),
        ("MinimumGrad f32[-2] f32[3] f32[-2]", False),
        ("AddExt f32[-2] f32[-2]", True),
        ("SquaredDifference f32[-2] f32[3]", True),
        ("AddExt f32[2,1,16,16]@FRACTAL_NZ f32[-2]", False),
    ],
)
def test_what_needs_a_rank_that_is_unknown_is_declined(text, backward):
    with pytest.raises(Declined, match=r"rank.* unknown"):
        expansion_of(request(text), Options(backward=backward))


def test_one_input_of_unknown_rank_has_no_broadcast_to_undo():
    graph = expansion_of(request("Square f32[-2]"), Options(backward=True)).graph
    assert expanders.run(graph, [[[1, 2]], [[1, 3]]]).outputs[0].tolist() == [[2, 12]]


@pytest.mark.parametrize(
    ("text", "shapes"),
    [
        ("Addcmul f32[2,5] f32[-1,-1] f32[2,5] f32[1]", [*[(2, 5)] * 3, (1,)]),
        ("AddN f32[-1,7] f32[-1,-1] f32[6,-1]", [(6, 7)] * 3),
        ("RmsNormGrad f32[-1,8] f32[-1,-1] f32[9,1] f32[-1]", None),
        ("BiasAdd f32[2,1,16,16]@FRACTAL_NZ f32[-1]", [(2, 1, 16, 16), (32,)]),
        ("Softmax f32[-1,-1]", [(3, 5)]),
    ],
)
def test_each_unknown_size_gets_a_stand_in_that_fits(text, shapes):
    call, graph, _ = expansion_of(request(text))
    found = stand_ins.input_shapes(stand_ins.with_known_sizes(call))
    assert found == (shapes or [(9, 8), (9, 8), (9, 1), (8,)])
    assert_verifies(request(text))
    assert gkernel("run", stdin=graph.dump()).returncode == 0


X = np.arange(24.0).reshape(2, 3, 4)


@pytest.mark.parametrize(
    "body",
    [
        lambda x: x[1],
        lambda x: x[-1, 1:, ::2],
        lambda x: x[..., None, -2:],
        lambda x: x[None, :, 2, None],
        lambda x: x[:, ::-1, 3:0:-2],
        lambda x: x[..., -100:100],
        lambda x: x[1, 2, 3],
        lambda x: x @ x[0].reshape((4, 3)),
        lambda x: x[0, 0] @ x.reshape((2, 4, 3)),
        lambda x: x @ x[1, 1],
        lambda x: x[0, 0] @ x[1, 1],
    ],
)
def test_indexing_and_products_are_numpys(body):
    assert values(body, "f32[2,3,4]", X) == [np.atleast_1d(body(X)).tolist()]


def test_slices_leave_an_unknown_axis_alone():
    assert values(lambda x: x[:, 1:, -1], "f32[-1,3,4]", X) == [X[:, 1:, -1].tolist()]


def test_split_concat_and_iota():
    def body(x):
        low, high = x.split(2, -1)
        first, rest = x.split([1, 2], axis=1)
        return concat([-high, low], axis=-1), concat([rest, first, first], axis=1), iota(300) * 2

    assert values(body, "f32[2,3,4]", X) == [
        np.concatenate([-X[..., 2:], X[..., :2]], -1).tolist(),
        X[:, [1, 2, 0, 0]].tolist(),
        list(range(0, 600, 2)),
    ]
    for bad, words in ((lambda x: x.split(2, 1), "must split into 2"), (lambda x: x[:, 3], "index 3")):
        with pytest.raises(InvalidRequest, match=words):
            traced(bad, "f32[2,3,4]")


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32", "f64"])
@pytest.mark.parametrize("value", [-math.inf, math.inf, math.nan])
def test_a_constant_that_is_not_finite_is_spelt_in_finite_ones(dtype, value):
    def body(x):
        return where(x > 0, x, value), x + value, x.pad([1], [0], value)

    masked, added, padded = (y.astype(float) for y in outcome(body, f"{dtype}[2]", [1, -1]).outputs)
    np.testing.assert_equal([masked, added, padded], [[1, value], [value, value], [value, 1, -1]])


def test_an_exception_in_a_plugin_names_its_file_and_line(workdir):
    (workdir / "mine.py").write_text(
        "from expanders import expander\n\n@expander('Mine')\ndef mine(x):\n    return x * {}['scale']\n"
    )
    done = gkernel("--plugin", "mine.py", "expand", stdin=request("Mine f32[2]"))
    assert (done.returncode, "mine.py:5: KeyError: 'scale'" in done.stderr) == (1, True)


def test_a_plugins_op_or_primitive_stands_over_ours(monkeypatch):
    monkeypatch.setattr(catalogue, "_from_users", {})
    monkeypatch.setattr(Primitive, "_from_users", {})

    class Log1p(Primitive):
        signatures = (Signature("x"),)

        def compute(self, x):
            return x * 10

    expander("GeLU")(lambda x: Log1p()(x) + primitives.Log1p(x))
    graph = graph_of("GeLU f32[1]")
    assert names(graph).count("Log1p") == 1
    assert expanders.run(graph, [[math.e - 1]]).outputs[0] == pytest.approx(10 * (math.e - 1) + 1)


def test_a_numpy_scalar_is_a_number_and_a_finished_node_is_itself():
    assert values(lambda a: where(a == np.int64(0), np.float32(2) * a + 1, a), "f32[2]", [0, 3]) == [[1, 3]]
    first, second = load(graph_of("AddExt f32[2] f32[2] alpha=2")).nodes
    assert ([first, second].index(second), first != second) == (1, True)


def test_a_format_attr_is_read_or_refused():
    for value in ("1", "nhwc", "17"):
        assert names(graph_of(f"BiasAdd f32[1,2,1,2] f32[2] data_format={value}")) == ["Add"]
    assert names(graph_of("BiasAdd f32[1,2,1,2] f32[2] format=0")) == ["Reshape", "Add"]
    for value in ("nonsense", "5", "true", "[1]"):
        with pytest.raises(InvalidRequest, match=r"attr\[0\].data_format: data_format must be a format"):
            graph_of(f"BiasAdd f32[1,2,1,2] f32[2] data_format={value}")
