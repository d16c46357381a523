"""Small models to try in a runtime: ONNX's node tests, and the forms that those leave out."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import product
from typing import Any, NamedTuple, Optional

import numpy as np
import onnx
from onnx import helper, numpy_helper

from expanders.ir.arrays import numpy_dtype
from expanders.onnx.protos import Operator, allows, elem_type_of, formal_at
from tests.onnx import node_tests
from tests.onnx.models import Weight, floats, integers, one_node, run, run_reference, value, weights

# The commonest in models first.
_DTYPES = "float32 int64 bool int32 float16 uint8 int8 uint16 int16 float64 uint32 uint64"
DTYPES = _DTYPES.split()
_ARITHMETIC = ("Add", "Sub", "Mul", "Div", "Max", "Min")
_COMPARISONS = ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")


class Probe(NamedTuple):
    name: str
    model: onnx.ModelProto
    feed: dict[str, Any]
    wanted: list[Any]

    @property
    def op(self) -> str:
        """That of the last node. Any other only gives it an operand."""
        return self.model.graph.node[-1].op_type


def of_node_tests() -> list[Probe]:
    """Also those of ops that have no expansion, since a target that lacks one declines the model."""
    return [
        Probe(name.removeprefix("test_"), model, feed, wanted)
        for name, _, model, feed, wanted in node_tests.cases(out={"Bernoulli", "ImageDecoder"})
        if "training_dropout" not in name
    ]


def beyond(tests: list[Probe]) -> list[Probe]:
    probes = list(_forms())
    probes += _in_other_dtypes([*probes, *tests])
    varied = [vary(each) for vary in (_with_weights, _after_a_cast) for each in (*tests, *probes)]
    return [
        *probes,
        *filter(None, varied),
        *_between_quantizers(),
        *_after_a_convolution(),
        *_with_other_numbers(tests),
    ]


def _answered(name: str, model: onnx.ModelProto, feed: dict[str, Any]) -> Optional[Probe]:
    """With onnxruntime's results, or onnx.reference's where it has no kernel."""
    # On some CPUs onnxruntime saturates a sum of 8-bit products.
    saturates = model.graph.node[-1].op_type in (
        "MatMulInteger",
        "ConvInteger",
        "QLinearMatMul",
        "QLinearConv",
    )
    for reference in (run_reference,) if saturates else (run, run_reference):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                wanted = [np.asarray(each) for each in reference(model, feed)]
            for declared, array in zip(model.graph.output, wanted):
                declared.CopyFrom(value(declared.name, array.dtype, array.shape))
            onnx.checker.check_model(model, full_check=True)
        except Exception:
            continue
        return Probe(name, model, feed, wanted)
    return None


def _answered_surely(name: str, model: onnx.ModelProto, feed: dict[str, Any]) -> Probe:
    probe = _answered(name, model, feed)
    assert probe, f"no reference runs {name}"
    return probe


def _copy(model: onnx.ModelProto) -> onnx.ModelProto:
    return onnx.ModelProto.FromString(model.SerializeToString())


def _with_weights(probe: Probe) -> Optional[Probe]:
    """Every input but the first is a constant, which most runtimes take another route for."""
    if len(probe.feed) < 2:
        return None
    model, (first, *others) = _copy(probe.model), probe.feed
    model.graph.initializer.extend(numpy_helper.from_array(probe.feed[name], name) for name in others)
    del model.graph.input[1:]
    return Probe(f"{probe.name} with weights", model, {first: probe.feed[first]}, probe.wanted)


def _after_a_cast(probe: Probe) -> Optional[Probe]:
    """tract takes what is cast to int64 for a size, which not every op of its can compute with."""
    name, array = next(iter(probe.feed.items()), ("", np.array(0.0)))
    if array.dtype != "int64" or (array.astype("int32") != array).any():
        return None
    model, (_, *others) = _copy(probe.model), probe.feed.items()
    model.graph.input[0].CopyFrom(value("narrow", "int32", array.shape))
    model.graph.node.insert(0, helper.make_node("Cast", ["narrow"], [name], to=onnx.TensorProto.INT64))
    feed = {"narrow": array.astype("int32"), **dict(others)}
    return Probe(f"{probe.name} after a Cast", model, feed, probe.wanted)


def _between_quantizers() -> Iterator[Probe]:
    """A runtime fuses such a chain. Where that goes wrong, QuantizeLinear is the cheapest to do without."""
    pairs = [*product(("uint8", "int8"), repeat=2), ("uint16", "uint16"), ("int16", "int16")]
    weight = "w = DequantizeLinear(stored, c, c_zero)"
    steps = {
        **{op: f"v = {op}(u)" for op in ("Softmax", "Sigmoid", "Transpose")},
        **{op: f"{weight} v = {op}(u, w)" for op in ("Conv", "MatMul")},
        "Add": "t = DequantizeLinear(x, c, a_zero) v = Add(u, t)",
    }
    for op, (old, new), (size, below) in product(steps, pairs, (("", 0), ("[1]", 0), ("", 100))):
        zero = 2 + below if new.startswith("u") else 2 - below
        model = onnx.parser.parse_model(
            f"""<ir_version: 10, opset_import: ["": 21]> g ({old}[1, 1, 8, 2] x) => ({new} y) <
            float a = {{0.05}}, {old} a_zero = {{3}}, float{size} b = {{0.0117}},
            {new}{size} b_zero = {{{zero}}},
            int8[1, 1, 2, 2] stored = {{9, -3, 4, 7}}, float c = {{0.03}}, int8 c_zero = {{0}}>
            {{ u = DequantizeLinear(x, a, a_zero) {steps[op]} y = QuantizeLinear(v, b, b_zero) }}"""
        )
        feed = {"x": np.arange(0, 112, 7, old).reshape(1, 1, 8, 2)}
        yield _answered_surely(
            f"QuantizeLinear to {new}{size} with zero {zero} of {op} of {old}", model, feed
        )


def _after_a_convolution() -> Iterator[Probe]:
    """A runtime may hand a convolution's result on in a layout of its own."""
    norms = {"GroupNormalization": {"num_groups": 8}, "InstanceNormalization": {}}
    for op, rank in product(norms, (1, 2, 3)):
        inputs = [floats(2, 8, *[5] * rank), weights(8), weights(8)]
        model, feed = one_node(op, inputs, opset=21, sizes="known", **norms[op])
        model.graph.initializer.append(numpy_helper.from_array(floats(8, 8, *[2] * rank), "w"))
        model.graph.node[0].input[0] = "convolved"
        model.graph.node.insert(0, helper.make_node("Conv", ["x0", "w"], ["convolved"]))
        yield _answered_surely(f"{op} after a Conv in {rank} dimensions", model, feed)


def _with_other_numbers(tests: Iterable[Probe]) -> Iterator[Probe]:
    """The first float32 test of each op, with one float attr at a time away from its default."""
    first: dict[str, Probe] = {}
    for test in tests:
        if test.wanted[0].dtype == "float32":
            first.setdefault(test.op, test)
    for op, test in first.items():
        for name, declared in Operator("", op, test.model.opset_import[0].version).schema.attributes.items():
            if declared.default_value.type == onnx.AttributeProto.FLOAT:
                model = _copy(test.model)
                attrs = model.graph.node[0].attribute
                others = [each for each in attrs if each.name != name]
                del attrs[:]
                attrs.extend([*others, helper.make_attribute(name, declared.default_value.f / 2 + 0.3)])
                yield from filter(None, [_answered(f"{test.name} with another {name}", model, test.feed)])


def _in_other_dtypes(probes: Iterable[Probe]) -> Iterator[Probe]:
    """The plainest two of each op, in every dtype that the op allows for its data."""
    by_op = defaultdict(list)
    for probe in probes:
        if probe.feed and all(each.size for each in probe.feed.values()):
            by_op[probe.op].append(probe)
    for op, found in by_op.items():
        if "Cast" not in op:
            found.sort(key=lambda each: (" of " not in each.name, len(each.model.graph.node[0].attribute)))
            yield from filter(None, (_retyped(*each) for each in product(found[:2], DTYPES)))


def _retyped(probe: Probe, dtype: str) -> Optional[Probe]:
    model, feed = _copy(probe.model), dict(probe.feed)
    node, graph = model.graph.node[0], model.graph
    schema = Operator("", node.op_type, model.opset_import[0].version).schema
    data = schema.inputs[node.op_type == "Where"]
    names = {
        name for at, name in enumerate(node.input) if formal_at(schema.inputs, at).type_str == data.type_str
    }
    old = next((feed[name].dtype for name in feed if name in names), dtype)
    # Until opset 28, floats need fmod=1.
    is_undefined = node.op_type == "Mod" and dtype.startswith("float") and not node.attribute
    if old == dtype or is_undefined or not allows(schema, data, dtype):
        return None
    for declared in graph.input:
        if declared.name in names:
            feed[declared.name] = _as(feed[declared.name], dtype, node.op_type)
            declared.type.tensor_type.elem_type = elem_type_of(dtype)
    for stored in graph.initializer:
        if stored.name in names:
            array = _as(numpy_helper.to_array(stored), dtype, node.op_type)
            stored.CopyFrom(numpy_helper.from_array(array, stored.name))
    for declared in graph.output:
        declared.ClearField("type")
    return _answered(f"{probe.name} in {dtype}", model, feed)


def _as(array: Any, dtype: str, op: str) -> Any:
    """Integers are small, so that no result overflows, and fit to divide by or to raise to."""
    if dtype.startswith("float"):
        with np.errstate(over="ignore"):
            # With digits that float32 does not have.
            return np.asarray(array.astype(dtype) * (1 + 1e-6 / 3 if dtype == "float64" else 1), dtype)
    whole = np.nan_to_num(array.astype("float64"), posinf=1, neginf=-1) * (
        3 if array.dtype.kind == "f" else 1
    )
    if dtype == "bool":
        return np.asarray(whole.round() % 2 == 1)
    whole = np.fmod(whole.round(), 4)
    whole = abs(whole) if dtype.startswith("u") or op in ("Pow", "BitShift") else whole
    return np.asarray(np.where(whole == 0, 1, whole) if op in ("Div", "Mod") else whole).astype(dtype)


def _ints(*values: Any) -> Weight:
    return Weight(np.array(values, "int64"))


def _scalar(number: float, dtype: str = "float32") -> Weight:
    return Weight(np.array(number, dtype))


def _forms() -> Iterator[Probe]:
    for family in (_elementwise, _moving, _networks, _quantizing, _control_flow, _random, _rare):
        for op, inputs, attrs in family():
            given = [each.array if isinstance(each, Weight) else each for each in inputs]
            shown = " ".join("-" if x is None else f"{x.dtype}{list(x.shape)}" for x in given)
            made = one_node(op, inputs, **{"opset": 21, "sizes": "known", **attrs})
            plain = {name: each for name, each in attrs.items() if isinstance(each, (int, float, str, list))}
            yield _answered_surely(f"{op} of {shown} {plain or ''}".strip(), *made)


Forms = Iterator[tuple[str, list[Any], dict[str, Any]]]


def _elementwise() -> Forms:
    for old, new in product(DTYPES, DTYPES):
        numbers = np.array([0, 1, 2.75, 100.5, 0.5, *[-1.75] * ("uint" not in old + new)])
        if old != new:
            yield "Cast", [numbers.astype(old)], {"to": elem_type_of(new)}
    for op in (*_ARITHMETIC, *_COMPARISONS):
        yield op, [floats(2, 1, 4), floats(3, 1)], {}
        yield op, [floats(), floats(2, 3)], {}
        for dtype in ("int64", "int32"):
            yield op, [np.array([[-7], [7], [1000]], dtype), np.array([2, -2, 7], dtype)], {}
    for op in ("And", "Or", "Xor"):
        yield op, [floats(2, 1, 4) > 0, floats(3, 1) > 0], {}
    yield "Where", [floats(2, 1, 4) > 0, floats(3, 1), floats()], {}
    yield "Where", [floats(2, 1, 4) > 0, floats(2, 3, 4), _scalar(-np.inf)], {}
    for op in ("Exp", "Sigmoid", "Tanh", "Erf", "Softplus", "Gelu", "Mish", "Elu", "Sin", "Cos"):
        yield op, [np.float32([[-1e4, -80, -10, -0.01], [0, 0.01, 10, 80]])], {}
    yield "Pow", [floats(2, 3), _scalar(3)], {}
    yield "Softmax", [np.array([[0, -np.inf, 1], [-3e38, 2, 1]], "float32")], {}


def _moving() -> Forms:
    x = floats(2, 3, 4)
    for dtype in DTYPES:
        yield "ConstantOfShape", [_ints(2, 3)], {"value": numpy_helper.from_array(np.ones(1, dtype))}
    for dtype in ("int64", "int32", "float32"):
        yield "Range", [_scalar(each, dtype) for each in (1, 8, 2)], {}
    for reduction in ("none", "add"):
        at = np.array([[2, 0], [1, 2 * (reduction == "none")]])
        yield "ScatterElements", [floats(3, 2), at, floats(2, 2)], {"reduction": reduction}
    yield "Gather", [x, _scalar(-1, "int64")], {"axis": 1}
    yield "Gather", [weights(5, 4), integers(5, 2, 3, dtype="int64")], {}
    yield "Gather", [x, integers(3, 2, 2)], {"axis": 1}
    yield "Concat", [x, floats(2, 1, 4), x], {"axis": 1}
    yield "Concat", [floats(2, 0, 4), x], {"axis": 1}
    yield "Slice", [x, _ints(1), _ints(2**63 - 1), _ints(-1)], {}
    yield "Slice", [x, _ints(1), _ints(2**63 - 1), _ints(2), _ints(2)], {}
    yield "Slice", [x, _ints(-1), _ints(-(2**63)), _ints(1), _ints(-1)], {}
    yield "Transpose", [floats(2, 3, 2, 3, 2, 2)], {"perm": [0, 3, 4, 1, 5, 2]}
    yield "Reshape", [x, _ints(1, 2, 1, 3, 2, 2, 1)], {}
    yield "Reshape", [floats(1), _ints()], {}
    yield "Expand", [floats(2, 2, 1, 3, 4), _ints(2, 2, 3, 3, 4)], {}
    yield "Expand", [floats(), _ints(2, 3)], {}
    yield "Split", [x, _ints(1, 3)], {"axis": -1, "outputs": "a,b"}
    yield "Pad", [x, _ints(0, 1, 2, 0, 0, 1), _scalar(2)], {}
    yield "Pad", [x, _ints(0, -1, 2, 0, 0, -1)], {}
    for mode in ("reflect", "edge"):
        yield "Pad", [x, _ints(0, 1, 2, 0, 0, 1)], {"mode": mode}
    for op in ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd"):
        yield op, [x, _ints(-1)], {}
        yield op, [x, _ints(0, 2)], {"keepdims": 0}


def _networks() -> Forms:
    for a, b in (((2, 3, 4), (4, 5)), ((2, 2, 3, 5, 4), (2, 2, 1, 4, 3)), ((3, 4), (2, 4, 5))):
        yield "MatMul", [floats(*a), floats(*b)], {}
    for rank, group in product((1, 2, 3), (1, 2, 4)):
        x, kernel = floats(2, 4, *[7] * rank), [3] * rank
        window = {"kernel_shape": kernel, "strides": [2] * rank, "pads": [1] * rank + [0] * rank}
        for attrs in (window, {"dilations": [2] * rank}):
            yield "Conv", [x, weights(8, 4 // group, *kernel), weights(8)], {"group": group, **attrs}
        yield "ConvTranspose", [x, weights(4, 2, *kernel), weights(2 * group)], {"group": group, **window}
    x = floats(2, 4, 5, 6)
    for mode, scale in product(("nearest", "linear"), (2, 0.5)):
        yield "Resize", [x, None, Weight(np.float32([1, 1, scale, scale]))], {"mode": mode}
    yield "GroupNormalization", [x, weights(4), weights(4)], {"num_groups": 2}
    yield "LayerNormalization", [x, weights(6), weights(6)], {}
    yield "LayerNormalization", [x, weights(6)], {}
    for op, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4)):
        for direction, count in (("forward", 1), ("reverse", 1), ("bidirectional", 2)):
            stored = [weights(count, gates * 3, 4), weights(count, gates * 3, 3), weights(count, gates * 6)]
            attrs = {"hidden_size": 3, "direction": direction, "outputs": "y,h"}
            yield op, [floats(5, 2, 4), *stored, None, floats(count, 2, 3)], attrs
        yield op, [floats(5, 2, 4), *stored, np.int32([3, 5])], attrs


def _quantizing() -> Forms:
    for dtype in ("uint8", "int8", "uint16", "int16", "uint4", "int4"):
        held = numpy_dtype(dtype)
        for shape, attrs in (((), {}), ((64,), {"axis": 0}), ((4, 32), {"axis": 0, "block_size": 16})):
            scale = Weight(abs(floats(*shape)) + np.float32(0.1))
            zero, stored = Weight(integers(4, *shape).astype(held)), integers(8, 64, 32).astype(held)
            for zeros in ([zero], []):
                yield "DequantizeLinear", [Weight(stored) if "4" in dtype else stored, scale, *zeros], attrs
            if "4" not in dtype:
                yield "QuantizeLinear", [floats(64, 32) * 90, scale, zero], attrs
    yield "DequantizeLinear", [integers(1000, 8), _scalar(0.5)], {}
    ties = np.arange(-4, 4, dtype="float32") + 0.5
    for dtype in ("uint8", "int8"):
        yield "QuantizeLinear", [ties, _scalar(1), _scalar(9, dtype)], {}
    for left, right in (("uint8", "uint8"), ("uint8", "int8"), ("int8", "int8")):
        a, a_scale, a_zero = integers(256, 2, 4, 6, 8).astype(left), _scalar(0.02), _scalar(3, left)
        out = [_scalar(4), _scalar(100, left)]
        for shape in ((), (4,)):
            scale = Weight(abs(floats(*shape)) / 50 + np.float32(0.01))
            zero = Weight(np.full(shape, 2, right))
            b, kernel = (Weight(integers(100, *each).astype(right)) for each in ((8, 4), (4, 4, 3, 3)))
            yield "MatMulInteger", [a, b, a_zero.array, zero], {}
            yield "QLinearMatMul", [a, a_scale, a_zero, b, scale, zero, *out], {}
            bias = Weight(integers(9000, 4))
            yield "QLinearConv", [a, a_scale, a_zero, kernel, scale, zero, *out, bias], {"pads": [1] * 4}
        yield "ConvInteger", [a, kernel, a_zero.array, _scalar(2, right)], {"pads": [1] * 4}


def _control_flow() -> Forms:
    graph = onnx.parser.parse_graph
    branch = "g () => ({0}[2] {1}) {{ {1} = Constant<value = {0}[2] {{{2}}}>() }}".format
    for dtype, condition in product(("float", "float16", "int64", "int32", "bool"), (True, False)):
        branches = {"then_branch": branch(dtype, "a", "1, 0"), "else_branch": branch(dtype, "b", "0, 1")}
        yield "If", [np.array(condition)], {name: graph(text) for name, text in branches.items()}
    scan = graph(
        "g (float[2,3] s, float[2,3] x) => (float[2,3] t, float[2,3] u)"
        "{ m = Mul(s, x) t = Add(m, x) u = Neg(t) }"
    )
    for attrs in (
        {},
        {"scan_input_axes": [1], "scan_output_axes": [1]},
        {"scan_input_directions": [1], "scan_output_directions": [1]},
    ):
        attrs = {"body": scan, "num_scan_inputs": 1, "outputs": "last,every", **attrs}
        yield "Scan", [floats(2, 3), floats(2, 2, 3)], attrs
    loop = graph(
        """g (int64 i, bool c, float[3] s) => (bool d, float[3] t, float[3] u) {
        d = Identity(c) f = Cast<to = 1>(i) t = Add(s, f) u = Mul(t, x2) }"""
    )
    yield (
        "Loop",
        [_scalar(4, "int64"), _scalar(True, "bool"), floats(3)],
        {"body": loop, "outputs": "last,every"},
    )


def _rare() -> Forms:
    """Forms that no node test has, or none without something else that would be blamed instead."""
    yield "OneHot", [np.array([[-1, 2], [3, -3]]), _scalar(3, "int64"), Weight(np.float32([0, 1]))], {}
    # Integers that float32 does not hold.
    for dtype in ("int64", "int32", "uint64", "uint32"):
        large = np.array([[2**29 + 1, 2**29 + 2, (2**25 + 1) * (1 if "u" in dtype else -1)]], dtype)
        for op in (*_ARITHMETIC, "Mod"):
            yield op, [large, np.array([[3, 1, 3]], dtype)], {}
        for op in _COMPARISONS:
            yield op, [large, (large + np.array([1, -1, 0])).astype(dtype)], {}
        yield "Where", [large > 0, large, large + 2], {}
        yield "CumSum", [large, _scalar(1, "int64")], {}
        for op in ("ReduceSum", "ReduceMax", "ReduceMin", "ReduceL1"):
            yield op, [large, _ints(1)], {}
        yield "ReduceProd", [np.array([[2**14 + 1, 2**14 + 3]], dtype), _ints(1)], {}
        yield "MatMul", [large, np.ones((3, 1), dtype)], {}
        yield "ArgMax", [large], {"axis": 1}
    for rank in (5, 6):
        yield "Pad", [np.ones([2] * rank, "float32"), _ints(*[0, 1] * rank)], {}
    # As attention stands in models: with a mask for each row of a batch, by which a query may see no key.
    q, k, v = (np.sin(np.arange(192, dtype="float32") * each).reshape(2, 2, 6, 8) for each in (1, 2, 3))
    seen = np.arange(6) < np.array([[4], [6]])
    for mask in (seen[:, None, None] & np.tri(6, dtype=bool), seen[:, None, None] & seen[:, None, :, None]):
        for given in (mask, np.where(mask, 0, -np.inf).astype("float32")):
            yield "Attention", [q, k, v, given], {"opset": 23}
    yield "Cast", [np.array([2**32 - 1], "uint32")], {"to": onnx.TensorProto.INT64}
    stored = [weights(2, 12, 4), weights(2, 12, 3), weights(2, 24)]
    attrs = {"hidden_size": 3, "direction": "bidirectional", "outputs": "y,h,c"}
    yield "LSTM", [floats(5, 2, 4), *stored, None, floats(2, 2, 3), floats(2, 2, 3)], attrs
    yield "GatherND", [floats(2, 3), np.array([[0, -1], [-2, 1]])], {}
    yield "GatherND", [floats(2, 3), np.array([[0, 2], [1, 1]]).reshape(2, 1, 1, 1, 2)], {}
    yield "ScatterND", [floats(3, 2), np.array([[-1], [0]]), floats(2, 2)], {}
    for rank, stride, pad in product((1, 2), (1, 2), (0, 1)):
        window = {"kernel_shape": [3] * rank, "strides": [stride] * rank, "pads": [pad] * 2 * rank}
        yield "AveragePool", [floats(2, 3, *[6] * rank)], {"count_include_pad": 1, **window}


def _random() -> Forms:
    """With so narrow a spread that any seed gives the same values."""
    for op, attrs in (("Normal", {"mean": 3.0, "scale": 1e-6}), ("Uniform", {"low": 3.0, "high": 3.00001})):
        yield f"Random{op}", [], {"shape": [2, 3], **attrs}
        yield f"Random{op}Like", [floats(2, 3)], attrs
