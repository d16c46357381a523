"""A model's expansion against the model: each kind of node alone, which is strict, and then the whole.

A node is tried on the shapes and the integers that it has in a run of the model, so they always fit.
"""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from onnx import ModelProto, ValueInfoProto, helper, numpy_helper

from expanders.expansion.dispatch import Expansion
from expanders.ir import dtypes
from expanders.ir.arrays import Data, Outcome
from expanders.ir.graph import Graph
from expanders.ir.tensor import Tensor
from expanders.onnx import protos
from expanders.onnx.models import Conversion, Model, model_of
from expanders.onnx.nodes import OnnxOp
from expanders.onnx.storage import ModelFile, Stored, Written
from expanders.passes.fold import data_of
from expanders.primitives.constants import Constant
from expanders.support.errors import Declined, ExpanderError, InvalidGraph, brief
from expanders.targets.target import Target
from expanders.verify import rules, samples
from expanders.verify.comparison import COPIES, Settings, reference_for
from expanders.verify.feeds import sample_feeds
from expanders.verify.references import SourceGraph
from expanders.verify.runtimes import (
    MOST_SETTINGS,
    ONNXRUNTIME,
    CannotRun,
    Feed,
    GraphRunner,
    ModelRunner,
    Runner,
    Runtime,
    WholeModel,
    is_float,
    is_setting,
)
from expanders.verify.trials import Trial, kinds_of
from expanders.verify.verdicts import Finding, Measurement, Verdict, most_telling
from expanders.vm import memory
from expanders.wire import weights
from expanders.wire.document import Json
from expanders.wire.loading import load

# The ops that round activations to integers. Weights that are stored so lose nothing more.
_QUANTIZED = re.compile(r"\b(DynamicQuantize|Quantize|Q(?!MoE)[A-Z])")
_RANDOM = ("Random", "Bernoulli", "Multinomial")
# Inputs of fewer elements than this get several trials of each kind.
_FEW_ELEMENTS = 2**10


def verdicts(name: str, model: Model, settings: Settings, given: Feed | None = None) -> Iterator[Verdict]:
    """`given` has the model's inputs, if the user has some."""
    conversion = Conversion(model, settings.options)
    if conversion.graph is None:
        for (op, reason), count in conversion.refused.items():
            yield Verdict(f"{name}: {count} x {op}", 3, reason, list(filter(None, [conversion.advice])))
        return
    original = ModelRunner(model.file or model.proto, settings.max_memory)
    title = f"{name}: the whole model"
    try:
        feeds = _feeds(model, original, settings, given)
    except Declined as error:
        yield _unchecked(title, error)
        return
    yield from _Nodes(model, settings).verdicts(name, conversion.graph, feeds)
    with TemporaryDirectory(prefix="gkernel-") as folder:
        try:
            expansion, found = _runner_of(conversion, settings, folder)
            for feed in feeds:
                found += most_telling(_whole(original, expansion, feed, settings.seed, every_kind=False))
            yield _verdict(title, original, found)
        except (InvalidGraph, Declined) as error:
            yield _unchecked(title, error)


def against_graph(
    name: str,
    model: Model,
    other: Runner,
    broken_rules: Sequence[Finding],
    settings: Settings,
    given: Feed | None,
) -> Verdict:
    """Somebody else's expansion has no parts that are known, so the whole gets every kind of input."""
    original = ModelRunner(model.file or model.proto, settings.max_memory)
    try:
        if mismatch := _interface_difference(original, other):
            return Verdict(name, 1, f"interface: {mismatch}, as asked for and as given")
        found = list(broken_rules)
        for feed in _feeds(model, original, settings, given):
            found += most_telling(_whole(original, other, feed, settings.seed, every_kind=True))
    except (InvalidGraph, Declined) as error:
        return _unchecked(name, error)
    return _verdict(name, original, found)


def exported(name: str, expansion: Expansion, source: Json, settings: Settings) -> Verdict:
    """The model of a request or a composite graph, as it runs, against the ops' definitions."""
    reference = reference_for(expansion, source, settings.options)
    boundary = memory.as_doubles([*reference.input_shapes, *reference.output_shapes])
    memory.require(reference.peak_bytes + COPIES * boundary, settings.max_memory)
    found: list[Measurement] = []
    try:
        runner = _loaded(model_of(expansion, settings.options.target), settings.max_memory)
        for kind in kinds_of(reference):
            trial = Trial(reference, kind, reference.draw(kind, settings.seed))
            results = runner(dict(zip(runner.input_names, trial.inputs)))
            found += trial.measure(Outcome(list(map(np.atleast_1d, results)), {}))
    except (InvalidGraph, CannotRun) as error:
        return Verdict(name, 1, error.reason)
    subject = expansion.call.cell.name if expansion.call else "a composite graph"
    return Verdict.of(name, f"{subject}, in {runner.by}", most_telling(found))


def difference(a: Runner, b: Runner, models: Sequence[Model | None], seed: int) -> str | None:
    """Why two models, or graphs with weights, are not equivalent. `models` has each that is a model."""
    if mismatch := _interface_difference(a, b):
        return mismatch
    runner, model = next(((x, model) for x, model in zip((a, b), models) if model), (a, None))
    if isinstance(runner, ModelRunner) and model:
        feeds = [_renamed(feed, runner, a) for feed in sample_feeds(model, runner, seed)]
    else:
        assert isinstance(a, GraphRunner)
        drawn = zip(a.graph.inputs, SourceGraph(a.graph).draw("positive", seed))
        feeds = [{x.name: value for x, value in drawn if x.name in a.input_names}]
    try:
        for feed in feeds:
            for label, where, worst, *_ in _whole(a, b, feed, seed, every_kind=True):
                if not worst.is_right:
                    return f"{label} is {worst.want:.9g} and {worst.got:.9g}, {where}"
    except InvalidGraph as error:
        return error.reason
    return None


def broken_rules(document: Json, target: Target) -> list[Finding]:
    # A factor of 0 is the model's own.
    return rules.findings(rules.violations(document, load(document), True, target))


def _feeds(model: Model, original: ModelRunner, settings: Settings, given: Feed | None) -> list[Feed]:
    if given is None:
        return sample_feeds(model, original, settings.seed)
    original.first_run(given)
    return [given]


def _interface_difference(a: Runner, b: Runner) -> str | None:
    for side, first, second in (
        ("input", a.input_names, b.input_names),
        ("output", a.output_names, b.output_names),
    ):
        if len(first) != len(second):
            return f"{len(first)} and {len(second)} {side}s"
    return None


def _renamed(feed: Feed, source: Runner, to: Runner) -> Feed:
    """Inputs go by name where the names are the same, and otherwise by position."""
    if feed.keys() >= set(to.input_names):
        return feed
    return {new: feed[old] for old, new in zip(source.input_names, to.input_names)}


def _runner_of(
    conversion: Conversion, settings: Settings, folder: str | None = None
) -> tuple[Runner, list[Finding]]:
    """The expansion, and the rules that it breaks. Given a `folder` to save in, it gets a default session."""
    target = conversion.options.target
    if target.opset is None:
        graph = conversion.as_graph()
        document = graph.dump()
        return GraphRunner(load(document), weights.held_by(graph), settings.max_memory), broken_rules(
            document, target
        )
    runner = _loaded(conversion.as_model(), settings.max_memory, folder)
    runner.may_narrow = conversion.options.target.narrows_indices
    return runner, []


def _loaded(written: Written, max_memory: int, folder: str | None = None) -> ModelRunner:
    if folder and written.needs_data_file:
        written.save_with_data(path := os.path.join(folder, "model.onnx"))
        runner = ModelRunner(ModelFile(path), max_memory)
    else:
        runner = ModelRunner(written.proto(), max_memory, as_written=not folder)
    if runner.refusal and not runner.refusal.lacks_kernel:
        raise InvalidGraph(f"the expansion does not load: {runner.refusal.reason}")
    return runner


def _whole(original: Runner, other: Runner, feed: Feed, seed: int, every_kind: bool) -> Iterator[Measurement]:
    models = [each.proto for each in (original, other) if isinstance(each, ModelRunner)]
    is_quantized = any(_QUANTIZED.search(node.op_type) for each in models for node in protos.all_nodes(each))
    halves = _dtypes_in(original) & dtypes.HALVES or _dtypes_in(other) & dtypes.HALVES
    varied = [name for name, x in feed.items() if is_float(x) and x.size and (x.ndim > 1 or len(feed) == 1)]
    reference = WholeModel(original, feed, varied, min(halves, default=None), is_quantized)
    if not every_kind:
        reference.kinds = ()
    return _measure(reference, other, "the model's", seed)


def _dtypes_in(runner: Runner) -> set[str]:
    """Those of its inputs, its weights and its casts."""
    if isinstance(runner, GraphRunner):
        return {x.dtype for x in (*runner.graph.inputs, *runner.graph.nodes)}
    model = runner.proto
    codes = {each.data_type for each in protos.all_tensors(model)}
    codes |= {each.type.tensor_type.elem_type for each in model.graph.input}
    codes |= {attr.i for node in protos.all_nodes(model) for attr in node.attribute if attr.name == "to"}
    return {name for name in dtypes.HALVES if protos.elem_type_of(name) in codes}


def _measure(reference: Runtime, other: Runner, own_kind: str, seed: int) -> Iterator[Measurement]:
    """On the reference's own inputs, and then on each of its kinds."""
    yield from _measure_trial(Trial(reference, own_kind, reference.given), reference, other)
    count = 4 if sum(x.size for x in reference.given) < _FEW_ELEMENTS else 1
    for kind in kinds_of(reference):
        for salt in range(count):
            # The original need not take every value.
            with suppress(CannotRun):
                trial = Trial(reference, kind, reference.draw(kind, seed + salt))
                yield from _measure_trial(trial, reference, other)


def _measure_trial(trial: Trial, reference: Runtime, other: Runner) -> list[Measurement]:
    original = reference.runner
    try:
        results = other(_renamed(reference.feed(trial.inputs), original, other))
    except CannotRun as error:
        if isinstance(other, ModelRunner) and other.by != ONNXRUNTIME:
            raise
        raise InvalidGraph(f"the second does not run on {trial.kind} inputs: {error.reason}") from None
    for position, (wanted, dtype) in enumerate(zip(original.dtypes, other.dtypes)):
        # A target without int64 gives indices as int32.
        if wanted != dtype and not (other.may_narrow and (wanted, dtype) == ("int64", "int32")):
            raise InvalidGraph(f"{reference.output_label(position)} is {dtype}, and must be {wanted}")
    outputs = list(reference.outcome(results).outputs)
    for position, (name, want) in enumerate(zip(original.output_names, trial.wanted.outputs)):
        if (
            isinstance(original, ModelRunner)
            and name in original.partly_written
            and want.shape == outputs[position].shape
        ):
            # An expansion has zeros in the unused slots.
            outputs[position] = np.where(outputs[position] == 0, want, outputs[position])
    got = Outcome(outputs, {})
    found = list(trial.measure(got))
    return (
        found
        if all(each.worst.is_right for each in found)
        else list(reference.reconsidered(trial).measure(got))
    )


class _Nodes:
    """The nodes of a model that has been converted, so that their types are known."""

    def __init__(self, model: Model, settings: Settings) -> None:
        self._model, self._settings = model, settings
        self._typed = {
            x.origin[0]: x for x in model.graph.nodes if isinstance(x.primitive, OnnxOp) and x.origin
        }

    def verdicts(self, name: str, result: Graph, feeds: Sequence[Feed]) -> Iterator[Verdict]:
        """For the first node of each kind. With several feeds, each is the most telling of its verdicts."""
        kinds = {node: self._kind(node) for node in self._expanded(result)}
        counts = Counter(kinds.values())
        found: dict[Hashable, list[Verdict]] = {kind: [] for kind in counts}
        for turn, feed in enumerate(feeds if kinds else ()):
            for node, alone in self._walk(feed):
                if node in kinds and len(so_far := found[kinds[node]]) == turn:
                    so_far.append(alone.verdict(f"{name}: {counts[kinds[node]]} x {self._title(node)}"))
                    if len(so_far) == len(feeds):
                        yield min(so_far, key=lambda each: (1, 0, 3).index(each.status))
                    if all(len(each) > turn for each in found.values()):
                        break

    def _expanded(self, result: Graph) -> Iterator[Tensor]:
        """Those that have become other nodes. Not those that stay as they are, or that are folded."""

        def is_verbatim(node: Tensor) -> bool:
            op = node.primitive
            inner = (each for graph in op.subgraphs for each in graph.nodes)
            return op is Constant or (
                isinstance(op, OnnxOp) and op.is_verbatim and all(map(is_verbatim, inner))
            )

        changed = {node.origin[0] for node in result.nodes if node.origin and not is_verbatim(node)}
        for node in self._model.reader.graph.nodes:
            op = node.primitive
            if isinstance(op, OnnxOp) and node.origin and not op.name.startswith(_RANDOM):
                is_inlined = node.origin[0] not in self._typed and (
                    op.subgraphs or self._model.functions.name_of(op)
                )
                if node.origin[0] in changed or is_inlined:
                    yield node

    def _walk(self, feed: Feed) -> Iterator[tuple[Tensor, _Alone]]:
        """Runs the model a node at a time, so that each is run by whatever can run it."""
        graph = self._model.reader.graph
        values: dict[Tensor, Any] = {x: feed.get(x.name, x.notes["default"]) for x in graph.inputs}
        last_reader = {operand: node for node in graph.nodes for operand in node.operands}
        for node in graph.nodes:
            if not isinstance(node.primitive, OnnxOp):
                values[node] = data_of(node)
                continue
            read = [data_of(x) if x.is_constant else values.get(x) for x in node.operands]
            alone = _Alone(self._model, node.primitive, self._with_types(node).operands, read, self._settings)
            yield node, alone
            with suppress(ExpanderError):
                values.update(zip(node.results, alone.results()))
            for operand in node.operands:
                if last_reader[operand] is node:
                    values.pop(operand, None)

    def _with_types(self, node: Tensor) -> Tensor:
        """One that was folded or inlined never got them."""
        return self._typed.get(node.origin[0], node) if node.origin else node

    def _title(self, node: Tensor) -> str:
        return " ".join([node.op, *map(_type_text, self._with_types(node).operands)])

    def _kind(self, node: Tensor) -> Hashable:
        """Equal for nodes that have one op, and the same attrs, types and constant settings, such as axes."""
        proto, operands = node.primitive.proto, self._with_types(node).operands
        constants = [x.attrs["data"] if x.primitive is Constant else None for x in operands]
        settings = [
            each.read().tobytes()
            if each and each.dtype == "int64" and each.size <= MOST_SETTINGS
            else bool(each)
            for each in constants
        ]
        attrs = sorted(attr.SerializeToString() for attr in proto.attribute)
        return self._title(node), *attrs, *settings, *map(bool, (*proto.input, *proto.output))


class _Alone:
    """One node as a model of its own. Each value that it reads is an array, a weight's Data, or None."""

    def __init__(
        self, model: Model, op: OnnxOp, operands: Sequence[Tensor], values: Sequence[Any], settings: Settings
    ) -> None:
        assert op.proto is not None
        self._model, self._op, self._proto, self._settings = model, op, op.proto, settings
        names = [*filter(None, op.proto.input), *protos.captured(op.proto)]
        # A subgraph holds the outer weights that it reads, so they are no operands.
        stored = {x.attrs["data"].name: x.attrs["data"] for x in _constants_in(op)}
        inputs = sum(map(bool, op.proto.input))
        self._weights = {name: stored[name] for name in names[inputs:] if name in stored}
        names[inputs:] = [name for name in names[inputs:] if name not in stored]
        self._operands = dict(zip(names, operands))
        self._weights.update((name, x) for name, x in zip(names, values) if isinstance(x, Data))
        self._feed = {name: x for name, x in zip(names, values) if name not in self._weights}
        # A scalar or a vector beside the data is a setting, such as a scale, and keeps its value.
        first = op.proto.input[0] if op.proto.input and op.name != "Range" else ""
        # So do a router's scores: where they nearly tie, either expert is right.
        routes = "MoE" in op.name
        floats = {name: x for name, x in self._feed.items() if is_float(x) and x.size}
        self._varied = [name for name, x in floats.items() if name == first or (x.ndim > 1 and not routes)]

    def results(self) -> Sequence[Any]:
        runner = self._original()
        return runner.in_own_dtypes(runner.first_run(self._feed))

    def verdict(self, title: str) -> Verdict:
        try:
            original, conversion = self._original(), self._conversion()
            original.first_run(self._feed)
            if conversion is None:
                return Verdict(title, 0, "it has no graph by itself, and is checked only in the whole model")
            expansion, found = _runner_of(conversion, self._settings)
            forced, is_quantized = conversion.model.precision, bool(_QUANTIZED.search(self._op.name))
            # This kernel rounds its state to 8 bits at every step, as layer after layer of a model would.
            kind = WholeModel if self._op.operator.op_type == "DynamicQuantizeLSTM" else Runtime
            reference = kind(original, self._feed, self._varied, forced, is_quantized)
            if kind is WholeModel:
                reference.kinds = ()
            if forced == "float16" and "Attention" in self._op.name:
                # Float16 cannot hold large scores well enough for a softmax.
                reference.kinds = samples.MODERATE
            found += most_telling(_measure(reference, expansion, "the model's", self._settings.seed))
        except (InvalidGraph, Declined) as error:
            return _unchecked(title, error)
        return _verdict(title, original, found)

    def _original(self) -> ModelRunner:
        if unknown := [name for name, x in self._feed.items() if x is None]:
            raise Declined(f"nothing here can compute its input {brief(unknown[0])}")
        return ModelRunner(self._as_model(), self._settings.max_memory, as_written=True)

    def _conversion(self) -> Conversion | None:
        """With its sizes as free as they are in the model, unless it needs what the model knows of them."""
        known = {name: data_of(x) for name, x in self._operands.items() if name not in self._varied}
        folded = [name for name, data in known.items() if data and not data.is_symbolic]
        settings = [name for name, x in self._feed.items() if is_setting(x)]
        for constants, is_free in ((folded, True), ([*folded, *settings], False)):
            with suppress(Declined):
                conversion = Conversion(Model(self._as_model(constants, is_free)), self._settings.options)
                if conversion.graph is not None:
                    return conversion
        return None

    def _as_model(self, constants: Sequence[str] = (), is_free: bool = False) -> ModelProto:
        node = self._proto
        graph = helper.make_graph([node], "node", [], [ValueInfoProto(name=y) for y in node.output if y])
        graph.initializer.extend(numpy_helper.from_array(x.read(), name) for name, x in self._weights.items())
        for name, x in self._feed.items():
            declared = self._operands[name]
            if not isinstance(x, np.ndarray):
                graph.input.add(name=name, type=protos.type_proto(declared.dtype))
            elif name in constants:
                graph.initializer.append(numpy_helper.from_array(x, name))
            else:
                dims = protos.numbers_in(declared.shape) if is_free else x.shape
                graph.input.add(name=name, type=protos.type_proto(x.dtype.name, dims))
        whole, file = self._model.proto, self._model.file
        # Before IR version 4, a weight had to be an input too.
        model = ModelProto(graph=graph, ir_version=max(whole.ir_version, 4), functions=whole.functions)
        model.opset_import.extend(protos.imports_of(self._model.reader.opsets))
        for tensor in protos.all_tensors(model):
            if file and file.extent(tensor):
                tensor.CopyFrom(numpy_helper.from_array(Stored(tensor, file).read(), tensor.name))
        return model


def _constants_in(op: Any) -> Iterator[Tensor]:
    for node in (node for graph in op.subgraphs for node in graph.nodes):
        yield from [node] if node.primitive is Constant else _constants_in(node.primitive)


def _type_text(tensor: Tensor) -> str:
    dims = protos.numbers_in(tensor.shape)
    listed = "..." if dims is None else ",".join("?" if dim is None else str(dim) for dim in dims)
    return f"{dtypes.ABBREVIATION.get(tensor.dtype, tensor.dtype)}[{listed}]"


def _verdict(title: str, original: Runner, found: Sequence[Finding]) -> Verdict:
    faults = [each for each in found if each.is_fault]
    return Verdict.of(title, f"{'not as' if faults else 'the same'} in {original.by}", faults)


def _unchecked(title: str, error: ExpanderError) -> Verdict:
    if isinstance(error, Declined):
        return Verdict(title, 3, f"not checked: {error.reason}")
    return Verdict(title, 1, error.reason)
