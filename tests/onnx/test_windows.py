"""The ops on windows, grids and sequences, against onnxruntime and NumPy."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from expanders import Declined
from expanders.onnx import expand_model
from tests.onnx import whole_models
from tests.onnx.models import (
    Weight,
    assert_expands,
    assert_same,
    floats,
    one_node,
    op_types,
    run,
    weights,
)
from tests.onnx.window_cases import (
    CASES,
    ROUTES,
    SMALL,
    SMALL_ONNX,
    as_composite,
    assert_right_by,
    check,
    float32,
    in_primitives,
    int64,
)

EXPANDING = ROUTES[:3]
EXPANDED = pytest.mark.parametrize("route", EXPANDING)
NETWORKS = {"resnet-23", "unet-23", "detector-23", "lstm-17", "vit-23", "wav2vec2-23"}
FOLDERS = [each for each in whole_models.folders("standard") if each.name in NETWORKS]


def counting(*shape):
    return np.arange(1, 1 + np.prod(shape), dtype="float32").reshape(shape)


def wanted(*values):
    return [np.array(values, "float32")]


@pytest.mark.parametrize("name", CASES)
def test_random_nodes(name):
    for seed, route in enumerate(ROUTES):
        check(name, seed, route)


@pytest.mark.sweep
@pytest.mark.parametrize("name", CASES)
def test_many_random_nodes(name):
    for seed in range(len(ROUTES), 42):
        check(name, seed, ROUTES[seed % len(ROUTES)])
        check(name, seed, EXPANDING[seed // 2 % 3])


@pytest.mark.parametrize(
    "op, inputs, own, other, attrs",
    [
        ("Resize", [None, None, int64([1, 1, 7, 3])], 19, 11, {"mode": "cubic"}),
        ("Resize", [None, float32([2, 0.6])], 18, 13, {"axes": [-1, 2]}),
        ("Resize", [float32([1, 1, 0.6, 0.7])], 10, 19, {}),
        ("MaxPool", [], 22, 11, {"kernel_shape": [2, 2], "strides": [3, 3], "ceil_mode": 1}),
        ("AveragePool", [], 19, 13, {"kernel_shape": [2, 2], "dilations": [1, 1]}),
        ("GridSample", [floats(1, 2, 2, 2)], 16, 20, {}),
        ("GridSample", [floats(1, 2, 2, 2)], 22, 16, {"mode": "cubic"}),
        ("RoiAlign", [float32([[1, 1, 4, 3]]), int64([0])], 10, 16, {}),
    ],
)
@pytest.mark.parametrize("sizes", ["known", "named"])
def test_a_node_that_another_opset_can_say_stays_one_node(op, inputs, own, other, attrs, sizes):
    model, feed = one_node(op, [floats(1, 1, 6, 5), *inputs], opset=own, sizes=sizes, **attrs)
    assert op_types(assert_expands(model, feed, opset=other)) - {"Constant"} == {op}


@pytest.mark.parametrize("own, other", [(17, 20), (20, 17)])
def test_a_dft_keeps_its_default_axis_at_another_opset(own, other):
    model, feed = one_node("DFT", [floats(2, 4, 8, 1)], opset=own)
    assert op_types(assert_expands(model, feed, opset=other)) - {"Constant"} == {"DFT"}


def test_a_hamming_window_keeps_its_coefficients_at_another_opset():
    early = expand_model(one_node("HammingWindow", [np.array(4)], opset=17)[0], opset=29).graph.node[0]
    assert {each.name: each.f for each in early.attribute} == pytest.approx(
        {"alpha": 25 / 46, "beta": 21 / 46}
    )
    assert_right_by("opset 21", "HammingWindow", [int64(4)], opset=29, wanted=wanted(0.08, 0.54, 1, 0.54))


@pytest.mark.parametrize("op, gates", [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_a_recurrence_with_the_batch_first_stays_one_node_at_opset_13(op, gates):
    x, first, own = floats(2, 5, 3), floats(2, 1, 4), [weights(1, 4 * gates, 3), weights(1, 4 * gates, 4)]
    turned = [x.swapaxes(0, 1), *own, None, None, first.swapaxes(0, 1)]
    y, last = run(*one_node(op, turned, "y,h", hidden_size=4))
    model, feed = one_node(op, [x, *own, None, None, first], "y,h", hidden_size=4, layout=1)
    moved = expand_model(model, opset=13)
    assert op_types(moved) - {"Transpose", "Reshape", "Constant"} == {op}
    assert_same(run(moved, feed), [y.transpose(2, 0, 1, 3), last.swapaxes(0, 1)])


def lstm(length, sizes="named"):
    inputs = [floats(length, 2, 3), weights(2, 16, 3), weights(2, 16, 4), weights(2, 32)]
    return one_node("LSTM", inputs, "y,h,c", sizes=sizes, hidden_size=4, direction="bidirectional")


@pytest.mark.parametrize("lacking, used", [([], "Loop"), (["Loop"], "Scan")])
def test_a_free_length_takes_a_loop(lacking, used):
    model, feed = lstm(5)
    expanded = assert_expands(model, feed, without=["LSTM", *lacking])
    assert used in op_types(expanded)
    longer = {"x0": floats(9, 1, 3)}
    assert_same(run(expanded, longer), run(model, longer))


def test_with_no_loop_the_length_must_be_fixed():
    model, feed = lstm(5)
    with pytest.raises(Declined, match=r"needs a size that is not fixed.* --dim x0_0=N"):
        expand_model(model, without="LSTM,Loop,Scan")
    assert_expands(model, feed, without="LSTM,Loop,Scan", dims={"x0_0": 5})


@pytest.mark.sweep
def test_a_long_fixed_length_is_unrolled_only_where_there_is_no_loop():
    inputs = [floats(1030, 1, 2), weights(1, 2, 2), Weight(floats(1, 2, 2) / 4)]
    model, feed = one_node("RNN", inputs, ",h", sizes="known", hidden_size=2)
    assert "Loop" in op_types(assert_expands(model, feed, without="RNN"))
    assert_expands(model, feed, without="RNN,Loop,Scan")


@pytest.mark.parametrize("name", ["LeakyRelu", "HardSigmoid", "Elu", "ThresholdedRelu"])
def test_an_activation_has_the_defaults_of_its_op(name):
    x, one, zero = 2 * floats(1, 40, 1), float32([[[1]]]), float32([[[0]]])
    alone = run(*one_node(name, [x]))
    assert_right_by(
        "primitives", "RNN", [x, one, zero], ",h", wanted=alone, hidden_size=1, activations=[name]
    )


@pytest.mark.parametrize("size", [10, 20, 33, 90])
def test_a_scale_of_a_free_size_is_rounded_as_in_onnxruntime(size):
    model, _ = one_node("Resize", [floats(1, 1, 2, 10), None, float32([1, 1, 1.5, 0.7])], mode="linear")
    feed = {"x0": floats(1, 1, 3, size)}
    assert_expands(model, feed, without="Resize")
    assert_expands(model, feed, SMALL_ONNX, input_shapes={"x0": (1, 1, 3, size)})


@pytest.mark.parametrize("policy", ["not_larger", "not_smaller"])
@pytest.mark.parametrize("route", ["primitives", "opset 13"])
def test_resize_keeps_the_aspect_ratio(policy, route):
    attrs = {"axes": [2, 3], "keep_aspect_ratio_policy": policy, "mode": "linear"}
    assert_right_by(route, "Resize", [floats(1, 2, 6, 9), None, None, int64([4, 13])], opset=19, **attrs)


@EXPANDED
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_of_bytes(mode, route):
    image = (counting(1, 1, 3, 4) * 21).astype("uint8")
    assert_right_by(route, "Resize", [image, None, float32([1, 1, 2, 2])], opset=19, mode=mode)


@EXPANDED
def test_a_window_that_is_rounded_up_counts_what_it_adds_only_with_dilations(route):
    attrs = {"kernel_shape": [2], "strides": [2], "ceil_mode": 1, "count_include_pad": 1}
    assert_right_by(route, "AveragePool", [counting(1, 1, 5)], wanted=wanted([[1.5, 3.5, 5]]), **attrs)
    dilated = wanted([[2, 4, 2.5]])
    assert_right_by(route, "AveragePool", [counting(1, 1, 6)], wanted=dilated, dilations=[2], **attrs)


@EXPANDED
@pytest.mark.parametrize("dtype, lowest", [("uint8", 0), ("int8", -128), ("float32", -np.inf)])
def test_padding_never_wins_a_max_pool(dtype, lowest, route):
    x = np.array([[[lowest, lowest, 5, lowest]]], dtype)
    results = [np.array([[[lowest, lowest, 5, 5, lowest]]], dtype), np.array([[[0, 0, 2, 2, 3]]])]
    assert_right_by(
        route, "MaxPool", [x], "y,at", wanted=results, tolerance=1e-9, kernel_shape=[2], pads=[1, 1]
    )


@pytest.mark.parametrize("route", ["primitives", "free sizes"])
@pytest.mark.parametrize("mode", ["reflect", "wrap", "edge", "constant"])
@pytest.mark.parametrize("x", [counting(3), counting(1), np.array([True, False, False])], ids=str)
def test_pads_longer_than_the_axis(x, mode, route):
    assert_right_by(route, "Pad", [x, int64([7, 4])], wanted=[np.pad(x, (7, 4), mode)], mode=mode)


@EXPANDED
def test_lrn_of_an_even_size_reaches_further_forward(route):
    x = counting(1, 3, 1)
    y = x / (1 + np.array([[[5], [13], [9]]], "float32") / 2)
    assert_right_by(route, "LRN", [x], wanted=[y], size=2, alpha=1.0, beta=1.0)


@EXPANDED
def test_a_grid_far_outside_reads_zeros_even_beside_an_infinite_pixel(route):
    x, grid = np.full((1, 1, 2, 2), np.inf, "float32"), np.array([[[[9, 0], [-1e30, np.inf]]]], "float32")
    assert_right_by(route, "GridSample", [x, grid], wanted=wanted([[[0, 0]]]))


@pytest.mark.parametrize("length", [1021, 1200, 4096])
@pytest.mark.parametrize(
    "attrs", [{}, {"inverse": 1}, {"onesided": 1}, {"onesided": 1, "inverse": 1}], ids=str
)
def test_a_long_dft(length, attrs):
    x = floats(2, 700, 1 if attrs == {"onesided": 1} else 2)
    transform = getattr(np.fft, "i" * ("inverse" in attrs) + "r" * ("onesided" in attrs) + "fft")
    y = transform(x[..., 0] if x.shape[-1] == 1 else x @ [1, 1j], length)
    parts = np.stack([y.real, y.imag][: 1 + np.iscomplexobj(y)], -1).astype("float32")
    assert_right_by("small ONNX target", "DFT", [x, int64(length)], wanted=[parts], **attrs)


@pytest.mark.parametrize("route", ["primitives", "opset 13"])
def test_stft_of_a_complex_signal(route):
    x, taper = floats(2, 20, 2), floats(6)
    y = np.fft.fft(np.lib.stride_tricks.sliding_window_view(x @ [1, 1j], 6, 1)[:, ::4] * taper)
    parts = np.stack([y.real, y.imag], -1).astype("float32")
    assert_right_by(route, "STFT", [x, int64(4), taper], wanted=[parts], onesided=0)


LAYERS = {
    "Conv": ([weights(4, 2, 5, 3)], {"group": 2, "strides": [2, 1], "pads": [2, 1, 2, 1]}),
    "ConvTranspose": ([weights(4, 3, 3, 3)], {"strides": [2, 2], "pads": [1, 1, 1, 1]}),
    "MaxPool": ([], {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 1, 1, 1]}),
    "AveragePool": ([], {"kernel_shape": [3, 2], "pads": [1, 1, 1, 1]}),
    "Resize": ([None, float32([1, 1, 2, 0.5])], {"mode": "linear"}),
    "Pad": ([int64([0, 0, 1, 2, 0, 0, 2, -1])], {"mode": "reflect"}),
    "GridSample": ([Weight(floats(2, 3, 3, 2) / 2)], {}),
    "LRN": ([], {"size": 3, "alpha": 0.5}),
}


def layer(op, x, sizes="known"):
    inputs, attrs = LAYERS[op]
    alike = [Weight(each.array.astype(x.dtype)) if each and each.array.ndim == 4 else each for each in inputs]
    return one_node(op, [x, *alike], sizes=sizes, opset=19, **attrs)


@pytest.mark.parametrize("op", LAYERS)
def test_the_graph_does_not_grow_with_the_image(op):
    small, large = (expand_model(layer(op, floats(2, 4, n, n))[0], without=[op, "Conv"]) for n in (16, 160))
    assert len(large.graph.node) <= len(small.graph.node) + 10 <= 160


@pytest.mark.parametrize(
    "op, own", [("MaxPool", "MaxPool2D"), ("AveragePool", "AvgPool2D"), ("ConvTranspose", "Conv2D")]
)
def test_a_target_that_lists_our_op_gets_it(op, own):
    target = {"primitives": [*json.loads(Path(SMALL).read_text())["primitives"], own]}
    model, feed = layer(op, floats(2, 4, 6, 6))
    assert own in {node["name"] for node in as_composite(model, target).dump()["op_desc"]}
    assert_same(in_primitives(model, feed, target=target), run(model, feed))


@pytest.mark.parametrize("samples", [0, 2])
@pytest.mark.parametrize("opset", [11, 13, 15])
def test_roi_align_of_no_regions(samples, opset):
    inputs = [floats(1, 3, 5, 5), floats(0, 4), np.zeros(0, "int64")]
    model, feed = one_node("RoiAlign", inputs, opset=16, output_height=2, sampling_ratio=samples)
    assert run(expand_model(model, opset=opset), feed)[0].shape == (0, 3, 2, 1)


@pytest.mark.parametrize("op", LAYERS)
def test_float16(op):
    x = floats(2, 4, 6, 6, dtype="float16")
    exact = run(*layer(op, x.astype("float32")))
    model, feed = layer(op, x)
    for got in (run(expand_model(model, SMALL_ONNX), feed), in_primitives(model, feed)):
        assert_same(got, [each.astype("float16") for each in exact])


@pytest.mark.parametrize("op", LAYERS)
def test_the_gradient_is_the_slope(op):
    x, direction = floats(2, 4, 6, 6), floats(2, 4, 6, 6)
    if op == "MaxPool":
        # No two elements so close that a step changes the winner.
        x = x.argsort(axis=None).reshape(x.shape).astype("float32") / 8
    model, feed = layer(op, x)
    dy = floats(*run(model, feed)[0].shape)
    above, below = (run(model, {"x0": x + step * direction})[0].astype("float64") for step in (0.01, -0.01))
    (dx,) = in_primitives(model, feed, dy)
    assert (dx * direction).sum() == pytest.approx(((above - below) * dy).sum() / 0.02, abs=0.02)


@pytest.mark.parametrize(
    "op, inputs, attrs, reason",
    [
        ("Conv", [floats(1, 3, 4), weights(2, 1, 2)], {"group": 2}, "3 channels do not split into 2 groups"),
        ("Conv", [floats(1, 1, 4), weights(1, 1, 5)], {}, r"a window of \[5\] does not fit"),
        (
            "MaxPool",
            [floats(1, 1, 4)],
            {"kernel_shape": [2], "strides": [1, 1]},
            "strides must have 1 numbers",
        ),
        ("Resize", [floats(4), None, float32([2]), int64([8])], {}, "either scales or sizes"),
        (
            "RoiAlign",
            [floats(1, 1, 4, 4), floats(1, 4), int64([0])],
            {"mode": "max"},
            "needs a sampling_ratio",
        ),
        ("DFT", [floats(1, 4099, 1)], {}, "the prime factor 4099"),
        ("HannWindow", [int64(2**40)], {}, "past the limit"),
    ],
)
def test_what_cannot_be_right_is_declined(op, inputs, attrs, reason):
    with pytest.raises(Declined, match=reason):
        expand_model(one_node(op, inputs, sizes="known", **attrs)[0], SMALL_ONNX, without="Conv")


@pytest.mark.sweep
@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_network_at_older_opsets_and_on_small_targets(folder, tmp_path):
    samples = whole_models.samples(folder)
    for opset in ("11", "13", "19"):
        path = whole_models.expanded(folder, tmp_path / f"{opset}.onnx", "--opset", opset)
        for feed, outputs in samples:
            whole_models.assert_right(whole_models.in_a_session(path, feed), outputs)
    feed, outputs = samples[-1]
    for target, name, runner in (
        (SMALL_ONNX, "small.onnx", whole_models.in_a_session),
        (SMALL, "small.json", whole_models.in_the_interpreter),
    ):
        path = whole_models.expanded(folder, tmp_path / name, "--target", target, *whole_models.fixing(feed))
        whole_models.assert_right(runner(path, feed), outputs)


def test_a_pool_whose_size_runtimes_disagree_on_is_neither_expanded_nor_folded():
    window = {"kernel_shape": [3], "dilations": [2], "auto_pad": "SAME_UPPER"}
    model, feed = one_node("MaxPool", [floats(1, 1, 9)], sizes="known", **window)
    with pytest.raises(Declined, match="give pads"):
        expand_model(model, without=["MaxPool"])
    model.graph.node.append(onnx.helper.make_node("Shape", ["y"], ["shape"]))
    model.graph.output[0].name = "shape"
    assert_same(run(expand_model(model, input_shapes={"x0": [1, 1, 9]}), feed), run(model, feed))


def test_a_dilated_average_pool_with_same_padding_keeps_its_size():
    window = {"kernel_shape": [3], "dilations": [2], "auto_pad": "SAME_UPPER"}
    model, feed = one_node(
        "AveragePool", [np.arange(9, dtype="float32")[None, None]], sizes="known", **window
    )
    (y,) = run(expand_model(model, without=["AveragePool"]), feed)
    np.testing.assert_allclose(y, [[[1, 2, 2, 3, 4, 5, 6, 6, 7]]], rtol=1e-6)
