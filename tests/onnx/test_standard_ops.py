"""The standard fused ops under onnx-core: ONNX's own node tests, and what those leave out."""

import math

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from expanders import Declined
from expanders.onnx import expand_model, export
from expanders.onnx.targets import FUSED
from tests.support import request

from .models import Weight, assert_expands, floats, integers, one_node, op_types, run, run_reference, weights

NEED_NO_RANK = """Asinh Celu Cosh Elu Gelu HardSigmoid HardSwish LeakyRelu LogSoftmax LpNormalization Mish
Relu Selu Shrink Sigmoid Sinh Softmax Softplus Softsign ThresholdedRelu"""


@pytest.fixture(scope="session")
def node_tests():
    """Only the modules that concern us are imported: making every op's cases takes a quarter of a minute."""
    import pkgutil
    import warnings
    from importlib import import_module

    from onnx.backend.test.case import node

    wanted = {op.lower() for op in FUSED} | {"batchnorm", "instancenorm"}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for module in pkgutil.iter_modules(node.__path__):
            if module.name.replace("_", "") in wanted:
                import_module(f"{node.__name__}.{module.name}")
    return [case for case in node._NodeTestCases if "expanded" not in case.name]


def as_array(data):
    return numpy_helper.to_array(data) if isinstance(data, onnx.TensorProto) else np.asarray(data)


def prepared(case, named):
    """The model with `axes` a constant and, if `named`, no size known; and its feed."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    feed = dict(zip([each.name for each in model.graph.input], map(as_array, case.data_sets[0][0])))
    if "axes" in feed:
        model.graph.initializer.append(numpy_helper.from_array(feed.pop("axes"), "axes"))
        del model.graph.input[1]
    for declared in model.graph.input if named else ():
        for axis, dim in enumerate(declared.type.tensor_type.shape.dim):
            dim.dim_param = f"{declared.name}_{axis}"
    return model, feed


@pytest.mark.parametrize("named", [False, True], ids=["known", "named"])
@pytest.mark.parametrize("op", sorted(FUSED))
def test_node_tests_of_onnx(op, named, node_tests):
    if not onnx.defs.has(op):
        pytest.skip(f"this release of onnx has no {op}")
    cases = [case for case in node_tests if [node.op_type for node in case.model.graph.node] == [op]]
    assert cases
    for case in cases:
        model, feed = prepared(case, named)
        expanded = expand_model(model, "onnx-core")
        assert not op_types(expanded) & FUSED, case.name
        onnx.checker.check_model(expanded, full_check=True)
        for got, wanted in zip(run_reference(expanded, feed), map(as_array, case.data_sets[0][1])):
            assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), case.name
            # As ONNX's own test runner does: the expected values were rounded to bfloat16 at every step.
            rtol = max(case.rtol, 2**-6) if wanted.dtype.name == "bfloat16" else case.rtol
            np.testing.assert_allclose(
                got.astype(float), wanted.astype(float), rtol, case.atol, err_msg=case.name
            )


def expanded_result(op, inputs, **options):
    model, feed = one_node(op, inputs, **options)
    return run(expand_model(model, "onnx-core"), feed)[0]


def test_it_is_right_where_the_function_bodies_are_not():
    row = np.array([10000, 10001, 10002], "float32")
    got = expanded_result("LayerNormalization", [row, np.ones(3, "float32")])
    np.testing.assert_allclose(got, [-1.2247357, 0, 1.2247357], rtol=1e-6)
    got = expanded_result("Softplus", [np.array([100, -80], "float32")])
    np.testing.assert_allclose(got, [100, 1.8048514e-35], rtol=1e-6)


def test_gelu_is_the_targets_erf_in_a_model_and_keeps_its_tail_in_a_request():
    model, feed = one_node("Gelu", [np.array([-6, -1, 0.5, 9], "float32")], opset=20)
    assert op_types(assert_expands(model, feed, "onnx-core")) == {"Constant", "Div", "Erf", "Add", "Mul"}
    (got,) = run(export(request("GeluExt f32[2]")), {"x": np.array([-6, -np.inf], "float32")})
    np.testing.assert_allclose(got, [-5.9195259e-9, 0], rtol=1e-5)


@pytest.mark.parametrize("approximate", ["none", "tanh"])
def test_gelu_with_no_erf_or_tanh_is_accurate_and_selects_nothing(approximate):
    x = np.array([*np.linspace(-20, 20, 4001), 1e-20, -1e-20, 3e38, -3e38, np.inf, np.nan], "float32")
    model, feed = one_node("Gelu", [x], opset=20, approximate=approximate)
    expanded = expand_model(model, without="Gelu,Erf,Tanh")
    assert "Where" not in op_types(expanded)
    wide = x.astype("float64")
    cubic = np.tanh(math.sqrt(2 / math.pi) * (wide + 0.044715 * wide**3))
    inner = cubic if approximate == "tanh" else np.vectorize(math.erf)(wide / math.sqrt(2))
    (got,) = run(expanded, feed)
    np.testing.assert_allclose(got, wide * (1 + inner) / 2, rtol=3e-7, atol=1e-7)
    np.testing.assert_allclose(got[-6:-4], [5e-21, -5e-21], rtol=3e-7)


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize("opset", [11, 12, 13])
@pytest.mark.parametrize("attrs", [{}, {"axis": 0}, {"axis": -2}])
def test_softmax_means_what_it_did_at_the_opset(op, opset, attrs):
    assert_expands(*one_node(op, [floats(2, 3, 4)], opset=opset, **attrs), "onnx-core")
    if opset < 13:
        assert_expands(*one_node(op, [floats(2, 3, 4)], opset=opset, sizes="unranked", **attrs), "onnx-core")


@pytest.mark.parametrize(
    "op",
    NEED_NO_RANK.split(),
)
@pytest.mark.parametrize("shape", [(5,), (2, 1, 3, 4)])
def test_no_rank_is_needed(op, shape):
    assert_expands(*one_node(op, [floats(*shape)], opset=20, sizes="unranked"), "onnx-core")


@pytest.mark.parametrize("op", ["ReduceL1", "ReduceL2", "ReduceLogSumExp", "ReduceSumSquare"])
@pytest.mark.parametrize("keepdims", [0, 1])
def test_reductions(op, keepdims):
    x = floats(2, 3, 4)
    assert_expands(*one_node(op, [x], opset=13, sizes="unranked", keepdims=keepdims), "onnx-core")
    assert_expands(*one_node(op, [x], opset=11, axes=[0, -1], keepdims=keepdims), "onnx-core")
    assert_expands(
        *one_node(op, [x, Weight([-1])], opset=18, sizes="unranked", keepdims=keepdims), "onnx-core"
    )
    assert_expands(*one_node(op, [x], opset=18, keepdims=keepdims, noop_with_empty_axes=1), "onnx-core")


@pytest.mark.parametrize(
    ("op", "inputs", "wanted"),
    [
        ("Relu", [[-3, 4]], [0, 4]),
        ("PRelu", [[-3, 4], [2]], [-6, 4]),
        ("ReduceL1", [[-3, 4]], [7]),
        ("ReduceL2", [[-3, 4]], [5]),
        ("Gemm", [[[1, 2]], [[3], [4]], [5]], [[16]]),
    ],
)
def test_integers_stay_integers(op, inputs, wanted):
    got = expanded_result(op, [np.array(each, "int32") for each in inputs])
    assert (got.dtype, got.tolist()) == (np.int32, wanted)


def test_group_normalization_had_one_scale_a_group_before_opset_21():
    x, scale, bias = floats(2, 6, 5), floats(2), floats(2)
    old = expanded_result("GroupNormalization", [x, scale, bias], opset=18, num_groups=2)
    new = run(*one_node("GroupNormalization", [x, scale.repeat(3), bias.repeat(3)], opset=21, num_groups=2))
    np.testing.assert_allclose(old, new[0], atol=1e-5)


@pytest.mark.parametrize("opset", [12, 17])
def test_losses_run_in_onnxruntime(opset):
    inputs = [floats(3, 5, 2), integers(5, 3, 2, dtype="int64"), Weight(abs(floats(5)))]
    assert_expands(*one_node("SoftmaxCrossEntropyLoss", inputs, "y,log", opset, ignore_index=2), "onnx-core")


@pytest.mark.parametrize(
    ("op", "inputs", "options", "reason"),
    [
        ("ReduceL2", [floats(2, 3), np.array([1])], {"opset": 18}, "axes is not a constant"),
        ("Softmax", [floats(2, 3)], {"sizes": "unranked", "axis": 1}, "rank"),
        (
            "BatchNormalization",
            [floats(2, 3), *[weights(3)] * 4],
            {"opset": 11, "outputs": "y,a,b,c,d"},
            "output 3",
        ),
    ],
)
def test_what_is_not_known_is_not_guessed(op, inputs, options, reason):
    with pytest.raises(Declined, match=reason):
        expand_model(one_node(op, inputs, **options)[0], "onnx-core")
