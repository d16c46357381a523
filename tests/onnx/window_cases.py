"""Seeded random nodes of the ops on windows, grids and sequences, and the ways to expand each."""

from pathlib import Path
from random import Random

import numpy as np

import expanders
from expanders.expansion.options import Options
from expanders.onnx import expand_model, targets
from expanders.onnx.models import Conversion, Model
from tests.onnx.models import Weight, assert_same, assert_valid, one_node, op_types, run

DATA = Path(__file__).parents[1] / "data"
SMALL_ONNX, SMALL = str(DATA / "small-onnx-target.json"), str(DATA / "small-target.json")
ROUTES = ("small ONNX target", "primitives", "free sizes", "opset 11", "opset 13", "opset 21")
CASES = {}


class Draws(Random):
    def floats(self, *shape):
        return np.random.default_rng(self.getrandbits(32)).standard_normal(shape).astype("float32")

    def ints(self, count, low, high):
        return [self.randint(low, high) for _ in range(count)]

    def maybe(self, value):
        return self.choice([value, None])

    def some(self, **attrs):
        """Each is left at its default now and then."""
        return {name: value for name, value in attrs.items() if self.random() < 0.6}


def case(function):
    CASES[function.__name__] = function
    return function


def int64(values):
    return Weight(np.array(values, "int64"))


def float32(values):
    return Weight(np.array(values, "float32"))


def as_composite(model, target=SMALL, backward=False):
    return Conversion(Model(model), Options(target=targets.resolve(target), backward=backward)).as_graph()


def in_primitives(model, feed, dy=None, target=SMALL):
    """The model's outputs on the small target, or with its output's gradient, those of its inputs."""
    composite = as_composite(model, target, dy is not None)
    given = [x.notes["data"].read() if "data" in x.notes else feed.get(x.name, dy) for x in composite.inputs]
    return expanders.run(composite, given).outputs


def assert_right_by(
    route, op, inputs, outputs="y", opset=22, wanted=None, tolerance=None, dims=None, **attrs
):
    """The expansion gives what onnxruntime gives for the node, unless other values are wanted.

    `dims` are the sizes that cannot be free.
    """
    sizes = "named" if route == "free sizes" else "known"
    model, feed = one_node(op, inputs, outputs, opset, sizes, **attrs)
    wanted = wanted or run(model, feed)
    if route == "primitives":
        return assert_same(in_primitives(model, feed), wanted, tolerance)
    if route == "small ONNX target":
        expanded = expand_model(model, SMALL_ONNX)
    elif route == "free sizes":
        expanded = expand_model(model, without=[op], opset=max(opset, 11), dims=dims)
        assert op not in op_types(expanded)
    else:
        expanded = expand_model(model, opset=int(route.split()[1]))
    if op in op_types(expanded):
        # A node that stays must run as it did, even where onnxruntime has it wrong.
        wanted = run(model, feed)
    assert_valid(expanded, feed, wanted)
    return assert_same(run(expanded, feed), wanted, tolerance)


def check(name, seed, route):
    op, inputs, attrs = CASES[name](Draws(f"{name} {seed}"))
    assert_right_by(route, op, inputs, **attrs)


def _window(r, kernel, dilates=True):
    count = len(kernel)
    attrs = r.some(strides=r.ints(count, 1, 3), **{"dilations": r.ints(count, 1, 2)} if dilates else {})
    if r.random() < 0.3:
        attrs.pop("dilations", None)
        attrs["auto_pad"] = r.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])
    elif r.random() < 0.8:
        attrs["pads"] = [r.randrange(taps) for taps in kernel * 2]
    gaps = attrs.get("dilations", [1] * count)
    if "SAME" in attrs.get("auto_pad", ""):
        # Wider strides have a case of their own.
        attrs["strides"] = [min(taps, r.randint(1, 3)) for taps in kernel]
    return [(taps - 1) * gap + r.randint(1, 6) for taps, gap in zip(kernel, gaps)], attrs


def _kernel(r):
    count = r.choice([1, 2, 2, 3])
    return r.ints(count, 1, {1: 11, 2: 5, 3: 3}[count])


@case
def conv(r):
    kernel, (group, channels, filters) = _kernel(r), r.ints(3, 1, 3)
    image, attrs = _window(r, kernel)
    if r.random() < 0.2:
        attrs["strides"] = kernel
    weight, bias = r.floats(group * filters, channels, *kernel), r.floats(group * filters)
    inputs = [r.floats(r.randint(1, 2), group * channels, *image), Weight(weight), r.maybe(Weight(bias))]
    return "Conv", inputs, {**attrs, "group": group, "opset": r.choice([7, 11, 22])}


@case
def conv_transpose(r):
    kernel, (group, channels, filters) = _kernel(r), r.ints(3, 1, 3)
    image, attrs = _window(r, kernel)
    steps, gaps = (attrs.get(name, [1] * len(kernel)) for name in ("strides", "dilations"))
    attrs.update(r.some(output_padding=[r.randrange(step) for step in steps]))
    if r.random() < 0.3:
        whole = [(n - 1) * s + (k - 1) * d + 1 for n, s, k, d in zip(image, steps, kernel, gaps)]
        attrs["output_shape"] = [max(size - r.randint(0, 3), least) for size, least in zip(whole, image)]
    weight, bias = r.floats(group * channels, filters, *kernel), r.floats(group * filters)
    inputs = [r.floats(r.randint(1, 2), group * channels, *image), Weight(weight), r.maybe(Weight(bias))]
    return "ConvTranspose", inputs, {**attrs, "group": group, "opset": r.choice([7, 11, 22])}


def _pool(r, op, since, **more):
    kernel, opset = _kernel(r), r.choice([8, since, 22, 22])
    image, attrs = _window(r, kernel, opset >= since)
    if opset >= since:
        attrs.update(r.some(ceil_mode=1))
    x = r.floats(*r.ints(2, 1, 3), *image)
    return op, [x], {**attrs, **r.some(**more), "kernel_shape": kernel, "opset": opset}


@case
def max_pool(r):
    return _pool(r, "MaxPool", 12)


@case
def max_pool_with_indices(r):
    op, (x,), attrs = _pool(r, "MaxPool", 12, storage_order=1)
    return op, [x.round()], {**attrs, "outputs": "y,at"}


@case
def average_pool(r):
    op, inputs, attrs = _pool(r, "AveragePool", 19, count_include_pad=1)
    if "count_include_pad" in attrs and "ceil_mode" in attrs:
        # With dilations too, ONNX's node tests are at odds with onnxruntime.
        attrs.pop("dilations", None)
    return op, inputs, attrs


@case
def lp_pool(r):
    return _pool(r, "LpPool", 18, p=r.randint(1, 3))


@case
def global_pool(r):
    op = r.choice(["GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"])
    attrs = r.some(p=r.randint(1, 3)) if op == "GlobalLpPool" else {}
    return op, [r.floats(*r.ints(r.randint(3, 5), 1, 4))], {**attrs, "opset": 13}


@case
def lrn(r):
    attrs = r.some(alpha=r.uniform(0.1, 2), beta=r.uniform(0.3, 1), bias=r.uniform(0.5, 2))
    return (
        "LRN",
        [(1 if "alpha" in attrs else 30) * r.floats(*r.ints(4, 1, 6))],
        {**attrs, "size": r.choice([1, 3, 5, 7])},
    )


@case
def col2im(r):
    kernel = r.ints(r.randint(2, 3), 1, 3)
    image, attrs = _window(r, kernel)
    attrs.pop("auto_pad", None)
    count = len(kernel)
    steps, gaps = (attrs.get(name, [1] * count) for name in ("strides", "dilations"))
    ends = np.reshape(attrs.get("pads", [0] * 2 * count), (2, count)).sum(0)
    blocks = (image + ends - (np.array(kernel) - 1) * gaps - 1) // steps + 1
    batch, channels = r.ints(2, 1, 3)
    x = r.floats(batch, channels, *kernel, *blocks)
    # Added up here, since onnxruntime misplaces dilated blocks in three dimensions.
    y, heads = np.zeros((batch, channels, *image + ends), "float32"), attrs.get("pads", [0] * count)
    for tap in np.ndindex(*kernel):
        places = (slice(t * d, t * d + (n - 1) * s + 1, s) for t, d, n, s in zip(tap, gaps, blocks, steps))
        y[(..., *places)] += x[(slice(None), slice(None), *tap)]
    attrs["wanted"] = [y[(..., *[slice(head, head + size) for head, size in zip(heads, image)])]]
    return "Col2Im", [x.reshape(batch, -1, blocks.prod()), int64(image), int64(kernel)], attrs


@case
def recurrent(r):
    op, gates, functions = r.choice([("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3), ("LSTM", 4, 3)])
    (length, batch, width, size), direction = (
        r.ints(4, 1, 4),
        r.choice(["forward", "reverse", "bidirectional"]),
    )
    count = 1 + (direction == "bidirectional")
    inputs = [
        r.floats(length, batch, width),
        Weight(r.floats(count, gates * size, width)),
        Weight(r.floats(count, gates * size, size) / 2),
        r.maybe(Weight(r.floats(count, 2 * gates * size))),
        r.maybe(np.array(r.ints(batch, 0, length), "int32")),
        r.maybe(r.floats(count, batch, size)),
    ]
    attrs = r.some(clip=r.uniform(0.5, 2))
    if op == "LSTM":
        inputs += [r.maybe(r.floats(count, batch, size)), r.maybe(Weight(r.floats(count, 3 * size)))]
    attrs.update(r.some(**{"LSTM": {"input_forget": 1}, "GRU": {"linear_before_reset": 1}, "RNN": {}}[op]))
    if r.random() < 0.4:
        choices = ["Relu", "Tanh", "Sigmoid", "Softsign", "Softplus", "LeakyRelu", "HardSigmoid", "Elu"]
        attrs["activations"] = r.choices(
            [*choices, "Affine", "ScaledTanh", "ThresholdedRelu"], k=functions * count
        )
        attrs.update(
            {name: [r.uniform(0.2, 1) for _ in range(6)] for name in ("activation_alpha", "activation_beta")}
        )
    attrs.update({} if direction == "forward" else {"direction": direction})
    outputs = r.choice(["y", ",h", "y,h,c" if op == "LSTM" else "y,h"])
    return (
        op,
        inputs,
        {**attrs, "hidden_size": size, "outputs": outputs, "opset": r.choice([7, 14, 22]), "tolerance": 1e-4},
    )


@case
def wide_strides(r):
    """Automatic padding is then negative."""
    op, kernel = r.choice(["Conv", "AveragePool", "LpPool"]), r.ints(r.randint(1, 2), 1, 2)
    inputs = [
        r.floats(1, 2, *r.ints(len(kernel), 4, 12)),
        *[Weight(r.floats(3, 2, *kernel))] * (op == "Conv"),
    ]
    attrs = {"strides": r.ints(len(kernel), 3, 6), "auto_pad": r.choice(["SAME_UPPER", "SAME_LOWER"])}
    return op, inputs, {**attrs, "kernel_shape": kernel}


@case
def max_unpool(r):
    kernel = r.ints(r.randint(1, 3), 2, 3)
    x, steps = r.floats(2, 2, *r.ints(len(kernel), 3, 6)), r.ints(len(kernel), 1, 3)
    attrs = {"kernel_shape": kernel, "strides": steps}
    y, at = run(*one_node("MaxPool", [x], "y,at", **attrs))
    fills = all((size - taps) % step == 0 for size, taps, step in zip(x.shape[2:], kernel, steps))
    return "MaxUnpool", [y, at, *[int64(x.shape)] * (not fills)], {**attrs, "opset": 11}


@case
def resize(r):
    opset, mode = r.choice([11, 13, 18, 19, 19]), r.choice(["nearest", "nearest", "linear", "cubic"])
    x = r.floats(*r.ints(2, 1, 2), *r.ints(3 if mode != "cubic" and r.random() < 0.2 else 2, 2, 10))
    kinds = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize"]
    kinds += {11: ["tf_half_pixel_for_nn"] * (mode == "nearest"), 19: ["half_pixel_symmetric"]}.get(opset, [])
    attrs = r.some(coordinate_transformation_mode=r.choice(kinds), extrapolation_value=7.0)
    attrs.update(
        {"mode": mode}
        if mode != "nearest"
        else r.some(nearest_mode=r.choice(["round_prefer_ceil", "floor", "ceil"]))
    )
    attrs.update(r.some(cubic_coeff_a=-0.5, exclude_outside=1) if mode == "cubic" else {})
    count, by_sizes = x.ndim - 2, r.random() < 0.5
    # onnxruntime copies an input whose shape stays, whatever the scales and the region.
    sizes = [r.choice([each for each in range(1, 16) if each != size]) for size in x.shape[2:]]
    scales = r.choices([0.5, 0.6, 0.7, 0.75, 1.5, 1.7, 2, 3], k=count)
    starts, ends = [r.uniform(-0.2, 0.4) for _ in sizes], [r.uniform(0.6, 1.2) for _ in sizes]
    if opset >= 18 and mode != "nearest" and r.random() < 0.5:
        attrs["antialias"] = 1
    if opset >= 18 and r.random() < 0.5:
        attrs["axes"] = list(range(2, x.ndim))[
            :: 1 if "tf_crop_and_resize" in attrs.values() else r.choice([1, -1])
        ]
    else:
        sizes, scales, starts, ends = [*x.shape[:2], *sizes], [1, 1, *scales], [0, 0, *starts], [1, 1, *ends]
    absent = float32([]) if opset == 11 else None
    roi = float32(starts + ends) if "tf_crop_and_resize" in attrs.values() else absent
    inputs = [x, roi, absent, int64(sizes)] if by_sizes else [x, roi, float32(scales)]
    return "Resize", inputs, {**attrs, "opset": opset}


@case
def early_resize(r):
    op, opset = r.choice([("Upsample", 7), ("Upsample", 9), ("Resize", 10), ("Resize", 10)])
    scales = [1.0, 1.0, *r.choices([1.5, 1.7, 2.0, 3.0, *[0.5, 0.6, 0.7] * (op == "Resize")], k=2)]
    inputs = [r.floats(1, 2, *r.ints(2, 2, 10)), *[float32(scales)] * (opset > 7)]
    return op, inputs, {"opset": opset, **r.some(mode="linear"), **({"scales": scales} if opset == 7 else {})}


@case
def pad(r):
    opset, x = r.choice([7, 11, 13, 18, 19, 21]), r.floats(*r.ints(r.randint(1, 4), 5, 7))
    attrs = r.some(mode=r.choice(["reflect", "edge", *["wrap"] * (opset >= 19)]))
    axes = r.maybe(r.sample(range(-x.ndim, 0), r.randint(1, x.ndim))) if opset >= 18 else None
    pads = r.ints(2 * len(axes or x.shape), -1, 2)
    if opset == 7:
        return "Pad", [x], {**attrs, **r.some(value=2.5), "pads": pads, "opset": opset}
    x = (x * 9).astype(r.choice(["float32", "float32", "int32", "float64"]))
    filler = r.choice([None, Weight(np.array(3, x.dtype)), np.array(4, x.dtype)])
    return "Pad", [x, int64(pads), filler, *[int64(axes or ())] * bool(axes)], {**attrs, "opset": opset}


@case
def center_crop_pad(r):
    x = r.floats(*r.ints(r.randint(1, 3), 1, 7))
    attrs = r.some(axes=r.sample(range(-x.ndim, 0), r.randint(1, x.ndim)))
    return "CenterCropPad", [x, int64(r.ints(len(attrs.get("axes", x.shape)), 1, 8))], {**attrs, "opset": 18}


@case
def blocks(r):
    block, (batch, channels, height, width) = r.randint(1, 3), r.ints(4, 1, 3)
    attrs = {"blocksize": block, "opset": r.choice([11, 13])}
    if r.random() < 0.4:
        return "SpaceToDepth", [r.floats(batch, channels, height * block, width * block)], attrs
    return (
        "DepthToSpace",
        [r.floats(batch, channels * block**2, height, width)],
        {**attrs, **r.some(mode="CRD")},
    )


@case
def grid_sample(r):
    opset = r.choice([16, 20, 22])
    count, batch = 2 if opset == 16 else r.randint(2, 3), r.randint(1, 2)
    modes = ["nearest", *["bicubic" if opset == 16 else "cubic"] * (count == 2)]
    attrs = r.some(mode=r.choice(modes), padding_mode=r.choice(["border", "reflection"]), align_corners=1)
    inputs = [r.floats(batch, 2, *r.ints(count, 2, 5)), r.floats(batch, *r.ints(count, 1, 4), count) * 1.5]
    return "GridSample", inputs, {**attrs, "opset": opset}


@case
def affine_grid(r):
    count, batch = r.randint(2, 3), r.randint(1, 2)
    inputs = [r.floats(batch, count, count + 1), int64([batch, 3, *r.ints(count, 1, 5)])]
    return "AffineGrid", inputs, {**r.some(align_corners=1), "opset": 20}


def _regions(r, count, reach):
    starts = np.array([[r.uniform(-3, reach), r.uniform(-3, reach)] for _ in range(count)])
    return np.hstack([starts, starts + abs(r.floats(count, 2)) * reach]).astype("float32")


@case
def roi_align(r):
    opset, x, count = r.choice([10, 16, 21]), r.floats(2, 3, *r.ints(2, 1, 9)), r.randint(1, 5)
    attrs = r.some(output_height=r.randint(2, 4), output_width=r.randint(2, 4), spatial_scale=0.5)
    attrs.update(r.some(sampling_ratio=r.randint(1, 3)))
    attrs.update(r.some(mode="max") if "sampling_ratio" in attrs else {})
    attrs.update(r.some(coordinate_transformation_mode="output_half_pixel") if opset >= 16 else {})
    return "RoiAlign", [x, _regions(r, count, 7), np.array(r.ints(count, 0, 1))], {**attrs, "opset": opset}


@case
def max_roi_pool(r):
    x, count = r.floats(2, 3, *r.ints(2, 1, 17)), r.randint(1, 5)
    rois = np.column_stack([r.ints(count, 0, 1), _regions(r, count, 10)]).astype("float32")
    return (
        "MaxRoiPool",
        [x, rois],
        {
            **r.some(spatial_scale=0.5),
            "dims": {"x0_2": x.shape[2], "x0_3": x.shape[3]},
            "pooled_shape": r.ints(2, 1, 7),
            "opset": 13,
        },
    )


@case
def deform_conv(r):
    kernel, (batch, group, sets) = r.ints(2, 1, 3), r.ints(3, 1, 2)
    image, attrs = _window(r, kernel)
    attrs.pop("auto_pad", None)
    x, weight = r.floats(batch, 2 * group, *image), Weight(r.floats(3 * group, 2, *kernel))
    (plain,) = run(*one_node("Conv", [x, weight], group=group, **attrs))
    offsets, mask = (r.floats(batch, sets * np.prod(kernel) * each, *plain.shape[2:]) for each in (2, 1))
    inputs = [x, weight, offsets, r.maybe(Weight(r.floats(3 * group))), r.maybe(mask)]
    return "DeformConv", inputs, {**attrs, "group": group, "offset_group": sets}


@case
def dft(r):
    opset, attrs = r.choice([17, 20]), r.some(inverse=1, onesided=1)
    parts = 1 + attrs.get("inverse", 0) if "onesided" in attrs else r.randint(1, 2)
    x = r.floats(*r.ints(r.randint(2, 3), 2, 9), parts)
    axis, length = r.maybe(r.choice([1, -2, x.ndim - 2])), r.maybe(int64(r.randint(2, 12)))
    if length and len(attrs) == 2:
        # onnxruntime is wrong where the length does not fit the half spectrum.
        along = (axis or (1 if opset == 17 else -2)) % x.ndim
        attrs["wanted"] = [np.fft.irfft(x @ [1, 1j], length.array, along)[..., None].astype("float32")]
    attrs["dims"] = {f"x0_{x.ndim - 1}": parts}
    attrs.update({"axis": axis} if opset == 17 and axis else {})
    return (
        "DFT",
        [x, length, *[int64(axis or 0)] * bool(axis and opset == 20)],
        {**attrs, "opset": opset, "tolerance": 1e-4},
    )


@case
def stft(r):
    length, attrs = r.randint(2, 12), r.some(onesided=0)
    x = r.floats(r.randint(1, 2), r.randint(12, 30), 1)
    taper = r.maybe(Weight(r.floats(length)))
    inputs = [x, int64(r.randint(1, 6)), taper, int64(length) if taper is None else r.maybe(int64(length))]
    return "STFT", inputs, {**attrs, "opset": 17, "tolerance": 1e-4, "dims": {"x0_2": 1}}


@case
def tables(r):
    op, attrs = (
        r.choice(["HannWindow", "HammingWindow", "BlackmanWindow", "MelWeightMatrix"]),
        r.some(output_datatype=11),
    )
    if op != "MelWeightMatrix":
        return op, [int64(r.randint(3, 40))], {**attrs, **r.some(periodic=0), "opset": 17}
    counts = r.randint(2, 40), r.choice([16, 63, 400]), r.choice([8000, 16000])
    edges = r.choice([0, 20, 300]), r.uniform(2000, 4000)
    return op, [*map(int64, counts), *map(float32, edges)], {**attrs, "opset": 17}
