"""`verify`, `diff`, `show` and `run` of an ONNX model, and of a graph with weights."""

from __future__ import annotations

import filecmp
from collections.abc import Iterator, Mapping, Sequence
from itertools import count

import click

from expanders import primitives as p
from expanders.expansion.names import tensors_of, unused
from expanders.ir import dtypes, shapes
from expanders.ir.arrays import Array, rounded, widest
from expanders.ir.graph import Graph
from expanders.onnx import protos
from expanders.onnx.inference import FixedSizes
from expanders.onnx.models import Model
from expanders.primitives.constants import Constant
from expanders.support.errors import InvalidGraph, InvalidSetting, brief
from expanders.targets.target import Target
from expanders.verify import archive, diff, models
from expanders.verify.comparison import Settings
from expanders.verify.feeds import sample_feeds
from expanders.verify.runtimes import GraphRunner, ModelRunner, Runner
from expanders.verify.verdicts import Verdict
from expanders.vm.interpreter import converts
from expanders.wire import weights
from expanders.wire.graph import CompositeGraph
from expanders.wire.loading import load

from .graph_files import GraphFile, read_graph
from .loading import about, expand_file, is_model
from .models import convert, options_for, read_model
from .options import Asked

# The elements of a constant that is printed.
_MOST_SHOWN = 8


def verdicts(
    path: str, asked: Asked, graph_path: str | None, inputs: str | None, seed: int, max_memory: int
) -> Iterator[Verdict]:
    model, how = read_model(path, asked)
    other = _Side(graph_path, asked._replace(target=None, without=()), max_memory) if graph_path else None
    if other:
        model = other.sized(model)
    given = _given(model, inputs, max_memory) if inputs else None
    if given is not None and (other or how.target.opset is None):
        model = _with_shapes(model, {name: x.shape for name, x in given.items()})
    settings = Settings(how, seed, max_memory)
    with about(path):
        if other is None:
            yield from models.verdicts(path, model, settings, given)
            return
        broken = (
            models.broken_rules(other.file.document, how.target)
            if other.file and how.target.opset is None
            else []
        )
        yield models.against_graph(path, model, other.runner, broken, settings, given)


def compared(paths: Sequence[str], asked: Asked, seed: int, max_memory: int) -> tuple[bool, list[str]]:
    """Whether the two are different, and the report."""
    a, b = (_Side(path, asked, max_memory) for path in paths)
    if a.is_identical_to(b):
        return False, ["identical"]
    with about(" and ".join(paths)):
        sized = [this.model and other.sized(this.model) for this, other in ((a, b), (b, a))]
        found = models.difference(a.runner, b.runner, sized, seed)
        # A model's nodes and a graph's primitives have no line in common.
        lines = diff.lines(a.shown(), b.shown(), *paths) if bool(a.model) == bool(b.model) else []
    return bool(found), [f"different: {found}" if found else "equivalent: the same values", *lines]


class _Side:
    """A model or a graph, as it stands."""

    def __init__(self, path: str, asked: Asked, max_memory: int) -> None:
        self.path = path
        self.model: Model | None = None
        self.file: GraphFile | None = None
        self.weights: Mapping[str, Array] = {}
        if is_model(path):
            self.model, self._how = read_model(path, Asked(dims=asked.dims, input_shapes=asked.input_shapes))
            self.runner: Runner = ModelRunner(self.model.file or self.model.proto, max_memory)
        else:
            self.file = read_graph(path, Asked(asked.target, asked.without).for_json())
            with about(path):
                self.weights = weights.read(self.file.graph, path)
            self.runner = GraphRunner(self.file.graph, self.weights, max_memory)

    def sized(self, model: Model) -> Model:
        """The other side's model, with the sizes that are fixed here."""
        own = (
            self.runner.inputs
            if isinstance(self.runner, GraphRunner)
            else self.model and self.model.inputs.tensors
        )
        free = [x for x in model.inputs.tensors if not x.notes["default"]]
        by_name = {x.name: x for x in own or ()}
        pairs = [(x, by_name.get(x.name, y)) for x, y in zip(free, own or ())]
        fixed = {
            x.name: y.shape for x, y in pairs if shapes.is_static(y.shape) and not shapes.is_static(x.shape)
        }
        try:
            return _with_shapes(model, fixed)
        except InvalidSetting:
            # The interfaces differ, which the comparison will report.
            return model

    def shown(self) -> Graph:
        if self.model:
            return _named(self.model.typed(self._how))
        assert self.file
        return self.file.graph

    def is_identical_to(self, other: _Side) -> bool:
        if self.model and other.model and self.model.file and other.model.file:
            ours, theirs = ([each.path, *each.data_paths] for each in (self.model.file, other.model.file))
            return len(ours) == len(theirs) and all(
                filecmp.cmp(*pair, shallow=False) for pair in zip(ours, theirs)
            )
        if not (self.file and other.file) or self.weights.keys() != other.weights.keys():
            return False
        documents = ({**each.document, weights.KEY: None} for each in (self.file, other.file))
        same = (x.tobytes() == other.weights[name].tobytes() for name, x in self.weights.items())
        return diff.json_difference(*documents) is None and all(same)


def to_show(path: str, asked: Asked) -> GraphFile:
    """A model as it stands, unless the options ask for more; or a request or a graph in ONNX's ops."""
    if not is_model(path):
        how = options_for(asked)
        call, graph, _ = expand_file(path, how)
        return GraphFile(None, _named(graph), call, how, [node.origin for node in graph.nodes])
    model, how = read_model(path, asked)
    with about(path):
        if asked == Asked(dims=asked.dims, input_shapes=asked.input_shapes):
            return GraphFile(None, _named(model.typed(how)), None, how)
        conversion = convert(path, model, how)
        assert conversion.graph is not None
        origins = [node.origin for node in conversion.graph.nodes]
        if how.target.opset is not None:
            return GraphFile(None, _named(conversion.graph), None, how, origins)
        document = conversion.as_graph().dump()
        return GraphFile(document, load(document), None, how, origins)


def to_run(
    path: str, asked: Asked, inputs: str | None, seed: int, max_memory: int
) -> tuple[GraphFile, dict[str, Array]]:
    """The model in primitives, for the sizes of its inputs; and its weights and those inputs."""
    model, how = read_model(path, asked)
    if how.target.opset is not None:
        if asked.target or asked.opset:
            raise click.UsageError(
                "run takes a target of primitives; `verify` runs the model for an ONNX target."
            )
        how = how._replace(target=Target("the interpreter", p.__all__).without(asked.without))
    if inputs:
        feed = _given(model, inputs, max_memory, has_more=asked.backward)
    else:
        with about(path):
            feed = dict(sample_feeds(model, ModelRunner(model.file or model.proto, max_memory), seed)[-1])
    conversion = convert(path, _with_shapes(model, {name: x.shape for name, x in feed.items()}), how)
    with about(path):
        graph = conversion.as_graph()
        document = graph.dump()
        return GraphFile(document, load(document), None, how), {**weights.held_by(graph), **feed}


def _given(model: Model, path: str, max_memory: int, has_more: bool = False) -> dict[str, Array]:
    """The model's inputs in an .npz file. With `has_more`, the outputs' gradients follow them there."""
    declared = [x for x in model.inputs.tensors if not x.notes["default"]]
    with about(path):
        arrays = archive.read(path, max_memory)
        if has_more:
            arrays.pop(f"arr_{len(declared)}", None)
        feed = {}
        for x, array in zip(declared, archive.inputs_in(arrays, [x.name for x in declared])):
            array = array.reshape(()) if x.shape == () and array.size == 1 else array
            dims = protos.numbers_in(x.shape)
            fits = dims is None or (
                len(dims) == array.ndim and all(dim in (None, size) for dim, size in zip(dims, array.shape))
            )
            if not fits:
                shown = ", ".join("?" if dim is None else str(dim) for dim in dims or ())
                raise InvalidGraph(
                    f"input {brief(x.name)} must have shape [{shown}], got {list(array.shape)}"
                )
            if x.dtype not in dtypes.ALL or not converts(array, x.dtype):
                raise InvalidGraph(f"input {brief(x.name)} must hold {x.dtype} values, got {array.dtype}")
            feed[x.name] = rounded(array, x.dtype)
    return feed


def _with_shapes(model: Model, fixed: Mapping[str, Sequence[int]]) -> Model:
    return Model(model.file or model.proto, FixedSizes(model.fixed.dims, {**model.fixed.shapes, **fixed}))


def _named(graph: Graph) -> CompositeGraph:
    """For printing only: every tensor gets a name, and a short constant its value."""
    tensors = tensors_of(graph)
    taken, numbers = {each.name for each in tensors}, count()
    for each in tensors:
        data = each.attrs.get("data") if each.primitive is Constant else None
        each.name = each.name or (data and data.name) or unused(f"t{next(numbers)}", taken)
        if data:
            is_short = data.size <= _MOST_SHOWN and data.dtype in dtypes.REALS | dtypes.BOOLS
            each.attrs = {"value": widest(data.read()).tolist()} if is_short else {}
    return CompositeGraph(graph)
