"""Runs each distinct kind of expanded node before and after, and compares the two."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Callable

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, TypeProto, ValueInfoProto, helper, numpy_helper

from expanders.ir import dtypes
from expanders.onnx import protos, samples
from expanders.onnx.expansion import ModelExpansion, expand_model
from expanders.onnx.inference import Scope
from expanders.onnx.storage import ModelFile, serialized
from expanders.onnx.type_protos import dims_of, unnamed
from expanders.support.errors import ExpanderError
from expanders.verify.verdicts import Verdict

Runner = Callable[[samples.Feed], Sequence[Any]]

# Of the largest value in a result.
TOLERANCES = {"float64": 1e-6, "float32": 2e-4, "float16": 1e-2, "bfloat16": 5e-2}


@dataclass
class _Kind:
    """The first of the nodes that have one op, and the same attrs, dtypes and known sizes."""

    node: NodeProto
    types: dict[str, TypeProto]
    constants: dict[str, TensorProto]
    count: int = 0

    def __str__(self) -> str:
        inputs = " ".join(_shown(self.types[name]) for name in self.node.input if name)
        return f"{self.count} x {protos.op_title(self.node)} {inputs}"


def verify_model(file: ModelFile, name: str, target: str, without: Sequence[str], seed: int) -> list[Verdict]:
    kinds: dict[Hashable, _Kind] = {}

    def note(node: NodeProto, scope: Scope) -> None:
        types = {each: unnamed(scope.types[each]) for each in sorted(protos.reads(node))}
        constants = {each: tensor for each in types if (tensor := scope.constants[each]) is not None}
        inputs = [(_shown(types[each]), _setting(scope, each)) if each else None for each in node.input]
        attrs = sorted(attr.SerializeToString() for attr in node.attribute)
        key = (protos.op_id(node), *attrs, *inputs, *map(bool, node.output))
        kinds.setdefault(
            key, _Kind(NodeProto.FromString(node.SerializeToString()), types, constants)
        ).count += 1

    expansion = ModelExpansion(file.model, target, without, file.loaded)
    expansion.on_expanded = note
    expansion.run()
    verdicts = [
        Verdict(f"{name}: {count} x {op}", 3, reason) for (op, reason), count in expansion.left.items()
    ]
    for kind in kinds.values():
        title = f"{name}: {kind}"
        try:
            before = _alone(kind, expansion.opsets, file)
            after = expand_model(before, target, without=without)
            verdicts.append(Verdict(title, *_compared(kind, before, after, np.random.default_rng(seed))))
        except ExpanderError as error:
            verdicts.append(Verdict(title, 3, f"not checked: {error}"))
    return verdicts or [Verdict(name, 0, "there is nothing to expand")]


def _setting(scope: Scope, name: str) -> bytes:
    """The value of an input that stands for an attr, such as axes."""
    tensor = scope.small_constant(name)
    is_setting = tensor is not None and tensor.data_type == TensorProto.INT64
    return numpy_helper.to_array(tensor).tobytes() if tensor and is_setting else b""


def _shown(proto: TypeProto) -> str:
    dtype, dims = protos.dtype_name(proto.tensor_type.elem_type), dims_of(proto)
    sizes = "..." if dims is None else ",".join(str(dim) if isinstance(dim, int) else "?" for dim in dims)
    return f"{dtypes.ABBREVIATION.get(dtype, dtype)}[{sizes}]"


def _alone(kind: _Kind, opsets: dict[str, int], file: ModelFile) -> ModelProto:
    """A model of the node alone, with its real weights."""
    inputs = [
        ValueInfoProto(name=name, type=each)
        for name, each in kind.types.items()
        if name not in kind.constants
    ]
    graph = helper.make_graph(
        [kind.node], "node", inputs, [ValueInfoProto(name=each) for each in kind.node.output if each]
    )
    for name, tensor in kind.constants.items():
        graph.initializer.append(file.loaded(tensor))
        graph.initializer[-1].name = name
    for attr in graph.node[0].attribute:
        if attr.name == "accuracy_level" and kind.node.op_type == "MatMulNBits":
            # Otherwise onnxruntime may round the activations to 8 bits.
            attr.i = 1
    used = {domain: opsets.get(domain, 1) for domain in (protos.STANDARD, protos.domain_of(kind.node.domain))}
    imports = protos.imports_of(used)
    ir_version = max(helper.find_min_ir_version_for(imports, ignore_unknown=True), 4)
    return helper.make_model(graph, opset_imports=imports, ir_version=ir_version)


def _in_onnxruntime(model: ModelProto) -> Runner:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # It would fuse the expansion again, and so compare its kernel with itself.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(serialized(model), options, ["CPUExecutionProvider"])
    return partial(session.run, None)


def _in_reference(model: ModelProto) -> Runner:
    from onnx.reference import ReferenceEvaluator

    evaluator: Any = ReferenceEvaluator(model)
    return partial(evaluator.run, None)


def _compared(
    kind: _Kind, before: ModelProto, after: ModelProto, random: np.random.Generator
) -> tuple[int, str]:
    """ONNX's reference stands in where onnxruntime lacks the opset or the dtype."""
    causes: list[str] = []
    fed = kind.types.keys() - kind.constants.keys()
    for runtime, start in (("onnxruntime", _in_onnxruntime), ("onnx.reference", _in_reference)):
        trials = list(
            _trials(partial(start, before), samples.feeds(kind.node, kind.types, fed, random), causes)
        )
        if not trials:
            continue
        try:
            with np.errstate(all="ignore"):
                results = list(map(start(after), (feed for feed, _ in trials)))
        except Exception as error:
            return 1, f"the expansion does not run in {runtime}: {error}"
        for (feed, wanted), got in zip(trials, results):
            for output, pair in zip(before.graph.output, zip(got, wanted)):
                if fault := _difference(*pair):
                    shapes = ", ".join(str(list(each.shape)) for each in feed.values())
                    return 1, f"for inputs of {shapes}, {output.name} {fault} in {runtime}"
        return 0, f"the same in {runtime}"
    return 3, f"not checked, as the original does not run on sample inputs: {causes[0]}"


def _trials(
    start: Callable[[], Runner], trials: Iterator[Iterator[samples.Feed]], causes: list[str]
) -> Iterator[tuple[samples.Feed, Sequence[Any]]]:
    """Of each trial, the first inputs that the original takes, and its results. Runtimes raise anything."""
    try:
        run = start()
    except Exception as error:
        causes.append(str(error))
        return
    for candidates in trials:
        for feed in candidates:
            try:
                with np.errstate(all="ignore"):
                    wanted = run(feed)
            except Exception as error:
                causes.append(str(error))
            else:
                yield feed, wanted
                break


def _difference(got: Any, wanted: Any) -> str:
    got, wanted = np.asarray(got), np.asarray(wanted)
    if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
        return f"is {got.dtype}{list(got.shape)}, and was {wanted.dtype}{list(wanted.shape)}"
    tolerance = TOLERANCES.get(wanted.dtype.name, 0)
    got, wanted = got.astype(np.float64), wanted.astype(np.float64)
    largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
    wrong = np.argwhere(~np.isclose(got, wanted, rtol=0, atol=tolerance * largest, equal_nan=True))
    if not len(wrong):
        return ""
    at = tuple(wrong[0].tolist())
    return f"at {list(at)} is {got[at]:.7g}, and was {wanted[at]:.7g}"
