"""A model on its way through the passes, and a request or a graph on its way to being one."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Callable, NamedTuple

from onnx import GraphProto, ModelProto, NodeProto

import expanders
from expanders.expansion.backward import backward_of_graph
from expanders.expansion.call import forced_precision
from expanders.expansion.dispatch import Expansion, expansion_of
from expanders.expansion.driver import Source, run_passes
from expanders.expansion.names import of_call
from expanders.expansion.options import Options
from expanders.ir import dtypes, sizes
from expanders.ir.arrays import Array, Data
from expanders.ir.builder import Builder
from expanders.ir.graph import Graph, built
from expanders.ir.rewrite import inline
from expanders.ir.tensor import Tensor
from expanders.onnx import targets
from expanders.onnx.functions import Functions
from expanders.onnx.inference import NAMESAKE, FixedSizes, Inference, Inputs
from expanders.onnx.nodes import Frame, OnnxOp
from expanders.onnx.protos import STANDARD, Operator
from expanders.onnx.reader import Reader
from expanders.onnx.storage import ModelFile, Written
from expanders.onnx.writer import Names, Writer
from expanders.primitives.constants import Constant, array_of
from expanders.support.errors import Declined, ExpanderError, InvalidSetting, brief
from expanders.targets.target import Target
from expanders.wire.graph import CompositeGraph


class Model(Source):
    """Its `graph` has a node for each of the model's, with the types that follow from the inputs' sizes."""

    is_model = True
    process = "cpu"

    def __init__(self, source: ModelProto | ModelFile, fixed: FixedSizes | None = None) -> None:
        self.file = source if isinstance(source, ModelFile) else None
        self.proto = source.model if isinstance(source, ModelFile) else source
        self.reader = Reader(self.proto, self.file)
        self.functions = Functions(self.reader)
        self.fixed = fixed or FixedSizes()
        self.inputs = Inputs(self.reader.graph.inputs, self.fixed)
        self.opset = self.reader.opsets[STANDARD]
        self.output_names = [each.name for each in self.proto.graph.output]
        self.on_node: Callable[[], None] = lambda: None
        # The nodes that are to stay as they are, by position.
        self.left: Collection[int] = ()

    def is_untouched(self, options: Options) -> bool:
        """Whether the nodes that the target has are to stay, even those that could be folded."""
        is_standard = options.target.name in ("onnx", "onnx-core")
        return is_standard and not (options.backward or self.fixed.dims or self.fixed.shapes)

    def typed(self, options: Options) -> Graph:
        """A composite graph's input has no default, so there such an input is a weight."""
        target = options.target
        self.inference = inference = Inference(
            self.functions, lambda op: self._keeps(op, target), self.is_untouched(options), self.left
        )
        inference.on_node = self.on_node
        inference.variables = {
            name: self._as_input(name) for name in options.wrt or () if name in self._weights
        }
        has_defaults = target.opset is not None and not options.backward

        def given(x: Tensor) -> Tensor:
            default = None if has_defaults else x.notes["default"]
            return inference.variables.get(x.name, x if default is None else inference.constant(default))

        with Builder() as builder:
            inputs = list(map(given, self.inputs.tensors))
            outputs = inference.inlined(self.reader.graph, inputs)
        own = [x for x, each in zip(self.inputs.tensors, inputs) if each is x]
        return built(builder, [*own, *inference.variables.values()], outputs)

    @property
    def _weights(self) -> dict[str, Any]:
        arrays = [node.attrs["data"] for node in self.reader.graph.nodes if node.primitive is Constant]
        arrays += [x.notes["default"] for x in self.inputs.tensors if x.notes["default"]]
        return {data.name: data for data in arrays}

    def _as_input(self, name: str) -> Tensor:
        data = self._weights[name]
        tensor = Tensor(data.shape, data.dtype)
        tensor.name = name
        return tensor

    def _keeps(self, op: OnnxOp, target: Target) -> bool:
        """Of a node with no adapter: whether the target has it, or all that the function it calls holds."""
        if target.opset is None:
            return False
        name = self.functions.name_of(op)
        if name is None or op.name in target.primitives:
            return op.name in target.primitives
        is_plain = target.name in ("onnx", "onnx-core") and target.opset == self.opset
        operators = self.functions.operators[name]
        return is_plain and all(each.schema and each.title in target.primitives for each in operators)

    def fused(self, options: Options) -> Graph:
        self.graph = graph = self.typed(options)
        tensors = [*graph.inputs, *graph.outputs]
        self.precision = forced_precision(options.precision, options.target, tensors)
        self.output_names = [each.name for each in self.proto.graph.output]
        if self.is_untouched(options):
            self.keeping_weights = {each.origin for each in _source_nodes(graph) if not _is_quantized(each)}
        if not options.backward:
            return graph
        weights = list(self.inference.variables.values())
        graph, self.output_names = backward_of_graph(graph, self.output_names, options, self.reader.names)
        inputs = [x for x in graph.inputs if x not in set(weights)]
        with Builder() as builder:
            given = [array_of(self._weights[x.name]) if x in set(weights) else x for x in graph.inputs]
            outputs, _ = inline(graph, given)
        return built(builder, inputs, outputs)


class Refusal(NamedTuple):
    """A kind of node that could not be expanded."""

    op: str
    reason: str


class Conversion:
    """A model's graph for a target, and what happened on the way.

    `graph` is None if some nodes are `refused`, unless they may be left in, which `partial` allows.
    """

    def __init__(self, model: Model, options: Options, partial: bool = False) -> None:
        self.model, self.options = model, (options := options.on(model.process))
        target = options.target
        if partial and target.opset is None:
            raise InvalidSetting(
                "only an ONNX model can have nodes left in; this target reads composite graphs"
            )
        self._errors: dict[int, tuple[str, ExpanderError]] = {}
        self.graph: Graph | None = None
        model.left = ()
        while True:
            count = len(self._errors)
            graph = run_passes(model, options, self._note)
            if len(self._errors) == count:
                self.graph = graph
            self._ops = {each.origin[0]: each.primitive for each in _source_nodes(model.graph) if each.origin}
            if self.graph or not (partial and self.could_be_partial):
                break
            model.left = set(self._errors)

    def _note(self, node: Tensor, error: ExpanderError) -> None:
        if node.origin is None:
            raise error
        self._errors.setdefault(node.origin[0], (node.origin[1], error))

    @property
    def could_be_partial(self) -> bool:
        return all(map(self._can_stay, self._errors))

    def _can_stay(self, position: int) -> bool:
        """At another opset, a node as it stands may mean something else."""
        op = self._ops.get(position)
        if op is None or op.operator.domain != STANDARD:
            return op is not None
        schemas = (
            op.operator.schema,
            Operator(STANDARD, op.operator.op_type, self.options.target.opset or 0).schema,
        )
        return len({each and each.since_version for each in schemas}) == 1

    @property
    def refused(self) -> Counter[Refusal]:
        """A node that fails only for want of the types that a refused one did not give is not blamed."""
        causes, kinds = self.model.inference.after_unknown, Counter[Refusal]()
        found = {at: Refusal(op, _reason_for(error)) for at, (op, error) in self._errors.items()}
        first = {kind for at, kind in found.items() if causes.get(at, frozenset()).isdisjoint(found)}
        for kind in found.values():
            if kind in first:
                kinds[kind] += 1
            elif self.graph:
                kinds[
                    kind._replace(
                        reason="it follows a node that is left in, whose results' types are unknown"
                    )
                ] += 1
        return kinds

    @property
    def advice(self) -> str:
        """The options that would fix the sizes, where those may be what is lacking."""
        needs_sizes = any(isinstance(error, sizes.UnknownSize) for _, error in self._errors.values())
        options = dict.fromkeys(self.model.inputs.options.values())
        is_relevant = self._errors and options and (needs_sizes or self.options.target.opset is None)
        return f"to fix the sizes, give {' '.join(options)}" if is_relevant else ""

    def refusal(self) -> Declined:
        kinds = [f"{count} x {op}: {reason}" for (op, reason), count in self.refused.items()]
        return Declined(
            "; ".join(filter(None, [f"some nodes cannot be expanded: {'; '.join(kinds)}", self.advice]))
        )

    def _result(self) -> Graph:
        if self.graph is None:
            raise self.refusal()
        return self.graph

    def expanded(self) -> dict[str, tuple[int, int]]:
        """For each op: how many nodes were expanded, and into how many."""
        after = [each for each in _nested(self._result()) if each.origin and each.primitive is not Constant]
        kept = {each.origin for each in after if isinstance(each.primitive, OnnxOp) and each.primitive.proto}
        before = Counter(
            each.origin[1]
            for each in _source_nodes(self.model.graph)
            if each.origin and each.origin not in kept
        )
        into = Counter(each.origin[1] for each in after if each.origin and each.origin not in kept)
        return {op: (count, into[op]) for op, count in before.most_common()}

    def as_model(self) -> Written:
        model, reader = self.model, self.model.reader
        writer = Writer(
            model.proto,
            self.options.target,
            Names({*reader.names, *model.output_names, *[each.name for each in self._result().inputs]}),
            lambda origin: reader.protos[origin[0]],
            model.inputs.labels,
            model.is_untouched(self.options),
        )
        return writer.write(self._result(), reader.frame, model.output_names, model.file)

    def as_graph(self) -> CompositeGraph:
        """Its weights are its last inputs, each with its data among its `notes`."""
        graph, model = self._result(), self.model
        for tensor in (*graph.inputs, *graph.outputs):
            if tensor.dtype not in dtypes.ALL:
                raise Declined(
                    f"a composite graph has no {tensor.dtype or 'untyped'} tensor, as {brief(tensor.name)} is"
                )
        own = [each.name for each in graph.inputs if "data" not in each.notes]
        names = Names([*own, "__metadata__"])
        for output, name in zip(graph.outputs, model.output_names):
            output.name = names.fresh(name)
        for weight in graph.inputs[len(own) :]:
            weight.name = names.fresh(weight.name or "weight")
        header: dict[str, Any] = {
            "composite": True,
            "composite_graph": "",
            "id": 0,
            "input_desc": None,
            "op": "main",
        }
        header.update(op_desc=None, output_desc=None, platform="AKG", process=model.process)
        return CompositeGraph(graph, "main", model.process, header)


def _nested(graph: Graph) -> Iterator[Tensor]:
    for node in graph.nodes:
        yield node
        for inner in node.primitive.subgraphs:
            yield from _nested(inner)


def _source_nodes(graph: Graph) -> list[Tensor]:
    return [node for node in _nested(graph) if isinstance(node.primitive, OnnxOp)]


def _is_quantized(node: Tensor) -> bool:
    """Whether it has a weight of narrow integers, which must not be left for every run to unpack."""
    weights = {each.dtype for each in node.operands if each.primitive is Constant}
    return not weights <= {*dtypes.FLOATS, "int32", "int64", "bool"}


def _reason_for(error: ExpanderError) -> str:
    """Without the names that sizes were given here, which mean nothing to a user."""
    if isinstance(error, sizes.UnknownSize):
        return "it needs a size that is not fixed"
    return re.sub(rf"{NAMESAKE}\d+", "", re.sub(r"(\?|\.\.\.)\d{8,}", "?", error.reason))


def expand_model(
    model: ModelProto,
    target: Any = "onnx",
    *,
    without: Iterable[str] = (),
    partial: bool = False,
    opset: int | None = None,
    dims: Mapping[str, int] | None = None,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
) -> ModelProto:
    """A new model with only the ops that the target has, less `without`.

    `target` is a built-in one's name, the path of a file that lists ONNX ops, or such a file's JSON values.
    Raises Declined where a node cannot be expanded; with `partial`, such nodes are left in. External data is
    not read, and the result refers to the same files.
    """
    source = Model(model, FixedSizes(dims or {}, input_shapes or {}))
    options = Options(target=_for_onnx(targets.resolve(target, without, opset, source.opset)))
    return Conversion(source, options, partial).as_model().proto()


def export(
    request_or_graph: Any, opset: int | None = None, *, without: Iterable[str] = (), target: Any = "onnx"
) -> ModelProto:
    """The model of a request or a composite graph, given as JSON values."""
    found = _for_onnx(targets.resolve(target, without, opset))
    return model_of(expansion_of(request_or_graph, Options(target=found)), found).proto()


def _for_onnx(target: Target) -> Target:
    if target.opset is None:
        raise InvalidSetting(
            f"target {target.name} reads composite graphs; a model needs one that lists ONNX ops"
        )
    return target


def model_of(expansion: Expansion, target: Target, weights: Mapping[str, Array] | None = None) -> Written:
    """Its outputs are the graph's, and then the new value of each input that is written."""
    graph, names = _with_weights(expansion.graph, weights or {}), Names(weights or ())
    written = [each for each in graph.inputs if each.notes.get("is_written")]
    own = Graph(graph.inputs, (), graph.outputs[: len(graph.outputs) - len(written)])
    given = of_call(expansion.call, own)
    for tensor, name in zip(
        graph.inputs, _named([x.name for x in graph.inputs], given.inputs, "input", names)
    ):
        tensor.name = name
    output_names = _named([""] * len(own.outputs), given.outputs or expansion.output_names, "output", names)
    output_names += [names.fresh(f"new_{each.name}") for each in written]
    for result in (result for node in graph.nodes for result in node.results):
        result.name = ""
    title = expansion.call.cell.name if expansion.call else expansion.graph.op or "main"
    blank = ModelProto(producer_name="gkernel", producer_version=expanders.__version__)
    every: list[Any] = [size for each in graph.inputs for size in each.shape]
    labels = {sizes.key(size): size.label for size in every if isinstance(size, sizes.Size) and size.label}
    # A viewer then shows which node of the composite graph each step came from.
    writer = Writer(
        blank, target, names, lambda origin: NodeProto(name=f"{origin[1].split()[0]}_{origin[0]}"), labels
    )
    return writer.write(graph, Frame("", GraphProto(name=title)), output_names)


def _with_weights(graph: Graph, weights: Mapping[str, Array]) -> Graph:
    constants = {}
    for tensor in graph.inputs:
        if tensor.name in weights and not tensor.notes.get("is_written"):
            data = constants[tensor] = Data(tensor.shape, tensor.dtype, weights[tensor.name].view)
            data.name = tensor.name
    if not constants:
        return graph
    with Builder() as builder:
        outputs, _ = inline(graph, [array_of(constants[x]) if x in constants else x for x in graph.inputs])
    return built(builder, [x for x in graph.inputs if x not in constants], outputs)


def _named(own: Sequence[str], preferred: Sequence[str], role: str, names: Names) -> list[str]:
    return [
        names.fresh((preferred[at] if at < len(preferred) else name) or f"{role}_{at}")
        for at, name in enumerate(own)
    ]
