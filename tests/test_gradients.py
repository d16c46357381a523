from random import Random

import numpy as np
import pytest

import expanders
from expanders import Declined
from expanders import primitives as p
from expanders.expansion.dispatch import expansion_of
from expanders.expansion.options import Options
from expanders.ir.builder import Builder
from expanders.ir.primitive import Primitive
from expanders.ir.signature import Kind
from expanders.ir.tensor import BUILT_IN, Tensor
from expanders.verify import rules, samples
from expanders.wire import shorthand
from expanders.wire.loading import load

from .random_requests import random_request
from .support import CASES, Applying, assert_close, case_inputs, described, request
from .varied_fixtures import OPS


def backward(document, cell=None):
    graph = expansion_of(document, Options(backward=True), cell=cell).graph.dump()
    asks_for_zero = any(map(rules.multiplies_by_zero, expansion_of(document, cell=cell).graph.nodes))
    assert list(rules.violations(graph, load(graph), asks_for_zero)) == []
    return graph


def gradients(text, *inputs):
    return expanders.run(backward(request(text)), inputs).outputs


def assert_matches_finite_differences(document, inputs, cell=None, step=1e-6, t=1e-5):
    """Along a random direction for each input, with a random gradient for each output."""
    random = np.random.default_rng(0)
    forward = expansion_of(document, cell=cell).graph.dump()

    def float_outputs(arrays):
        return [y for y in expanders.run(forward, arrays).outputs if y.dtype.kind == "f"]

    seeds = [random.standard_normal(y.shape).astype(y.dtype) for y in float_outputs(inputs)]
    found = expanders.run(backward(document, cell), [*inputs, *seeds]).outputs
    floats = [position for position, x in enumerate(inputs) if x.dtype.kind == "f"]
    assert [g.shape for g in found] == [inputs[position].shape for position in floats]
    for position, gradient in zip(floats, found):
        direction = random.standard_normal(gradient.shape)
        ends = [
            float_outputs(
                [x + sign * step * direction if at == position else x for at, x in enumerate(inputs)]
            )
            for sign in (1, -1)
        ]
        slope = sum(((a.astype(float) - b) * seed).sum() for a, b, seed in zip(*ends, seeds)) / (2 * step)
        assert (gradient * direction).sum() == pytest.approx(slope, rel=t, abs=t)


X, ROW = "f64[3,4]", "f64[4]"
OVER = {"axis": (1,), "keep_dims": False}


def declared_cases(primitive):
    """An elementwise primitive on floats that broadcast, and any other on its declared examples."""
    operands = [each for each in primitive.signatures if each.kind is not Kind.KEYWORD]
    if not operands or primitive.has_effect:
        return
    if primitive.elementwise:
        if all("float64" in each.dtypes for each in operands) and not primitive.keywords:
            yield primitive.name, " ".join([X, ROW][: len(operands)]), {}
        return
    for shapes, attrs in primitive.examples:
        kinds = ["f64" if "float64" in each.dtypes else "i32" for each in operands]
        tensors = (
            f"{kind}[{','.join(map(str, shape))}]" for kind, shape in zip(kinds + kinds[-1:] * 9, shapes)
        )
        typed = {name: "float64" for name, _, _ in primitive.keywords if name == "dst_type"}
        yield primitive.name, " ".join(tensors), {**typed, **attrs}


def gives_floats(name, tensors, attrs):
    operands = [
        Tensor(tuple(each["shape"]), each["data_type"]) for each in map(shorthand.tensor, tensors.split())
    ]
    return BUILT_IN[name].infer(operands, BUILT_IN[name].bind(attrs))[1] == "float64"


PRIMITIVE_CASES = [
    *[case for primitive in BUILT_IN.values() for case in declared_cases(primitive) if gives_floats(*case)],
    *[(f"Reduce{kind}", X, OVER) for kind in ("Sum", "Max", "Min", "Prod")],
    *[(f"Reduce{kind}", X, {"axis": (), "keep_dims": True}) for kind in ("Sum", "Max", "Prod")],
    ("Select", f"bool[3,4] {ROW} {X}", {}),
    ("TensorAdd", f"{X} {ROW}", {}),
    ("Concat", f"{X} f64[3,2] f64[3,1]", {"axis": -1}),
    ("OneHot", "i32[2,3] f64[1] f64[1]", {"depth": 4, "axis": 1}),
    ("ScatterAdd", "f64[2,5,3] i32[4] f64[2,4,3]", {"axis": 1}),
    ("Cast", X, {"dst_type": "float64"}),
    ("Reshape", X, {"shape": (2, 6)}),
    ("BroadcastTo", "f64[3,1]", {"shape": (2, 3, 4)}),
    ("Tile", X, {"multiples": (2, 1, 3)}),
    ("Transpose", "f64[2,3,4]", {"perm": (2, 0, -2)}),
    ("Gather", "f64[2,5,3] i32[2,4]", {"axis": 1}),
    ("StridedSlice", "f64[7,6]", {"begin": (1, 0), "end": (6, 4), "strides": (2, 1)}),
    ("StridedSlice", "f64[7,6]", {"begin": (0, -1), "end": (7, 0), "strides": (3, -2)}),
    ("PadAkg", X, {"head": (1, 0), "tail": (2, 1)}),
    ("UnPadAkg", X, {"tail": (1, 2)}),
    *[
        ("MatMul", f"f64[{'4,3' if a else '3,4'}] f64[{'2,4' if b else '4,2'}]", attrs)
        for a in (False, True)
        for b in (False, True)
        for attrs in [{"transpose_a": a, "transpose_b": b, "dst_type": "float64"}]
    ],
    ("BatchMatMul", "f64[2,3,4] f64[4,5]", {"dst_type": "float64"}),
    (
        "Conv2D",
        "f64[2,7,6,3] f64[4,2,3,3]",
        {"stride": (1, 1, 2, 1), "dilation": (1, 1, 1, 2), "dst_type": "float64"},
    ),
]


def assert_function_matches(function, tensors, domain=None):
    document, cell = request(f"Applying {tensors}"), Applying(function)
    random = np.random.default_rng(1)
    draw = {"f": lambda shape: random.uniform(0.3, 3, shape), "b": lambda shape: random.random(shape) < 0.5}
    inputs = [
        draw.get(each["data_type"][0], lambda shape: random.integers(-5, 5, shape))(each["shape"])
        for each in described(document, "input_desc")
    ]
    assert_matches_finite_differences(document, domain(*inputs) if domain else inputs, cell)


@pytest.mark.parametrize(
    ("name", "tensors", "attrs"), PRIMITIVE_CASES, ids=[case[0] for case in PRIMITIVE_CASES]
)
def test_a_bprop_agrees_with_finite_differences(name, tensors, attrs):
    primitive = BUILT_IN[name]
    domain = primitive.domain and (lambda *arrays: primitive.domain(np, *arrays, **attrs))
    assert_function_matches(lambda *operands: primitive(*operands, **attrs), tensors, domain)


def test_the_complex_bprops_agree_with_finite_differences():
    def through_complex(x, y):
        # The Reshape keeps the parts from being simplified away.
        z = p.Complex(x, y).reshape((12,))
        return p.CReal(z) * p.CImag(z)

    assert_function_matches(through_complex, f"{X} {X}")


def test_a_cast_passes_its_gradient_back_in_the_inputs_type():
    (gradient,) = gradients("ClipByNorm f16[2] f16[1]", [0.25, 0.5], [2], [3, 4])[:1]
    assert (gradient.dtype, gradient.tolist()) == (np.float16, [3, 4])


def test_a_write_passes_its_gradient_to_what_it_gives():
    target, value, through, dy = (expanders.Tensor((2,), "float32") for _ in range(4))
    with Builder():
        assigned, written = p.Assign(target, value), p.InplaceAssign(target, value, through)
    assert p.Assign.bprop(target, value, assigned, dy) == (None, dy)
    assert p.InplaceAssign.with_attrs(written.attrs).bprop(target, value, through, written, dy) == (
        None,
        None,
        dy,
    )


def test_every_primitive_with_float_operands_and_results_has_its_bprop_tested():
    ours = {name for name, value in vars(p).items() if isinstance(value, Primitive)}
    untested = (
        ours
        - {case[0] for case in PRIMITIVE_CASES}
        - {"CReal", "CImag", "Complex", "Assign", "InplaceAssign"}
    )
    assert all(
        name.startswith(("Logical", "Is", "Less", "Greater", "Arg", "Standard", "Fill", "Iota", "ElemAny"))
        or "Equal" in name
        for name in untested
    )


def in_float64(document):
    """With the outputs in float64 too, so that a difference quotient can resolve them."""
    for each in described(document, "input_desc"):
        each["data_type"] = "float64" if "float" in each["data_type"] else each["data_type"]
    document.get("expand_info", document)["output_desc"] = [
        {"shape": list(node.shape), "data_type": "float64" if "float" in node.dtype else node.dtype}
        for node in expansion_of(document).graph.outputs
    ]
    return document


def has_gradient(graph):
    has_floats = all(any("float" in node.dtype for node in side) for side in (graph.inputs, graph.outputs))
    return has_floats and not any(node.op.endswith("Assign") for node in graph.nodes)


@pytest.mark.parametrize("op", OPS)
def test_an_ops_gradient_agrees_with_finite_differences_or_is_declined_for_having_none(op):
    random, tried = Random(op), 0
    for _ in range(30):
        document = random_request(op, random)
        if not has_gradient(expansion_of(document).graph):
            with pytest.raises(Declined, match=r"writes its inputs|has no float"):
                backward(document)
            continue
        try:
            document = in_float64(document)
        except Declined:
            # The op takes no float64 here.
            continue
        call = expansion_of(document).call
        assert_matches_finite_differences(
            document, samples.as_stored(call, samples.for_call(call, "ordinary", 0))
        )
        tried += 1
        if tried == 3:
            break


WRITTEN_OUT = {
    "GeLUGrad": ("GeLU", "dy x y"),
    "FastGeLUGrad": ("FastGeLU", "dy x"),
    "ReluGrad": ("ReLU", "dy y"),
    "SigmoidGrad": ("Sigmoid", "y dy"),
    "SiLUGrad": ("SiLU", "dy x"),
    "SoftplusGrad": ("Softplus", "dy x"),
    "TanhGrad": ("Tanh", "y dy"),
    "LogSoftmaxGrad": ("LogSoftmax", "y dy"),
    "SoftmaxBackward": ("Softmax", "dy y"),
}


@pytest.mark.parametrize("name", WRITTEN_OUT)
def test_an_activations_gradient_op_agrees_with_grad(name):
    forward, order = WRITTEN_OUT[name]
    x, dy = np.array([[-300, -2.5, 0, 0.75], [1, 2, 20, 300]]), np.array([[1, -2, 3, 0.5], [2, 1, -1, 4]])
    values = {
        "x": x,
        "dy": dy,
        "y": expanders.run(expanders.expand(request(f"{forward} f64[2,4]")), [x]).outputs[0],
    }
    written = expanders.expand(request(name + " f64[2,4]" * len(order.split())))
    (want,) = expanders.run(written, [values[each] for each in order.split()]).outputs
    assert_close(gradients(f"{forward} f64[2,4]", x, dy)[0], want, "float64")


def both_ways(forward_text, written_text, arrange):
    """`arrange` gives the written-out op's inputs from the forward op's inputs, its outputs and dy."""
    call, graph, _ = expansion_of(request(forward_text))
    inputs = samples.for_call(call, "tied", 0)
    outputs = expanders.run(graph, inputs).outputs
    dy = np.random.default_rng(0).standard_normal(outputs[0].shape)
    derived = gradients(forward_text, *inputs, dy, *map(np.zeros_like, outputs[1:]))
    return derived, expanders.run(
        expanders.expand(request(written_text)), arrange(inputs, outputs, dy)
    ).outputs


IMAGE, CHANNELS = "f64[2,3,4]", "f64[3]"


@pytest.mark.parametrize(
    ("forward", "written", "arrange", "first"),
    [
        (
            f"LayerNorm {X} {ROW} {ROW} epsilon=0.01",
            f"LayerNormGrad {X} {X} f64[3,1] f64[3,1] {ROW} epsilon=0.01",
            lambda xs, ys, dy: [xs[0], dy, ys[2], ys[1], xs[1]],
            0,
        ),
        (
            f"RmsNorm {X} {ROW}",
            f"RmsNormGrad {X} {X} f32[3,1] {ROW}",
            lambda xs, ys, dy: [dy, xs[0], ys[1], xs[1]],
            0,
        ),
        (
            f"BatchNorm {IMAGE} {CHANNELS} {CHANNELS} {CHANNELS} {CHANNELS}",
            f"BatchNormGrad {IMAGE} {IMAGE} {CHANNELS} {CHANNELS} {CHANNELS} {CHANNELS}",
            lambda xs, ys, dy: [dy, xs[0], xs[1], xs[3], xs[4], xs[4]],
            0,
        ),
        (f"BiasAdd {IMAGE} {CHANNELS}", f"BiasAddGrad {IMAGE}", lambda xs, ys, dy: [dy], 1),
        (
            f"GkDropout {X} {X} keep_prob=0.6",
            f"DropoutGrad {X} {X} keep_prob=0.6",
            lambda xs, ys, dy: [dy, ys[1]],
            0,
        ),
        (
            f"SigmoidCrossEntropyWithLogits {X} {X}",
            f"SigmoidCrossEntropyWithLogitsGrad {X} {X} {X}",
            lambda xs, ys, dy: [*xs, dy],
            0,
        ),
        (f"Softmax {X}", f"SoftmaxGradExt {X} {X} f64[1]", lambda xs, ys, dy: [dy, ys[0], [1.0]], 0),
    ],
    ids=lambda value: value.split()[0] if isinstance(value, str) else "",
)
def test_a_layers_gradient_op_agrees_with_grad(forward, written, arrange, first):
    derived, stated = both_ways(forward, written, arrange)
    for got, want in zip(derived[first:], stated):
        assert_close(got, want, "float32" if "Rms" in forward else "float64")


@pytest.mark.parametrize("name", ["Maximum", "Minimum", "Sqrt", "Rsqrt"])
def test_a_primitives_gradient_op_agrees_with_its_bprop(name):
    x, y, dz = np.array([[1.0, 2, 3], [4, 2, 1]]), np.array([2.0, 2, 2]), np.array([[1.0, -2, 3], [5, 7, -1]])
    primitive, binary = getattr(p, name), name.endswith("mum")
    tensors, operands = ("f64[2,3] f64[3]", [x, y]) if binary else ("f64[2,3]", [x])
    derived = expanders.run(
        backward(request(f"Applying {tensors}"), Applying(primitive)), [*operands, dz]
    ).outputs
    written = expanders.expand(request(f"{name}Grad {tensors} f64[2,3]"))
    stated = expanders.run(written, [*(operands if binary else [primitive.compute(x)]), dz]).outputs
    for got, want in zip(derived, stated):
        assert_close(got, want, "float64")


def test_training_batch_norm_grad_agrees_with_grad_of_its_two_halves():
    dy, x, scale = case_inputs(CASES["BatchNormGrad-0"])[:3]
    own = [x.mean((0, 2, 3)), (x.var((0, 2, 3)) + 1e-5) ** -0.5]
    stated = expanders.run(expanders.expand(CASES["BatchNormGrad-0"]["request"]), [dy, x, scale, *own, scale])

    def training(x, scale, bias):
        mean, invstd = expanders.expand_batchnormstats.construct(x)
        return expanders.expand_batchnormelemt.construct(x, scale, bias, mean, invstd)

    graph = backward(request("Applying f32[2,2,2,4] f32[2] f32[2]"), Applying(training))
    for got, want in zip(expanders.run(graph, [x, scale, scale, dy]).outputs, stated.outputs):
        assert_close(got, want, "float32")


@pytest.mark.parametrize(
    ("text", "inputs", "expected"),
    [
        ("Softplus f32[3]", [[-200, 0, 200]], [0, 0.5, 1]),
        ("Sigmoid f32[3]", [[-200, 0, 200]], [0, 0.25, 0]),
        ("EluExt f32[3]", [[-200, 0.5, 200]], [0, 1, 1]),
        ("AsinhExt f32[3]", [[0, -0.75, 4e22]], [1, 0.8, 2.5e-23]),
        ("Sinh f32[1]", [[0]], [1]),
        ("Cosh f32[1]", [[0]], [0]),
        ("GeLU f32[3]", [[-1e30, 0, 1e30]], [0, 0.5, 1]),
        ("BCEWithLogitsLoss f32[2] f32[2] reduction=none", [[0, 0], [0, 1]], [0.5, -0.5]),
        ("BinaryCrossEntropy f32[2] f32[2] reduction=none", [[0, 1], [0, 1]], [1, -1]),
        ("ClipByNorm f32[2] f32[1]", [[0, 0], [1]], [1, 1]),
        ("ClipByNormNoDivSum f32[3] f32[1] f32[1] f32[1]", [[-4, 0, 4], [0], [1], [-9]], [1, 1, 0.25]),
    ],
    ids=lambda value: value.split()[0] if isinstance(value, str) else "",
)
def test_a_gradient_is_right_at_kinks_and_past_overflow(text, inputs, expected):
    gradient = gradients(text, *inputs, np.ones(len(expected)))[0]
    np.testing.assert_allclose(gradient, expected, rtol=1e-6)


def test_a_half_precision_gradient_is_computed_in_float32():
    graph = backward(request("LayerNorm f16[2,4] f16[4] f16[4]"))
    assert {op["output_desc"][0]["data_type"] for op in graph["op_desc"] if op["name"] != "Cast"} == {
        "float32"
    }
    assert [each["data_type"] for each in graph["output_desc"]] == ["float16"] * 3


def test_a_blocked_gradient_stays_in_blocks():
    document = request("Softmax f64[2,1,16,16]@FRACTAL_NZ")
    assert "Transpose" not in str(backward(document))
    assert_matches_finite_differences(document, [np.random.default_rng(0).standard_normal((2, 1, 16, 16))])


def test_a_convolutions_gradient_has_pytorchs_adjoint():
    # Conv2D is linear in x, so <dy, y> = <dx, x>, with y as PyTorch computed it.
    case = CASES["Conv2D-1"]
    x, weight = case_inputs(case)
    y = np.array(case["outputs"][0]).reshape(32, 2, 2, 32)
    dy = np.sign(y)
    dx, dweight = expanders.run(backward(case["request"]), [x, weight, dy]).outputs
    for gradient, value in ((dx, x), (dweight, weight)):
        assert (gradient.astype(float) * value).sum() == pytest.approx((dy * y).sum(), rel=1e-3)


@pytest.mark.parametrize(
    ("name", "x", "expected"),
    [
        ("ReduceMax", [[3, 1, 3, 3], [0, 5, 2, 1]], [[2, 0, 2, 2], [0, 4, 0, 0]]),
        ("ReduceMin", [[1, 1, 3, 2], [7, 7, 7, 7]], [[3, 3, 0, 0], [1, 1, 1, 1]]),
        ("ReduceProd", [[2, 0, 3, 5], [1, 2, 3, 4]], [[0, 180, 0, 0], [96, 48, 32, 24]]),
        ("ReduceProd", [[2, 0, 3, 0], [0, -1, 1, 2]], [[0, 0, 0, 0], [-8, 0, 0, 0]]),
    ],
)
def test_a_reductions_gradient_is_shared_at_a_tie_and_right_at_a_zero(name, x, expected):
    cell = Applying(lambda x: getattr(p, name)(x, **OVER))
    (gradient,) = expanders.run(backward(request("Applying f32[2,4]"), cell), [x, [6, 4]]).outputs
    np.testing.assert_allclose(gradient, expected, rtol=1e-6)


def test_the_gradient_of_many_parts_does_not_pad_each_to_the_whole():
    parts = 256
    graph = backward(request(f"Split f32[{parts}] output_num={parts}"))
    # Joining by halves writes each element three times at each of eight levels.
    assert sum(op["output_desc"][0]["shape"][0] for op in graph["op_desc"]) <= 3 * 8 * parts
    seeds = np.arange(parts, dtype=np.float32)
    assert expanders.run(graph, [seeds, *seeds[:, None]]).outputs[0].tolist() == seeds.tolist()


def test_parts_with_gaps_between_them_and_one_that_is_unused_get_their_gradients():
    def body(x):
        y = x * 2
        return y[:, 1:2] + y[:, -2:-1], y[:, 3:5] * y.sum(1), (y[:, 5:6] > 0).astype("float32")

    assert_matches_finite_differences(
        request("Applying f64[2,9]"), [np.random.default_rng(1).standard_normal((2, 9))], Applying(body)
    )
