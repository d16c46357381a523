"""Small models for the tests, and the runtimes that judge them."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from expanders.onnx import expand_model

MICROSOFT = "com.microsoft"
_random = np.random.default_rng(0)


class Weight:
    """Marks an input as an initializer."""

    def __init__(self, array):
        self.array = np.asarray(array)


def floats(*shape, dtype="float32"):
    return np.asarray(_random.standard_normal(shape)).astype(dtype)


def weights(*shape, dtype="float32"):
    return Weight(floats(*shape, dtype=dtype))


def integers(limit, *shape, dtype="int32"):
    return _random.integers(limit, size=shape).astype(dtype)


def int32(values):
    return np.array(values, "int32")


def value(name, dtype="float32", shape=None):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def model_of(nodes, inputs, outputs, initializers=None, opset=17, domains=(MICROSOFT,), **fields):
    tensors = [numpy_helper.from_array(array, name) for name, array in (initializers or {}).items()]
    graph = helper.make_graph(nodes, "test", inputs, outputs, tensors)
    imports = [helper.make_opsetid("", opset), *(helper.make_opsetid(each, 1) for each in domains)]
    return helper.make_model(graph, opset_imports=imports, ir_version=10, **fields)


def one_node(op, inputs, outputs="y", opset=17, sizes="named", **attrs):
    """A model of one node, and its feed. `sizes`: "known", each "named" in its own way, or "unranked"."""
    domain, _, op_type = op.rpartition(".")
    names = ["" if each is None else f"x{at}" for at, each in enumerate(inputs)]
    feed = {name: each for name, each in zip(names, inputs) if name and not isinstance(each, Weight)}
    stored = {name: each.array for name, each in zip(names, inputs) if isinstance(each, Weight)}
    shapes = {
        "known": lambda name, array: array.shape,
        "named": lambda name, array: [f"{name}_{axis}" for axis in range(array.ndim)],
        "unranked": lambda name, array: None,
    }[sizes]
    results = outputs.split(",")
    node = helper.make_node(op_type, names, results, "node", domain=domain, **attrs)
    declared = [value(name, array.dtype, shapes(name, array)) for name, array in feed.items()]
    undeclared = [onnx.ValueInfoProto(name=name) for name in results if name]
    return model_of([node], declared, undeclared, stored, opset, [domain] if domain else []), feed


def run(model, feed):
    """In onnxruntime, kept from fusing an expansion into the very kernel that it is compared with."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options).run(None, feed)


def run_reference(model, feed):
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(model).run(None, feed)


def op_types(holder):
    """Of a model, a graph or a function, with everything nested in it."""
    if isinstance(holder, onnx.ModelProto):
        return op_types(holder.graph).union(*map(op_types, holder.functions))
    bodies = [attr.g for node in holder.node for attr in node.attribute if attr.HasField("g")]
    return {node.op_type for node in holder.node}.union(*map(op_types, bodies))


def assert_same(got, wanted, tolerance=None):
    assert len(got) == len(wanted)
    for ours, theirs in zip(got, wanted):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        bound = tolerance or {"float16": 4e-3}.get(theirs.dtype.name, 2e-5)
        largest = np.abs(theirs[np.isfinite(theirs)].astype("float64")).max(initial=0)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=bound * largest)


def assert_valid(model, feed, results):
    """onnx.checker wants a rank for each input and output, so it gets those that the run had."""
    typed = onnx.ModelProto.FromString(model.SerializeToString())
    for declared, array in [
        *((each, feed[each.name]) for each in typed.graph.input),
        *zip(typed.graph.output, results),
    ]:
        if not declared.type.tensor_type.HasField("shape"):
            declared.CopyFrom(value(declared.name, array.dtype, [None] * array.ndim))
    onnx.checker.check_model(typed, full_check=True)


def assert_expands(model, feed, target="onnx", **options):
    """The expansion is a valid, standard model that gives what onnxruntime gives for the original."""
    wanted = run(model, feed)
    expanded = expand_model(model, target, **options)
    assert [each.domain for each in expanded.opset_import] == [""]
    assert_valid(expanded, feed, wanted)
    assert_same(run(expanded, feed), wanted)
    return expanded
