"""Expanding and differentiating whole graphs."""

import json

import numpy as np
import pytest

import expanders
from expanders import Declined, ExpanderError, InvalidRequest
from expanders.expansion import targets
from expanders.expansion.dispatch import expansion_of
from expanders.expansion.options import Options
from expanders.support.errors import InvalidSetting
from expanders.verify import rules, samples
from expanders.wire.loading import load

from .composites import composite
from .support import DATA, SHARED, assert_close, described, messages, names, needs_shared, request, to_blocks

SMALL = targets.resolve(DATA / "small-target.json")


def expanded(document, **options):
    options = Options(**options)
    graph = expansion_of(document, options).graph.dump()
    assert list(rules.violations(graph, load(graph), True, options.target)) == []
    return graph


def tensor_names(graph, key):
    return [each["tensor_name"] for each in described(graph, key)]


def listed(outcome):
    return [y.tolist() for y in outcome.outputs], {at: x.tolist() for at, x in outcome.writes.items()}


NORM = composite(
    "x:f32[2,4] gamma:f32[4] t3:i32[1]",
    "y, rstd = RmsNorm x gamma epsilon=0 -> f32[2,4] f32[2,1]",
    "c0 = Mul y f32:2 stitch=common -> f32[2,4]",
    outputs="c0 rstd",
)


def test_keys_names_and_hints_are_kept():
    document = {"version": 1, **NORM, "buffer_stitch": {"stitch_op": [["c0"]]}}
    for graph in (expanded(document), load(document).dump()):
        assert list(graph) == list(document)
        assert (graph["version"], graph["buffer_stitch"]) == (1, document["buffer_stitch"])
        assert tensor_names(graph, "input_desc") == ["x", "gamma", "t3"]
        assert tensor_names(graph, "output_desc") == ["c0", "rstd"]
        assert graph["op_desc"][-1]["attr"] == [{"name": "stitch", "value": "common", "data_type": "str"}]
    assert expanded(expanded(document)) == expanded(document)


def test_outputs_that_come_out_equal_keep_their_own_names():
    document = composite(
        "x:f32[2]",
        "a = Square x -> f32[2]",
        "b = Mul x x -> f32[2]",
        "c = Identity x -> f32[2]",
        outputs="b a c",
    )
    graph = expanded(document)
    assert (names(graph), tensor_names(graph, "output_desc")) == (
        ["Mul", "Reshape", "Reshape"],
        ["b", "a", "c"],
    )


def test_steps_are_shared_across_ops_and_unused_results_cost_nothing():
    document = composite(
        "x:f32[2,3]",
        "p = Softmax x -> f32[2,3]",
        "q = LogSoftmax x -> f32[2,3]",
        "i, v = ArgMinWithValue q axis=1 -> i32[2] f32[2]",
        "dead = Erf x -> f32[2,3]",
        outputs="p v",
    )
    steps = names(expanded(document, target=targets.resolve("akg", ["Argmin", "Iota", "PadAkg"])))
    assert (steps.count("ReduceMax"), steps.count("Exp"), "Erf" in steps) == (1, 1, False)


def test_each_fused_result_is_rounded_to_its_declared_dtype():
    document = composite(
        "x:f16[1] y:f16[1]",
        "s = AddExt x y alpha=0.3 -> f16[1]",
        "d = SubExt s x alpha=1 -> f32[1]",
        outputs="d",
    )
    assert listed(expanders.run(expanded(document), [[2048], [1]])) == ([[0]], {})


WRITES = [
    (["a = AssignAdd v one -> f32[1]", "b = AssignAdd v one -> f32[1]"], "a b", [[6], [7]], 7),
    (["a = AssignAdd v one -> f32[1]", "b = AssignAdd v one -> f32[1]"], "b", [[7]], 7),
    (["r = Neg v -> f32[1]", "a = AssignAdd v one -> f32[1]", "s = Neg v -> f32[1]"], "r s", [[-5], [-6]], 6),
    (
        ["r = Identity v -> f32[1]", "a = AssignAdd v one -> f32[1]", "s = Neg r -> f32[1]"],
        "s r",
        [[-5], [5]],
        6,
    ),
    (["a = Assign v one -> f32[1]", "b = AssignAdd v one -> f32[1]"], "a b", [[1], [2]], 2),
    (["a = AssignAdd v one -> f32[1]", "b = Assign v f32:9 -> f32[1]"], "a", [[6]], 9),
    (["a = Assign v one -> f32[1]", "s = Neg v -> f32[1]"], "s", [[-5]], 1),
    (["a = AssignAdd v one -> f32[1]"], "a", [[6]], 6),
]


@pytest.mark.parametrize("keeps", [[], ["AssignAdd"]], ids=["expanded", "listed"])
@pytest.mark.parametrize(("nodes", "outputs", "values", "written"), WRITES)
def test_writes_keep_their_order(nodes, outputs, values, written, keeps):
    document = composite("v:f32[1] one:f32[1]", *nodes, outputs=outputs)
    graph = expanded(document, target=targets.resolve({"primitives": [*SMALL.primitives, *keeps]}))
    for each in (document, graph):
        assert listed(expanders.run(each, [[5], [1]])) == (values, {0: [written]})
    assert sum("Assign" in name for name in names(graph)) == 1


def test_a_fused_node_on_blocks_and_one_with_a_constant_tensor():
    blocks = "f32[2,1,16,16]@FRACTAL_NZ"
    document = composite(
        f"x:{blocks}", f"y = Softmax x -> {blocks}", f"z = Addcmul y y y f32:0.5 -> {blocks}", outputs="z"
    )
    x = np.random.default_rng(0).standard_normal((16, 32))
    y = np.exp(x) / np.exp(x).sum(-1, keepdims=True)
    for graph in (document, expanded(document)):
        (z,) = expanders.run(graph, [to_blocks(x)]).outputs
        assert_close(z, to_blocks(y + 0.5 * y * y), "float32")


def test_unknown_sizes_and_array_constants_pass_through():
    document = composite(
        "x:f32[-1,3]", "y = Softmax x -> f32[-1,3]", "z = Mul y f32:[3,6,9] -> f32[-1,3]", outputs="z"
    )
    assert_close(expanders.run(expanded(document), [np.zeros((2, 3))]).outputs[0], [1, 2, 3] * 2, "float32")


@pytest.mark.parametrize(
    ("call", "attrs", "result"),
    [
        ("ReduceMean x i64:[0] bool:true", "axis=[0] keep_dims=true", "f32[1,3]"),
        ("SumExt x i64:[] bool:false", "dim=[]", "f32[1]"),
        ("Softmax x i64:0", "axis=0", "f32[2,3]"),
        ("Tile x i64:[2,1]", "dims=[2,1]", "f32[4,3]"),
        ("BinaryCrossEntropy x x i64:2", "reduction=none", "f32[2,3]"),
        ("EluExt x f32:0.5", "alpha=0.5", "f32[2,3]"),
    ],
)
def test_trailing_constants_bind_to_attrs_in_a_node_and_in_a_request(call, attrs, result):
    by_name = " ".join([*(word for word in call.split() if ":" not in word), attrs])
    x = np.random.default_rng(0).uniform(0.1, 0.9, (2, 3))
    document, wanted = (
        composite("x:f32[2,3]", f"y = {each} -> {result}", outputs="y") for each in (call, by_name)
    )
    assert expanded(document) == expanded(wanted)
    (want,) = expanders.run(wanted, [x]).outputs
    assert_close(expanders.run(document, [x]).outputs[0], want, "float32")
    flat = {**document["op_desc"][0], "process": "cpu"}
    reply = expanders.expand(flat).dump()
    arrays = [np.zeros(each["shape"]) if "value" in each else x for each in described(flat, "input_desc")]
    assert_close(expanders.run(reply, arrays).outputs[0], want, "float32")


def test_the_cache_tells_constant_inputs_apart():
    def served(axis):
        node = composite("x:f32[2,3]", f"y = Softmax x i64:{axis} -> f32[2,3]", outputs="y")["op_desc"][0]
        return expanders.get_op_expander(json.dumps({**node, "process": "cpu"}))

    assert [served(axis) == served(0) for axis in (0, 0, 0, 1)] == [True, True, True, False]


@pytest.mark.parametrize(
    ("node", "error", "words"),
    [
        (
            "RmsNorm s b -> f32[2,3] f32[2,1]",
            InvalidRequest,
            "[1].input_desc[1][0].shape: RmsNorm 'y': gamma must",
        ),
        ("Softmax s axis=4 -> f32[2,3]", InvalidRequest, "[1].attr[0].value: Softmax 'y': axis must be in"),
        ("Square s -> f32[3,2]", InvalidRequest, "[1].output_desc[0].shape: Square 'y': y must have shape"),
        ("Exp s -> f32[3,2]", ExpanderError, "[1]: Exp 'y': it gives shape [2, 3], but declares [3, 2]"),
        ("Add s b -> f32[2,3]", InvalidRequest, "[1]: Add 'y': shapes must broadcast"),
        ("AddN s x -> f32[2,3]", Declined, "[1]: AddN 'y': target given does not take Add"),
        (
            "AssignAdd s x -> f32[2,3]",
            Declined,
            "[1]: AssignAdd 'y': each tensor that it writes must be an input",
        ),
    ],
)
def test_an_error_names_the_node(node, error, words):
    results = "y, r" if "Rms" in node else "y"
    document = composite(
        "x:f32[2,3] b:f32[5]", "s = Square x -> f32[2,3]", f"{results} = {node}", outputs="y"
    )
    with pytest.raises(error) as raised:
        expanders.expand(document, target={"primitives": ["Mul"]})
    assert str(raised.value).startswith(f"$.op_desc{words}")


def test_an_unknown_op_is_logged_with_its_node(capsys):
    document = composite("x:f32[2]", "y = Softmax x -> f32[2]", "z = Sofmax y -> f32[2]", outputs="z")
    assert expanders.get_op_expander(json.dumps(document)) is None
    log = capsys.readouterr().err
    first, second = messages(log)
    assert (first, second[:50]) == (
        "Generator do not support op: sofmax",
        "$.op_desc[1]: Sofmax 'z': no such op; the nearest ",
    )


def test_a_backward_graph_has_a_requests_interface_and_can_be_narrowed():
    graph = expanded(NORM, backward=True)
    assert tensor_names(graph, "input_desc") == ["x", "gamma", "t3", "grad_c0", "grad_rstd"]
    assert tensor_names(graph, "output_desc") == ["grad_x", "grad_gamma"]
    x = np.array([[1.0, 1, 1, 1], [2, -2, 2, -2]])
    graph = expanded(NORM, backward=True, of=("c0",), wrt=("gamma",))
    assert listed(expanders.run(graph, [x, np.ones(4), [0], np.ones((2, 4))]))[0] == [[4, 0, 4, 0]]
    graph = expanded(request("RmsNorm f32[2,4] f32[4] epsilon=0"), backward=True, of=("y",), wrt=("gamma",))
    assert listed(expanders.run(graph, [x, np.ones(4), np.ones((2, 4))]))[0] == [[2, 0, 2, 0]]
    with pytest.raises(InvalidSetting, match="no float input 't3'; it has x, gamma"):
        expanded(NORM, backward=True, wrt=("t3",))


def test_a_graph_that_writes_has_no_gradient_and_a_twin_is_named():
    with pytest.raises(Declined, match="writes its inputs"):
        expanded(composite("v:f32[1]", "a = AssignAdd v v -> f32[1]", outputs="a"), backward=True)
    with pytest.raises(Declined, match="the op BatchNormGrad is its gradient"):
        expanded(request(f"BatchNorm f32[2,3] {'f32[3] ' * 4} is_training=true"), backward=True)


@needs_shared
@pytest.mark.parametrize("path", sorted(SHARED.glob("public-graphs/*.json")), ids=lambda path: path.name[:3])
def test_a_public_graph_keeps_its_keys_names_and_values_on_the_small_target(path):
    text = path.read_text()
    document = json.loads(text)
    graph = expanded(document, target=SMALL)
    assert list(graph) == list(document)
    for key in ("input_desc", "output_desc"):
        assert tensor_names(graph, key) == tensor_names({key: document[key] or []}, key)
    source = load(document)
    if sum(np.prod(node.shape) for node in source.nodes) < 10**6:
        inputs = samples.for_graph(source, "positive", 0)
        want, got = expanders.run(document, inputs), expanders.run(graph, inputs)
        assert got.writes.keys() == want.writes.keys()
        for a, b in zip([*got.outputs, *got.writes.values()], [*want.outputs, *want.writes.values()]):
            kind = "complex64" if b.dtype.kind == "c" else "float32"
            assert_close(a, b.astype(np.result_type(b, float)), kind, 2e-2 if "float16" in text else 1e-3)


@pytest.mark.parametrize("copy", ["Identity p", "Muls p value=1", "Abs p", "Squeeze p"])
def test_a_copy_of_the_old_value_is_not_read_after_a_whole_op_has_written(copy):
    nodes = f"o = {copy} -> u8[2]", "a = AssignAdd p x -> u8[2]", "y = Mul o a -> u8[2]"
    graph = composite("p:u8[2] x:u8[2]", *nodes, outputs="y")
    target = {"primitives": ["AssignAdd", "Add", "Mul", "Assign", "InplaceAssign", "Reshape"]}
    outputs, writes = expanders.run(
        expanders.expand(graph, target=target), [np.uint8([2, 3]), np.uint8([1, 1])]
    )
    assert (outputs[0].tolist(), writes[0].tolist()) == ([6, 12], [3, 4])
