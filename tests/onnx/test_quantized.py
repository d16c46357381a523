"""Quantizing, integer products and onnxruntime's ops on integers, each against onnxruntime's kernel."""

import json

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest

from expanders.onnx import expand_model
from expanders.support.errors import Declined
from tests.onnx.models import (
    MICROSOFT,
    Weight,
    assert_same,
    assert_valid,
    model_of,
    one_node,
    op_types,
    run,
    value,
)
from tests.support import DATA

SMALL = json.loads((DATA / "small-onnx-target.json").read_text())
STANDARD = ["QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear", "MatMulInteger", "ConvInteger"]
STANDARD += ["QLinearMatMul", "QLinearConv"]
_random = np.random.default_rng(20)
CASES = {}


def case(name, op, inputs, outputs="y", bound=None, opset=21, **attrs):
    CASES[f"{op}-{name}"] = op.replace("ms.", f"{MICROSOFT}."), inputs, outputs, opset, attrs, bound


def reals(*shape, dtype="float32"):
    return np.asarray(_random.standard_normal(shape)).astype(dtype)


def numbers(dtype, *shape):
    limits = ml_dtypes.iinfo(np.dtype(dtype))
    return _random.integers(int(limits.min), int(limits.max) + 1, shape).astype(dtype)


def factor(dtype, *shape):
    """On some processors, the kernels' sums of uint8 times int8 saturate unless the int8 has 7 bits."""
    return numbers(dtype, *shape) // np.array(1 + (dtype == "int8"), dtype)


def scale(*shape, about=0.02, dtype="float32"):
    return Weight((about * _random.uniform(0.7, 1.4, shape)).astype(dtype))


def zero(dtype, *shape):
    middle = 0 if dtype.startswith("int") else 128
    return Weight((middle + _random.integers(-7, 8, shape)).astype(dtype))


def quantity(dtype, *shape):
    return [numbers(dtype, *shape), scale(), zero(dtype)]


def stored(dtype, *shape, scales=()):
    return [Weight(factor(dtype, *shape)), scale(*scales), zero(dtype, *scales)]


def result(dtype, about=0.05):
    return [scale(about=about), zero(dtype)]


for dtype in ("int8", "uint8", "int16", "uint16"):
    for name, shape, attrs in [
        ("tensor", (), {}),
        ("default-axis", (7,), {}),
        ("last-axis", (5,), {"axis": -1}),
        ("blocks", (3, 3, 5), {"block_size": 3}),
        ("whole-blocks", (1, 7, 5), {"block_size": 3, "axis": 0}),
    ]:
        parameters = [scale(*shape, about=0.01), zero(dtype, *shape)]
        case(f"{dtype}-{name}", "QuantizeLinear", [reals(3, 7, 5), *parameters], bound=0, **attrs)
        case(f"{dtype}-{name}", "DequantizeLinear", [numbers(dtype, 3, 7, 5), *parameters], **attrs)
    case(dtype, "ms.QuantizeLinear", [reals(3, 7), scale(7), zero(dtype, 7)], bound=0, opset=17, axis=1)
    case(dtype, "ms.DequantizeLinear", quantity(dtype, 3, 7), opset=17)
TIES = np.array([-np.inf, -900, -2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 900, np.inf, np.nan], "float32")
case("ties", "QuantizeLinear", [TIES, Weight(np.float32(1)), Weight(np.int8(3))], bound=0)
case("no-zero-point", "QuantizeLinear", [reals(9), scale()], bound=0)
case("output-dtype", "QuantizeLinear", [reals(9), scale()], bound=0, output_dtype=onnx.TensorProto.INT8)
case("half", "QuantizeLinear", [reals(99, dtype="float16"), scale(dtype="float16"), zero("int8")], bound=0)
case("half", "DequantizeLinear", [numbers("int8", 9), scale(dtype="float16")])
case("half", "ms.DequantizeLinear", [numbers("int8", 9), scale(dtype="float16"), zero("int8")])
case("int32", "DequantizeLinear", [numbers("int32", 4, 3), scale(3)])
case("fed", "DequantizeLinear", [numbers("int8", 4, 3), scale(3).array, numbers("int8", 3)])
for name, x in {"mixed": reals(4, 9), "positive": 1 + abs(reals(9)), "negative": -abs(reals(9))}.items():
    case(name, "DynamicQuantizeLinear", [x], "y,scale,zero", bound=0)
case("zeros", "DynamicQuantizeLinear", [np.zeros(3, "float32")], "y,scale,zero", bound=0)

for a, b in (("uint8", "uint8"), ("uint8", "int8"), ("int8", "int8")):
    both = f"{a}-{b}"
    case(both, "MatMulInteger", [numbers(a, 2, 3, 9), factor(b, 9, 4), zero(a), zero(b, 4)], bound=0)
    image = [*quantity(a, 2, 4, 7, 6), *stored(b, 6, 2, 3, 2), *result(a, 0.1)]
    window = {"group": 2, "pads": [1, 0, 2, 1], "strides": [2, 1], "dilations": [1, 2]}
    case(both, "QLinearConv", [*image, Weight(numbers("int16", 6).astype("int32"))], **window)
    image[4] = scale(6)
    case(f"{both}-channels", "QLinearConv", [*image, Weight(numbers("int8", 6).astype("int32"))], group=2)
    case(both, "ms.QLinearConv", [numbers(a, 2, 7, 6, 4), *image[1:]], channels_last=1, **window)
    case(
        both, "QLinearMatMul", [*quantity(a, 2, 3, 9), factor(b, 2, 9, 4), scale(), zero(b), *result(a, 0.1)]
    )
    case(f"{both}-columns", "QLinearMatMul", [*quantity(a, 3, 9), *stored(b, 9, 4, scales=[4]), *result(a)])
    sums = Weight(numbers("int16", 4).astype("int32"))
    case(both, "ms.QGemm", [*quantity(a, 3, 9), *stored(b, 9, 4), sums, *result(a, 0.2)])
    factors = [*quantity(a, 9, 3), *stored(b, 4, 9, scales=[4])]
    case(f"{both}-floats", "ms.QGemm", [*factors, sums], alpha=0.5, transA=1, transB=1)
    case(f"{both}-rows", "ms.QGemm", [*factors, Weight(sums.array[:3, None])], transA=1, transB=1)
    x, x_scale, x_zero = quantity(a, 2, 3, 9)
    w, w_scale, w_zero = stored(b, 9, 4, scales=[4])
    case(both, "ms.MatMulIntegerToFloat", [x, w, x_scale, w_scale, x_zero, w_zero, Weight(reals(4))])
    case(f"{both}-bare", "ms.MatMulIntegerToFloat", [x, w, x_scale, scale()])
case("vector", "MatMulInteger", [numbers("uint8", 9), numbers("uint8", 2, 9, 4), zero("uint8")], bound=0)
case("signs", "ms.MatMulInteger16", [numbers("int16", 3, 1), numbers("int16", 1, 4)], bound=0)
image = [numbers("uint8", 2, 4, 7, 6), Weight(numbers("uint8", 6, 2, 3, 2)), zero("uint8"), zero("uint8")]
case("window", "ConvInteger", image, bound=0, **window)
case("same", "ConvInteger", image[:2], bound=0, group=2, auto_pad="SAME_LOWER")

# These sums are far past what float32 holds.
for terms in (258, 259, 3000, 20001):
    large = [(255 - _random.integers(3, size=(2, terms))).astype("uint8") for _ in "ab"]
    case(f"{terms}-terms", "MatMulInteger", [large[0], Weight(large[1].T)], bound=0)
    case(f"{terms}-terms", "ConvInteger", [large[0][..., None], Weight(large[1][..., None])], bound=0)

for dtype in ("int8", "uint8"):
    for op in ("Add", "Mul"):
        case(dtype, f"ms.QLinear{op}", [*quantity(dtype, 3, 1, 8), *quantity(dtype, 5, 8), *result(dtype)])
    x = quantity(dtype, 2, 3, 7, 6)
    probabilities = [Weight(np.float32(1 / 256)), Weight(np.array(-128 * (dtype == "int8"), dtype))]
    case(dtype, "ms.QLinearSigmoid", [*x, *probabilities])
    case(dtype, "ms.QLinearLeakyRelu", [*x, *result(dtype, 0.0003)])
    case(f"{dtype}-alpha", "ms.QLinearLeakyRelu", [*x, *result(dtype)], alpha=0.3)
    for opset, axis in ((13, None), (13, 1), (12, None), (12, 2)):
        softmax = [*x, *probabilities]
        CASES[f"ms.QLinearSoftmax-{dtype}-{opset}-{axis}"] = (
            f"{MICROSOFT}.QLinearSoftmax",
            softmax,
            "y",
            21,
            {"axis": axis, "of_softmax": opset},
            None,
        )
    y = quantity(dtype, 2, 1, 7, 6)
    case(dtype, "ms.QLinearConcat", [*result(dtype), *x, *y], axis=-3)
    case(dtype, "ms.QLinearWhere", [reals(7, 6) > 0, *x, *y, *result(dtype)])
    pool = [*x, *result(dtype, 0.01)]
    for last in (None, 1):
        case(f"{dtype}-{last}", "ms.QLinearGlobalAveragePool", pool, channels_last=last)
        for name, attrs in {
            "pads": {"pads": [1, 0, 1, 1]},
            "counted": {"pads": [1, 0, 1, 1], "count_include_pad": 1},
            "ceil": {"ceil_mode": 1, "strides": [2, 2]},
            "ceil-counted": {"ceil_mode": 1, "strides": [2, 2], "count_include_pad": 1},
            "ceil-padded": {"ceil_mode": 1, "strides": [2, 3], "count_include_pad": 1, "pads": [1, 1, 1, 1]},
            "same": {"auto_pad": "SAME_UPPER", "strides": [2, 2]},
        }.items():
            attrs.update(kernel_shape=[2, 3], channels_last=last)
            case(f"{dtype}-{last}-{name}", "ms.QLinearAveragePool", pool, **attrs)
    case(dtype, "ms.NhwcMaxPool", x[:1], bound=0, kernel_shape=[2, 3], pads=[1, 1, 0, 1], strides=[1, 2])

    w, w_scale, w_zero = stored(dtype, 9, 4, scales=[4])
    case(dtype, "ms.DynamicQuantizeMatMul", [reals(2, 3, 9), w, w_scale, w_zero, Weight(reals(4))])
    case(f"{dtype}-bare", "ms.DynamicQuantizeMatMul", [reals(3, 9), w, scale()])
    x, x_scale, x_zero = quantity("uint8", 2, 3, 8)
    w, w_scale, w_zero = stored(dtype, 8, 24, scales=[24])
    layer = [x, w, Weight(reals(24)), x_scale, Weight(w_scale.array / 8), None, x_zero, w_zero]
    case(dtype, "ms.QAttention", layer, num_heads=2)
    past = [*layer, reals(2, 2, 2, 4, 4)]
    case(f"{dtype}-past", "ms.QAttention", past, "y,present", num_heads=2, unidirectional=1, scale=0.2)
    for mask in ([3, 2], [[1, 1, 0], [0, 1, 1]]):
        masked = [*layer[:5], np.array(mask, "int32"), *layer[6:]]
        case(f"{dtype}-mask-{np.ndim(mask)}", "ms.QAttention", masked, num_heads=2)

    ids, mask = _random.integers(2, size=(2, 2, 5), dtype="int32")
    tables, scales, zeros = zip(*[stored(dtype, *shape, 8) for shape in ([9], [6], [2], [], [])])
    scales = [Weight(each.array * times) for each, times in zip(scales, (1e-6, 1e-6, 1e-6, 1, 1))]
    embedding = [4 * ids, mask, *tables, np.sort(mask)[:, ::-1].copy(), *scales, *zeros]
    case(dtype, "ms.QEmbedLayerNormalization", embedding, "y,lengths")
    bare = [None if at in (1, 4, 7, 10, 15) else each for at, each in enumerate(embedding)]
    case(f"{dtype}-bare", "ms.QEmbedLayerNormalization", bare, "y,lengths", epsilon=1e-10)

    for name, ways, each in (("forward", 1, []), ("reverse", 1, [16]), ("bidirectional", 2, [16])):
        w, r = (
            [Weight(factor(dtype, ways, inputs, 16)), scale(ways, *each, about=0.004), zeros]
            for inputs in (6, 4)
            for zeros in [Weight(np.full((ways, *each), 128 * (dtype == "uint8"), dtype))]
        )
        state = [np.array([5, 3], "int32"), reals(ways, 2, 4) / 3, reals(ways, 2, 4), Weight(reals(ways, 12))]
        inputs = [reals(5, 2, 6), w[0], r[0], Weight(reals(ways, 32)), *state, *w[1:], *r[1:]]
        # The kernel also rounds the hidden state to 8 bits.
        case(
            f"{dtype}-{name}", "ms.DynamicQuantizeLSTM", inputs, "y,h,c", 1e-2, hidden_size=4, direction=name
        )

for kind in (0, 1):
    packed = [Weight(numbers("uint8", 50)), scale(7)]
    sizes = {"K": 11, "N": 9, "block_size": 16, "quant_type": kind}
    case(f"{kind}", "ms.MatMulBnb4", [reals(2, 3, 11), *packed], **sizes)


def built(name, sizes="known"):
    op, inputs, outputs, opset, attrs, bound = CASES[name]
    attrs = dict(attrs)
    of_softmax = attrs.pop("of_softmax", None)
    model, feed = one_node(op, inputs, outputs, opset, sizes, **attrs)
    if of_softmax:
        model.graph.node[0].attribute.append(onnx.helper.make_attribute("opset", of_softmax))
    return model, feed, bound


def assert_close(got, wanted, bound):
    """With no bound, a quantized value may now and then be one step off, as near a tie."""
    assert len(got) == len(wanted)
    for ours, theirs in zip(got, wanted):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        if theirs.dtype.kind == "f":
            assert_same([ours], [theirs], bound)
        else:
            steps = abs(ours.astype("int64") - theirs)
            assert steps.max() <= (bound is None) and steps.mean() <= 0.02


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(
    ("sizes", "options"),
    [
        ("named", {"without": STANDARD}),
        pytest.param("named", {}, marks=pytest.mark.sweep),
        pytest.param("named", {"opset": 11}, marks=pytest.mark.sweep),
        pytest.param("known", {"target": SMALL}, marks=pytest.mark.sweep),
    ],
    ids=["without", "default", "opset-11", "small"],
)
def test_matches_onnxruntime(name, sizes, options):
    model, feed, bound = built(name, sizes)
    wanted = run(model, feed)
    expanded = expand_model(model, **options)
    assert [each.domain for each in expanded.opset_import] == [""]
    assert_valid(expanded, feed, wanted)
    assert_close(run(expanded, feed), wanted, bound)


def test_a_zero_point_that_is_left_out_is_0():
    """onnxruntime does not load such a node."""
    a, b, nought = numbers("int8", 5, 8), numbers("int8", 8), Weight(np.int8(0))
    scales = scale(), scale(), scale(about=0.1)
    bare, full = (
        one_node(f"{MICROSOFT}.QLinearAdd", [a, scales[0], each, b, scales[1], each, scales[2], each])
        for each in (None, nought)
    )
    assert_close(run(expand_model(bare[0]), bare[1]), run(*full), None)


def test_ops_with_no_kernel_follow_their_schemas():
    a, b = numbers("uint8", 4, 6), numbers("uint8", 6)
    model, feed = one_node(f"{MICROSOFT}.MulInteger", [a, Weight(np.uint8(9)), b, Weight(np.uint8(200))])
    assert_close(run(expand_model(model), feed), [(a.astype("int32") - 9) * (b.astype("int32") - 200)], 0)
    inputs = [a, Weight(np.float32(0.5)), Weight(np.uint8(9)), Weight(np.float32(1)), Weight(np.uint8(7))]
    model, feed = one_node(f"{MICROSOFT}.QLinearReduceMean", inputs, axes=[-1], keepdims=0)
    assert_close(run(expand_model(model), feed), [np.rint((a.mean(1) - 9) / 2 + 7).astype("uint8")], 0)


@pytest.mark.parametrize(
    ("name", "opset", "stays"),
    [
        ("QuantizeLinear-int8-tensor", 11, True),
        ("QuantizeLinear-output-dtype", 11, True),
        ("QuantizeLinear-int8-last-axis", 13, True),
        ("QuantizeLinear-int8-last-axis", 12, False),
        ("QuantizeLinear-int16-tensor", 20, False),
        ("QuantizeLinear-half", 19, True),
        ("QuantizeLinear-half", 18, False),
        ("QuantizeLinear-output-dtype", 25, True),
        ("DequantizeLinear-uint8-default-axis", 13, True),
        ("DequantizeLinear-uint8-blocks", 20, False),
        ("DequantizeLinear-uint8-blocks", 23, True),
        ("QLinearMatMul-uint8-uint8", 11, True),
    ],
)
def test_a_node_that_the_opset_can_say_stays_one(name, opset, stays):
    model, feed, bound = built(name)
    moved = expand_model(model, opset=opset)
    assert (op_types(moved) - {"Constant"} == op_types(model)) == stays
    assert_close(run(moved, feed), run(model, feed), bound)


def test_attrs_that_say_nothing_new_are_dropped_for_an_older_opset():
    attrs = {"axis": 0, "saturate": 0, "precision": onnx.TensorProto.FLOAT}
    inputs = [reals(9), scale(), zero("int8")]
    model, feed = one_node("QuantizeLinear", inputs, opset=23, **attrs)
    moved = expand_model(model, opset=11)
    assert op_types(moved) == {"QuantizeLinear"}
    assert_close(run(moved, feed), run(*one_node("QuantizeLinear", inputs)), 0)


def test_precision_is_that_of_the_division():
    x, step = 100 * reals(50), np.float32(0.0125)
    inputs = [x, Weight(step), Weight(np.int16(0))]
    model, feed = one_node("QuantizeLinear", inputs, opset=23, precision=onnx.TensorProto.FLOAT16)
    wanted = np.rint((x / step).astype("float16")).astype("int16")
    assert_close(run(expand_model(model, opset=21), feed), [wanted], 0)


def there_and_back(dtype, *more):
    """A model that quantizes x to this dtype and dequantizes it again."""
    nodes = [
        onnx.helper.make_node("QuantizeLinear", ["x", "scale", "zero"], ["q"]),
        onnx.helper.make_node("DequantizeLinear", ["q", "scale", "zero"], ["real" if more else "y"]),
        *more,
    ]
    parameters = {"scale": np.float32(0.25), "zero": np.array(0 if "float" in dtype else 1).astype(dtype)}
    model = model_of(nodes, [value("x", shape=["n", 6])], [value("y", shape=[None, None])], parameters, 21)
    return model, {"x": 2 * reals(4, 6)}


@pytest.mark.parametrize("dtype", ["int4", "uint4"])
def test_four_bits_between_two_nodes_need_no_such_type(dtype):
    model, feed = there_and_back(dtype)
    assert_same(run(expand_model(model, opset=13), feed), run(model, feed))


def test_eight_bit_floats_stay_or_are_declined_and_sizes_flow_past_them():
    model, feed = there_and_back("float8_e4m3fn", onnx.helper.make_node("Softmax", ["real"], ["y"], axis=0))
    expanded = expand_model(model, without=["Softmax", "Shape"])
    assert {"QuantizeLinear", "DequantizeLinear"} <= op_types(expanded)
    assert_same(run(expanded, feed), run(model, feed))
    with pytest.raises(Declined, match="quantizing to float8"):
        expand_model(model, opset=13)


def nbits(bits, zeros=None, dtype="float32", opset=21, K=272, N=130, fed=False):
    blocks = -(-K // 32)
    packed = numbers("uint8", N, blocks, 4 * bits)
    zero_points = {
        None: None,
        "packed": Weight(numbers("uint8", N, -(-blocks * bits // 8))),
        "floats": Weight(_random.uniform(0, 2**bits, (N, blocks)).astype(dtype)),
    }[zeros]
    inputs = [reals(2, 3, K, dtype=dtype), packed if fed else Weight(packed), scale(N, blocks, dtype=dtype)]
    attrs = {"K": K, "N": N, "bits": bits, "block_size": 32, "accuracy_level": 1}
    return one_node(f"{MICROSOFT}.MatMulNBits", [*inputs, zero_points], opset=opset, **attrs)


@pytest.mark.parametrize("zeros", [None, "packed"])
@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize(("opset", "dtype"), [(17, "float32"), (21, "float16"), (25, "float32")])
def test_weights_are_never_unpacked_in_the_graph(bits, zeros, opset, dtype):
    model, feed = nbits(bits, zeros, dtype, opset)
    expanded = expand_model(model)
    assert op_types(expanded) == ({"MatMul", "DequantizeLinear"} if opset >= 21 else {"MatMul"})
    if opset >= 21:
        assert expanded.ByteSize() < model.ByteSize() * (2 if bits == 2 and opset < 25 else 1.05)
    assert_same(run(expanded, feed), run(model, feed))


@pytest.mark.parametrize("zeros", [None, "packed", "floats"])
@pytest.mark.parametrize("opset", [13, 21])
def test_packed_weights_may_be_fed(zeros, opset):
    model, feed = nbits(4, zeros, opset=opset, fed=True)
    assert_same(run(expand_model(model), feed), run(model, feed))


def test_a_projection_that_is_left_out_gives_its_bias():
    inputs = [reals(2, 32), Weight(numbers("uint8", 0, 2, 8)), scale(0), None, None, Weight(reals(5))]
    model, feed = one_node(f"{MICROSOFT}.MatMulNBits", inputs, opset=21, K=32, N=5, block_size=16)
    assert_same(run(expand_model(model), feed), run(model, feed))


def optimized(model, path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath, options.log_severity_level = str(path), 4
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    return op_types(onnx.load(path))


@pytest.mark.parametrize("zeros", [None, "packed"])
@pytest.mark.parametrize("bits", [4, 8])
def test_onnxruntime_knows_its_packed_weights_again(bits, zeros, tmp_path):
    assert optimized(expand_model(nbits(bits, zeros)[0]), tmp_path / "m.onnx") == {"MatMulNBits"}


@pytest.mark.parametrize(
    "name",
    [
        *[f"ms.QLinear{op}-uint8" for op in ("Add", "Mul", "Sigmoid", "LeakyRelu", "Concat", "Where")],
        "ms.QLinearSoftmax-uint8-13-1",
        "ms.QLinearAveragePool-uint8-None-pads",
        "ms.QLinearGlobalAveragePool-uint8-None",
        "ms.QGemm-uint8-int8",
        "ms.DynamicQuantizeMatMul-int8",
    ],
)
def test_onnxruntime_keeps_the_expansion_in_integers(name, tmp_path):
    model = built(name)[0]
    assert model.graph.node[0].op_type in optimized(expand_model(model), tmp_path / "m.onnx")


def with_an_order(zeros):
    model, feed = nbits(4, zeros, K=256)
    model.graph.node[0].input.append("order")
    order = _random.permutation(256).astype("int32") // 32
    model.graph.initializer.append(onnx.numpy_helper.from_array(order, "order"))
    return model, feed


def test_rows_may_name_their_blocks():
    model, feed = with_an_order(None)
    expanded = expand_model(model)
    assert op_types(expanded) == {"MatMul"}
    assert_same(run(expanded, feed), run(model, feed))


def test_where_the_kernel_and_the_schema_disagree_the_node_is_declined():
    with pytest.raises(Declined, match="zero_points where there is a g_idx; quantize without"):
        expand_model(with_an_order("packed")[0])
    inputs = [reals(3, 4), Weight(numbers("uint8", 8)), scale(1)]
    model, _ = one_node(f"{MICROSOFT}.MatMulBnb4", inputs, K=4, N=4, block_size=16, quant_type=1, transB=0)
    with pytest.raises(Declined, match="transB=0"):
        expand_model(model)


def test_packed_weights_may_be_external_data_that_is_not_read(tmp_path):
    model, feed = nbits(4, "packed")
    wanted = run(model, feed)
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    onnx.save(expand_model(onnx.load(tmp_path / "m.onnx", load_external_data=False)), tmp_path / "new.onnx")
    assert_same(run(tmp_path / "new.onnx", feed), wanted)


@pytest.mark.parametrize("dtype", ["int4", "uint4"])
@pytest.mark.parametrize("opset", [13, 21])
def test_a_table_of_four_bits_stays_that_small(dtype, opset):
    inputs = [Weight(numbers(dtype, 900, 128)), np.array([899, -3, 0]), scale(900, 1)]
    model, feed = one_node(f"{MICROSOFT}.GatherBlockQuantized", inputs, opset=21)
    expanded = expand_model(model, opset=opset)
    assert expanded.ByteSize() < 1.1 * model.ByteSize()
    assert_same(run(expanded, feed), run(model, feed))


def test_sums_that_float16_cannot_hold_are_declined():
    half = Weight(np.float16(0.01))
    model, _ = one_node("DequantizeLinear", [np.array([10**6], "int32"), half], opset=21, sizes="known")
    with pytest.raises(Declined, match="cannot hold every int32"):
        expand_model(model, {**SMALL, "dtypes": ["float16", "int32", "int64", "bool"]})


def test_a_layout_of_one_machine_is_declined_and_nothing_else_is_blamed():
    blocked = f"{MICROSOFT}.nchwc"
    nodes = [
        onnx.helper.make_node("ReorderInput", ["x"], ["a"], domain=blocked),
        onnx.helper.make_node("BiasSplitGelu", ["a", "x"], ["b"], domain=MICROSOFT),
        onnx.helper.make_node("GroupNorm", ["b", "x", "x"], ["y"], domain=MICROSOFT, activation=0, groups=1),
    ]
    model = model_of(nodes, [value("x", shape=[1, 8, 4, 4])], [value("y")], domains=(MICROSOFT, blocked))
    with pytest.raises(Declined, match="save the model at the level EXTENDED") as raised:
        expand_model(model)
    assert "Gelu" not in str(raised.value) and "GroupNorm" not in str(raised.value)


@pytest.mark.parametrize(("before", "after"), [(8, 10), (11, 11)])
def test_the_ir_version_has_the_types_of_the_new_weights(before, after):
    model = nbits(4)[0]
    model.ir_version = before
    assert expand_model(model).ir_version == after
