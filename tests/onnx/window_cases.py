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


def in_primitives(model, feed, target=SMALL, **options):
    options = Options(target=targets.resolve(target, own_opset=13), **options)
    composite = Conversion(Model(model), options).as_graph()
    given = [x.notes["data"].read() if "data" in x.notes else feed[x.name] for x in composite.inputs]
    return expanders.run(composite, given).outputs


def assert_right_by(route, op, inputs, outputs="y", opset=22, wanted=None, tolerance=None, **attrs):
    """The expansion gives what onnxruntime gives for the node, unless other values are wanted."""
    sizes = "named" if route == "free sizes" else "known"
    model, feed = one_node(op, inputs, outputs, opset, sizes, **attrs)
    wanted = wanted or run(model, feed)
    if route == "primitives":
        return assert_same(in_primitives(model, feed), wanted, tolerance)
    if route == "small ONNX target":
        expanded = expand_model(model, SMALL_ONNX)
    elif route == "free sizes":
        expanded = expand_model(model, without=[op], opset=max(opset, 11))
        assert op not in op_types(expanded)
    else:
        expanded = expand_model(model, opset=int(route.split()[1]))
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
        attrs["output_shape"] = [max(size - r.randint(0, 3), 1) for size in whole]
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
    return _pool(r, "AveragePool", 19, count_include_pad=1)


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
    return "LRN", [30 * r.floats(*r.ints(4, 1, 6))], {**attrs, "size": r.choice([1, 3, 5, 7])}


@case
def col2im(r):
    kernel = r.ints(r.randint(2, 3), 1, 3)
    image, attrs = _window(r, kernel)
    attrs.pop("auto_pad", None)
    count = len(kernel)
    steps, gaps = (attrs.get(name, [1] * count) for name in ("strides", "dilations"))
    ends = np.reshape(attrs.get("pads", [0] * 2 * count), (2, count)).sum(0)
    blocks = (image + ends - (np.array(kernel) - 1) * gaps - 1) // steps + 1
    x = r.floats(r.randint(1, 2), r.randint(1, 3) * np.prod(kernel), blocks.prod())
    return "Col2Im", [x, int64(image), int64(kernel)], attrs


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
